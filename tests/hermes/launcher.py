"""Starts `hermes gateway run` against the stand-ins. It runs in Hermes's own environment."""

import json
import os
import sys
from importlib import import_module
from pathlib import Path

HOME = Path(os.environ["HERMES_HOME"])


def stay_on_loopback(event, args):
    if event == "socket.getaddrinfo":
        host = args[0].decode() if isinstance(args[0], bytes) else args[0]
    elif event in ("socket.connect", "socket.bind") and isinstance(args[1], tuple):
        host = args[1][0]
    else:
        return
    if host not in ("127.0.0.1", "::1", "localhost"):
        with (HOME / "refused-hosts.txt").open("a") as file:
            print(host, file=file)
        raise OSError(f"The tests allow only loopback, not {host}.")


def use_stand_ins():
    """Hermes has no setting for Discord's address, and none that stops its DNS look-up for Telegram."""
    import discord
    from yarl import URL

    async def no_addresses():
        return []

    discord.http.Route.BASE = os.environ["RIG_DISCORD_URL"]
    discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = URL(discord.http.Route.BASE).origin().with_scheme("ws")
    import_module("plugins.platforms.telegram.telegram_network").discover_fallback_ips = no_addresses


def keep_records():
    """Write down each record that the plugin makes."""
    import_module("hermes_cli.plugins").discover_plugins()
    translator = sys.modules["hermes_plugins.openclaw_web.translator"].Translator
    take = translator.take

    def take_and_keep(self, kind, fields):
        with (HOME / "records.jsonl").open("a") as file:
            print(json.dumps([kind, fields], ensure_ascii=False), file=file)
        take(self, kind, fields)

    translator.take = take_and_keep


def rename_a_parameter():
    """Stand for a later Hermes, whose adapters the plugin does not know."""
    adapter = import_module("gateway.platforms.base").BasePlatformAdapter
    get_pending_message = adapter.get_pending_message
    adapter.get_pending_message = lambda self, key: get_pending_message(self, key)


if __name__ == "__main__":
    sys.addaudithook(stay_on_loopback)
    sys.argv = ["hermes", "gateway", "run"]
    main = import_module("hermes_cli.main").main
    use_stand_ins()
    if os.environ.get("RIG_LATER_HERMES"):
        rename_a_parameter()
    keep_records()
    sys.exit(main())
