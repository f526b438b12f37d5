import os
import sys
import sysconfig
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError

from lifecycle import environment
from openclaw_web import variables
from openclaw_web.autostart.base import ServiceManager
from openclaw_web.autostart.launchd import Launchd
from openclaw_web.autostart.systemd import Systemd


class Command(BaseCommand):
    help = "Have systemd or launchd keep `serve` running."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=["install", "uninstall", "status"])
        parser.add_argument("--host", help="As for `serve`. Installing again keeps it.")
        parser.add_argument("--port", type=int, help="As for `serve`. Installing again keeps it.")
        parser.add_argument("--print", action="store_true", help="Only print the file that `install` would write.")

    def handle(self, *args: Any, action: str, host: str | None, port: int | None, **options: Any) -> None:
        if options["print"] and action != "install":
            raise CommandError("--print goes with `service install`.")
        if port is not None and not 0 < port < 65536:
            raise CommandError("--port must be from 1 to 65535.")
        manager = Launchd() if sys.platform == "darwin" else Systemd()
        try:
            if options["print"]:
                self.stdout.write(_definition(manager, host, port))
            elif action == "install":
                self._install(manager, _definition(manager, host, port))
            elif action == "uninstall":
                self._uninstall(manager)
            else:
                self._status(manager)
        except OSError as error:
            raise CommandError(f"Cannot write {error.filename or manager.path}: {error.strerror}.") from None

    def _install(self, manager: ServiceManager, definition: str) -> None:
        manager.is_running()  # fails if the manager cannot be reached, before anything is written
        self._keep_variables()
        manager.path.parent.mkdir(parents=True, exist_ok=True)
        manager.path.write_text(definition, encoding="utf-8")
        manager.path.chmod(0o644)
        notes = manager.start()
        self.stdout.write(f"Installed {manager.path}, and started the service.")
        for note in notes:
            self.stdout.write(note)
        self.stdout.write("`openclaw-web doctor` checks it, and `openclaw-web link` prints a sign-in link.")

    def _keep_variables(self) -> None:
        """A service does not inherit this shell's variables. Without DATABASE_URL, it would open another database."""
        for name in sorted(filter(variables.is_ours, os.environ)):
            if os.environ[name] and os.environ[name] != environment.stored().get(name):
                environment.store(name, os.environ[name])
                self.stdout.write(f"Saved {name} in {environment.env_file()}, where the service can read it.")

    def _uninstall(self, manager: ServiceManager) -> None:
        if manager.path.exists():
            manager.remove()
            self.stdout.write(f"Stopped the service and removed {manager.path}. The home folder is untouched.")
        else:
            self.stdout.write("The service is not installed.")

    def _status(self, manager: ServiceManager) -> None:
        if not manager.path.exists():
            raise CommandError("The service is not installed. Run `openclaw-web service install`.")
        if not manager.is_running():
            raise CommandError(f"The service is installed, but not running. `{manager.log_command()}` says why.")
        self.stdout.write(f"The service is running. `{manager.log_command()}` shows its log.")


def _definition(manager: ServiceManager, host: str | None, port: int | None) -> str:
    program = Path(sysconfig.get_path("scripts")) / "openclaw-web"
    command = [str(program), "serve"]
    command += ["--host", host or manager.installed_option("--host") or "127.0.0.1"]
    command += ["--port", str(port or manager.installed_option("--port") or settings.DEFAULT_PORT)]
    return manager.definition(command, environment.home())
