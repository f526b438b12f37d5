"""Which Claude Code is installed, and which hook events it knows.

An event that it does not know must never be written. Version 2.1.100 then ignores the whole settings file, permission
rules included. Version 2.1.332 skips the event, and stops at a warning when it starts.
"""

import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

Version = tuple[int, ...]

HTTP_HOOKS_SINCE: Version = (2, 1, 63)
# The first version that can post each event. Before adding one, try it on that version and on the one before.
EVENTS_SINCE: dict[str, Version] = {
    "UserPromptSubmit": HTTP_HOOKS_SINCE,
    "PreToolUse": HTTP_HOOKS_SINCE,
    "PostToolUse": HTTP_HOOKS_SINCE,
    "PostToolUseFailure": HTTP_HOOKS_SINCE,
    "PermissionRequest": HTTP_HOOKS_SINCE,
    "Notification": HTTP_HOOKS_SINCE,
    "SubagentStart": HTTP_HOOKS_SINCE,
    "SubagentStop": HTTP_HOOKS_SINCE,
    "PreCompact": HTTP_HOOKS_SINCE,
    "Stop": HTTP_HOOKS_SINCE,
    "SessionEnd": HTTP_HOOKS_SINCE,
    "PostCompact": (2, 1, 76),
    "StopFailure": (2, 1, 78),
    "PermissionDenied": (2, 1, 88),
    "Interrupt": (2, 1, 335),
}
ANSWER_SECONDS = 10

# Claude Code's own installers use these, which a shell may reach by an alias or a longer PATH than ours.
_INSTALLED_AT = (".local/bin/claude", ".claude/local/claude")
_VERSION_LINE = re.compile(r"^(\d{1,9})\.(\d{1,9})\.(\d{1,9})\S*(?: \(Claude Code\))?\s*$", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Installation:
    program: str = ""
    version: Version | None = None  # None if it could not be asked

    def __str__(self) -> str:
        return f"Claude Code {dotted(self.version)} at {self.program}" if self.version else "Claude Code"

    @property
    def assumed_version(self) -> Version:
        return self.version or HTTP_HOOKS_SINCE

    @property
    def events(self) -> list[str]:
        """The events that may be written. There are none for a version without HTTP hooks."""
        return events_of(self.assumed_version)


def installed() -> Installation:
    """The oldest Claude Code that can be found, since all of them read the same settings."""
    names = ("claude", *(str(Path.home() / place) for place in _INSTALLED_AT))
    programs = dict.fromkeys(filter(None, map(shutil.which, names)))
    found = [Installation(program, _ask_version(program)) for program in programs]
    return min(found, key=lambda installation: installation.assumed_version, default=Installation())


def events_of(version: Version) -> list[str]:
    return [name for name, since in EVENTS_SINCE.items() if since <= version]


def dotted(version: Version) -> str:
    return ".".join(map(str, version))


def _ask_version(program: str) -> Version | None:
    try:
        answer = subprocess.run(
            [program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=ANSWER_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return None
    found = _VERSION_LINE.search(answer.stdout.decode(errors="replace"))
    return tuple(map(int, found.groups())) if found else None
