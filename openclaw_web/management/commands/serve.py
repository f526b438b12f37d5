import signal
import socket
from argparse import ArgumentParser
from importlib import import_module
from typing import Any

import uvicorn
from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.db import connection

from feed.sign_in import links
from lifecycle import environment
from lifecycle.management.base import migrate
from openclaw_web.runtime import Runtime


class Command(BaseCommand):
    help = "Run the dashboard, the API, a worker and the watchdog in one process."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=settings.DEFAULT_PORT)
        parser.add_argument("--demo", action="store_true", help="Replay sample agents in a throwaway home.")
        parser.add_argument("--no-worker", action="store_true", help="Leave the work to `worker` processes.")

    def handle(self, *args: Any, **options: Any) -> None:
        if options["no_worker"] and not settings.REDIS_URL:
            raise CommandError("--no-worker needs REDIS_URL, or nothing could reach a worker.")
        if options["demo"] != settings.DEMO:  # such as `--dem`, which would fill the real database
            raise CommandError("Start the demo with `openclaw-web serve --demo`.")
        migrate()
        listener = _listen(options["host"], options["port"])
        _adopt_address(options["host"], listener.getsockname()[1])
        import_module(settings.ROOT_URLCONF)
        config = uvicorn.Config(
            "openclaw_web.routing:router",
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            forwarded_allow_ips=environment.get("FORWARDED_ALLOW_IPS") or None,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=1,
            ws_per_message_deflate=False,
            ws_ping_timeout=60,
        )
        config.load()
        if options["demo"]:
            from openclaw_web.demo import show

            self.stdout.write("Making up a month of history…")
            self.stdout.flush()
            show.begin()
        link = links.link_for(links.first_admin())
        runtime = Runtime(web=True, worker=not options["no_worker"])
        runtime.start()
        self.stdout.write(f"openclaw-web is running at {settings.PUBLIC_URL}")
        self.stdout.write(f"Sign in, once, within {links.MINUTES} minutes: {link}")
        self.stdout.flush()
        connection.close()
        for stop in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises the signal again once it has finished
            signal.signal(stop, lambda *_: runtime.exit())
        uvicorn.Server(config).run([listener])
        runtime.exit()


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise CommandError(f"Cannot listen on {host}, port {port}: {error}. Choose another with --port.") from None


def _adopt_address(host: str, port: int) -> None:
    """Links and origin checks follow the address that we listen on, unless OPENCLAW_WEB_URL names another."""
    if not settings.CONFIGURED_URL:
        name = f"[{host}]" if ":" in host else host
        if host in ("0.0.0.0", "::"):
            name = "127.0.0.1"
        settings.PUBLIC_URL = f"http://{name}:{port}"
        settings.ALLOWED_HOSTS.append(name)
        settings.CSRF_TRUSTED_ORIGINS = [settings.PUBLIC_URL]
        environment.address_file().write_text(settings.PUBLIC_URL)
