import getpass
import os
import re
from pathlib import Path

from django.core.management import CommandError

from openclaw_web.autostart.base import RESTART_SECONDS, ServiceManager, run
from openclaw_web.startup import BAD_CONFIG_STATUS

UNIT = "openclaw-web.service"
SYSTEM_UNITS = Path("/etc/systemd/system")

_TEMPLATE = """\
[Unit]
Description=openclaw-web
After=network.target
StartLimitIntervalSec=0

[Service]
ExecStart={command}
Environment={home}
Environment={bad_config_variable}={bad_config}
Restart=always
RestartSec={restart_seconds}
RestartPreventExitStatus={bad_config}
TimeoutStopSec=15
NoNewPrivileges=yes
UMask=0077

[Install]
WantedBy={target}
"""


class Systemd(ServiceManager):
    option_pattern = r'[ =]"?([^\s"]+)'

    def __init__(self) -> None:
        super().__init__()
        user_units = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "systemd/user"
        self.path = (SYSTEM_UNITS if self.is_root else user_units) / UNIT
        self._scope = [] if self.is_root else ["--user"]

    def definition(self, command: list[str], home: Path) -> str:
        program, *arguments = command
        return _TEMPLATE.format(
            command=" ".join([_quoted(program), *(_quoted(word).replace("$", "$$") for word in arguments)]),
            home=_quoted(f"OPENCLAW_WEB_HOME={home}"),
            bad_config_variable=BAD_CONFIG_STATUS,
            bad_config=os.EX_CONFIG,
            restart_seconds=RESTART_SECONDS,
            target="multi-user.target" if self.is_root else "default.target",
        )

    def start(self) -> list[str]:
        self._systemctl("daemon-reload")
        self._systemctl("enable", UNIT)
        self._systemctl("restart", UNIT)
        if not self.is_root:
            try:
                run("loginctl", "--no-ask-password", "enable-linger")
            except CommandError:
                return [f"It stops when you log out, until you run `sudo loginctl enable-linger {getpass.getuser()}`."]
        return []

    def remove(self) -> None:
        self._systemctl("disable", "--now", UNIT)
        self.path.unlink()
        self._systemctl("daemon-reload")

    def is_running(self) -> bool:
        return self._systemctl("show", "--property=SubState", "--value", UNIT).strip() == "running"

    def log_command(self) -> str:
        return " ".join(["journalctl", *self._scope, "--unit", UNIT])

    def _systemctl(self, *arguments: str) -> str:
        return run("systemctl", *self._scope, *arguments)


def _quoted(word: str) -> str:
    """One word of a unit file, where % begins a specifier."""
    escaped = word.replace("%", "%%").replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return escaped if re.fullmatch(r"[\w/.=:-]+", word) else f'"{escaped}"'
