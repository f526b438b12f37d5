import os
import plistlib
import shlex
from pathlib import Path

from django.core.management import CommandError

from lifecycle import clock, environment
from openclaw_web.autostart.base import RESTART_SECONDS, ServiceManager, run
from openclaw_web.startup import BAD_CONFIG_STATUS

LABEL = "openclaw-web"
DAEMONS = Path("/Library/LaunchDaemons")
LOG = "service.log"
STOP_SECONDS = 20


class Launchd(ServiceManager):
    option_pattern = r"</string>\s*<string>([^<]+)"

    def __init__(self) -> None:
        super().__init__()
        self.path = (DAEMONS if self.is_root else Path.home() / "Library/LaunchAgents") / f"{LABEL}.plist"
        self._domain = "system" if self.is_root else f"gui/{os.geteuid()}"
        self._target = f"{self._domain}/{LABEL}"

    def definition(self, command: list[str], home: Path) -> str:
        job = {
            "Label": LABEL,
            "ProgramArguments": command,
            # 0 is the only status that launchd can be told not to restart after.
            "EnvironmentVariables": {"OPENCLAW_WEB_HOME": str(home), BAD_CONFIG_STATUS: "0"},
            "KeepAlive": {"SuccessfulExit": False},
            "RunAtLoad": True,
            "ThrottleInterval": RESTART_SECONDS,
            "StandardOutPath": str(home / LOG),
            "StandardErrorPath": str(home / LOG),
            "Umask": 0o077,
        }
        return plistlib.dumps(job).decode()

    def start(self) -> list[str]:
        self._unload()
        run("launchctl", "enable", self._target)
        run("launchctl", "bootstrap", self._domain, str(self.path))
        return [] if self.is_root else ["It runs while you are logged in. Install it as root to have it run from boot."]

    def remove(self) -> None:
        self._unload()
        self.path.unlink()

    def is_running(self) -> bool:
        return "state = running" in (self._description() or "")

    def log_command(self) -> str:
        return shlex.join(["tail", str(environment.home() / LOG)])

    def _description(self) -> str | None:
        """None if the job is not loaded."""
        try:
            return run("launchctl", "print", self._target)
        except CommandError:
            return None

    def _unload(self) -> None:
        """`bootout` returns before the job has gone, and until then it cannot be loaded again."""
        if self._description() is not None:
            run("launchctl", "bootout", self._target)
        for _ in range(STOP_SECONDS):
            if self._description() is None:
                return
            clock.sleep(1)
