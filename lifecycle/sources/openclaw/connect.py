"""`connect openclaw` and `disconnect openclaw`."""

import itertools
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from lifecycle.core.text import count
from lifecycle.models import Scope, Source, Token
from lifecycle.sources import ConnectError, Plan, retiring
from lifecycle.sources.files import explained
from lifecycle.sources.openclaw.doctor import diagnose
from lifecycle.sources.openclaw.install import bridge, imported_settings, journal, reloading
from lifecycle.sources.openclaw.install.config import Config, Edit, config_path, state_folder
from lifecycle.sources.openclaw.install.journal import Carried, Connection
from lifecycle.sources.openclaw.install.survey import Survey, survey, telegram_webhook_ports

__all__ = ["diagnose", "plan_connect", "plan_disconnect"]

NO_DRAFTS = (
    "While the bridge is loaded, OpenClaw shows no draft or streamed preview of its own on any channel or account, "
    "even those that openclaw-web does not serve. It does that for every plugin that watches sends. It still shows "
    "typing, and sends its own answers."
)
RELOAD = "A running gateway reloads its plugins and restarts its channels, which would cut a running turn short."
THEN_IDLE = f"Before it saves, it allows up to {reloading.IDLE_SECONDS} more seconds for the gateway to be idle."
CONNECT_WAITS = (
    f"{RELOAD} This waits up to {reloading.RUNS_END_SECONDS} seconds for its turns to end, and otherwise changes "
    f"nothing. {THEN_IDLE}"
)
DISCONNECT_WAITS = (
    f"{RELOAD} This waits up to {reloading.RUNS_END_SECONDS} seconds for its turns to end, and goes ahead even if they "
    f"have not. {THEN_IDLE} Answer any pending approval first, because OpenClaw may not take the answer afterwards."
)
RESTART = "Run `openclaw gateway restart`, so that the gateway loads this version of the bridge."
BY_HAND = """\
To connect a gateway on another machine, in a container, or with a config that is managed elsewhere:
  1. Here, run `openclaw-web token gateway --scope ingest`.
  2. Copy the folder {plugin} to that machine.
  3. Add this to its config, and add "{id}" to plugins.allow if it has that list:
       plugins: {{
         load: {{ paths: ["/where/you/copied/it"] }},
         entries: {{ "{id}": {{
           enabled: true,
           hooks: {{ allowConversationAccess: true }},
           config: {{ url: "{url}", token: "THE TOKEN" }},
         }} }},
       }}
     The url must be one that it can reach.
  4. There, set channels.<platform>.streaming.mode to "off" and channels.<platform>.ackReaction to "".
  5. Here, put each bot's token in .env, such as DISCORD_BOT_TOKEN."""


def plan_connect(url: str) -> Plan:
    config = _open_config(url)
    _check_port(config, url)
    connection = journal.load().get(config.path) or _new_connection()
    found, changes = survey(config), list[str]()

    if needs_copy := not bridge.is_current(connection.plugin):
        changes.append(f"Copy the bridge plugin to {connection.plugin}")
    token, secret = _token(config)
    if token:
        changes.append(f"Create an ingest token for the source {connection.source}")
    edits = [*_plugin_edits(config, connection.plugin, url, secret)]
    plugins_only = config.changed_files()
    is_upgrade = needs_copy and connection.plugin.exists()
    edits += [config.set(keys, value) for keys, value in found.switches.items() if config.get(*keys) != value]
    changes += map(_describe, edits)
    # A value that was imported once is not imported again, so that the operator's later change stands.
    done = [(key, entry.after) for key, entry in connection.carried.items()]
    carried = {key: value for key, value in imported_settings.wanted(found) if (key, value) not in done}
    carried = {key: value for key, value in carried.items() if imported_settings.read(key) != value}
    changes += itertools.starmap(imported_settings.describe, carried.items())
    if locked := [file for file in config.changed_files() if not os.access(file, os.W_OK)]:
        raise ConnectError(f"{locked[0]} cannot be written to.\n\n{_by_hand(url)}")

    steps = ["Mention the bot. `openclaw-web doctor` checks every link."] if changes else []

    def apply() -> None:
        if config.changed_files() and (runs := reloading.wait_for_runs()):
            raise ConnectError(
                f"The gateway still has {count(runs, 'run')} going, so nothing was changed. Answer any pending "
                "approval and try again, or stop the gateway first."
            )
        with explained():
            if needs_copy:
                bridge.install(connection.plugin)
            for key, value in carried.items():
                before = connection.carried[key].before if key in connection.carried else imported_settings.read(key)
                connection.carried[key] = Carried(before, value)
            connection.edits += edits
            journal.store(config.path, connection)  # first, so that whatever follows can be undone
            for key, value in carried.items():
                imported_settings.write(key, value)
            if token:
                token.source = Source.objects.get_or_create(name=connection.source)[0]
                token.save()
            if advice := reloading.save(config, plugins_only):
                steps.insert(0, advice)
            elif is_upgrade and reloading.may_be_running():
                steps.insert(0, RESTART)

    notes = [*found.gaps, _lost_drafts(found), *_reload_notes(config, CONNECT_WAITS)] if changes else found.gaps
    return Plan(changes, apply, notes, steps)


