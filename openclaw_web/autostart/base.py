"""What systemd and launchd have in common."""

import os
import re
import subprocess
from abc import ABC, abstractmethod
from pathlib import Path

from django.core.management import CommandError

from lifecycle.core.text import one_line

RESTART_SECONDS = 5


class ServiceManager(ABC):
    """Root gets a service of the system, and anyone else one of their own."""

    path: Path  # of the file that defines the service
    option_pattern: str  # in that file, what follows the name of an option. Its group is the value.

    def __init__(self) -> None:
        self.is_root = os.geteuid() == 0

    def installed_option(self, name: str) -> str | None:
        """The value of one of `serve`'s options in the installed file, if there is one."""
        text = self.path.read_text(encoding="utf-8", errors="replace") if self.path.exists() else ""
        found = re.search(name + self.option_pattern, text)
        return found[1] if found else None

    @abstractmethod
    def definition(self, command: list[str], home: Path) -> str:
        """The file's text. It restarts the command whenever it ends, except for a bad configuration."""

    @abstractmethod
    def start(self) -> list[str]:
        """Start the service, or restart it, now and at each boot. Return what else its user should know."""

    @abstractmethod
    def remove(self) -> None:
        """Stop the service and delete its file."""

    @abstractmethod
    def is_running(self) -> bool: ...

    @abstractmethod
    def log_command(self) -> str:
        """A shell command that shows the service's log."""


def run(*command: str) -> str:
    """Run a command and return its output, or raise CommandError with its complaint."""
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CommandError(f"Cannot run {command[0]}: {error}") from None
    if done.returncode:
        raise CommandError(f"`{' '.join(command)}` failed: {one_line(done.stderr or done.stdout, 400)}")
    return done.stdout