def plan_disconnect() -> Plan:
    path, connections = config_path(), journal.load()
    if not (connection := connections.get(path)):
        elsewhere = [f"To disconnect {other}, set OPENCLAW_CONFIG_PATH to it." for other in connections]
        return Plan([], lambda: None, [f"{path} was not connected from here.", *elsewhere])
    config = Config(path) if path.exists() else None
    changes, notes, steps = list[str](), list[str](), list[str]()
    plugins_only = {}
    if config:
        _undo(config, [edit for edit in connection.edits if not _is_of_channel(edit)], changes, notes)
        plugins_only = config.changed_files()
        _undo(config, [edit for edit in connection.edits if _is_of_channel(edit)], changes, notes)
        notes += _reload_notes(config, DISCONNECT_WAITS)
    in_use = {key for other, entry in connections.items() if other != path for key in entry.carried}
    restored = {
        s: c.before for s, c in connection.carried.items() if s not in in_use and imported_settings.read(s) == c.after
    }
    changes += itertools.starmap(imported_settings.describe, restored.items())
    if turns := retiring.open_turns(connection.source):
        changes.append(f"Close its open turns ({len(turns)}) here, and remove their drafts and reactions")
    changes += [f"Revoke the ingest tokens of the source {connection.source}", f"Remove {connection.plugin}"]

    def apply() -> None:
        if config and config.changed_files():
            reloading.wait_for_runs(ignored=retiring.turns_awaiting_approval(connection.source))
        with explained():
            retiring.retire(connection.source)  # first, while we can still act as its bots
            if config and (advice := reloading.save(config, plugins_only)):
                steps.append(advice)
            for key, value in restored.items():
                imported_settings.write(key, value)
            bridge.uninstall(connection.plugin)
            journal.store(path, None)

    return Plan([*dict.fromkeys(changes)], apply, notes, steps)


def _undo(config: Config, edits: list[Edit], changes: list[str], notes: list[str]) -> None:
    for edit in reversed(edits):
        if config.undo(edit):
            changes.append(f"Restore {'.'.join(edit.keys)} in {edit.file}")
        else:
            notes.append(f"{'.'.join(edit.keys)} has been changed since, and stays as it is now.")


def _is_of_channel(edit: Edit) -> bool:
    """Go by the last key, since an edit's keys start at the included file that holds it."""
    return edit.keys[-1:] in (["mode"], ["ackReaction"])


def _reload_notes(config: Config, note: str) -> list[str]:
    return [note] if config.changed_files() and reloading.may_be_running() else []


def _lost_drafts(found: Survey) -> str:
    if not found.unserved:
        return NO_DRAFTS
    return f"{NO_DRAFTS} These will show no progress from either of us: {', '.join(found.unserved)}."


def _check_port(config: Config, url: str) -> None:
    address = urlsplit(url)
    port = address.netloc.rpartition(":")[2]
    if address.hostname in ("127.0.0.1", "localhost", "0.0.0.0") and port in telegram_webhook_ports(config):
        raise ConnectError(
            f"OpenClaw's Telegram webhook listens on port {port}, so openclaw-web cannot have it. Start "
            "`openclaw-web serve` with another --port and connect again, or change channels.telegram.webhookPort."
        )


def _open_config(url: str) -> Config:
    path = config_path()
    if not path.exists():
        hint = "If it is elsewhere on this machine, set OPENCLAW_CONFIG_PATH or OPENCLAW_STATE_DIR."
        raise ConnectError(f"There is no OpenClaw config at {path}. {hint}\n\n{_by_hand(url)}")
    if "1" in (os.environ.get("OPENCLAW_CONFIG_READONLY"), os.environ.get("OPENCLAW_NIX_MODE")):
        raise ConnectError(f"{path} is managed from outside, and must not be changed.\n\n{_by_hand(url)}")
    config = Config(path)
    if config.get("plugins", "enabled") is False or bridge.ID in config.items("plugins", "deny"):
        raise ConnectError(f"{path} forbids the bridge. Remove plugins.enabled: false, or its name from plugins.deny.")
    return config


def _by_hand(url: str) -> str:
    return BY_HAND.format(plugin=bridge.SHIPPED, id=bridge.ID, url=url)


def _new_connection() -> Connection:
    """Choose a name for the gateway, which is a source of its own."""
    taken = {connection.source for connection in journal.load().values()}
    names = itertools.chain(["openclaw"], (f"openclaw-{number}" for number in itertools.count(2)))
    source = next(name for name in names if name not in taken)
    return Connection(source=source, plugin=state_folder() / f"{source}-web-bridge")


def _token(config: Config) -> tuple[Token | None, str]:
    """A new token that is not saved yet, unless the one in the config still works."""
    written = config.get(*bridge.ENTRY, "config", "token")
    if bridge.token_in(config):
        return None, written
    token = Token(scope=Scope.INGEST)
    return token, token.generate()


def _plugin_edits(config: Config, folder: Path, url: str, secret: str) -> Iterator[Edit]:
    if str(folder) not in config.items("plugins", "load", "paths"):
        yield config.set(("plugins", "load", "paths"), str(folder), is_item=True)
    # An empty list allows everything, and adding to it would shut out the other plugins.
    if (allowed := config.items("plugins", "allow")) and bridge.ID not in allowed:
        yield config.set(("plugins", "allow"), bridge.ID, is_item=True)
    wanted: dict[tuple[str, ...], Any] = {
        ("config", "token"): secret,
        ("config", "url"): url,
        ("hooks", "allowConversationAccess"): True,
        ("enabled",): True,
    }
    for keys, value in wanted.items():
        if config.get(*bridge.ENTRY, *keys) != value:
            yield config.set((*bridge.ENTRY, *keys), value)


def _describe(edit: Edit) -> str:
    name, value = ".".join(edit.keys), "the token" if edit.keys[-1:] == ["token"] else json.dumps(edit.value)
    return f"Add {value} to {name} in {edit.file}" if edit.is_item else f"Set {name} to {value} in {edit.file}"
