"""Compares the files that an answer names with those that were sent. Hermes drops a file in many ways, all silent."""

from dataclasses import dataclass, field
from pathlib import PureWindowsPath
from typing import Any

_LABEL = "(attachment: {})"
_ERRORS = {"unknown": "The plugin did not see Hermes send {}.", "failed": "Hermes did not send {}."}


@dataclass
class Attachments:
    """Each dictionary maps a file's real path, or an image's URL, to an outcome."""

    expected: dict[str, str] = field(default_factory=dict)  # the outcome if no send of it is seen to end
    sent: dict[str, str] = field(default_factory=dict)
    message: str | None = None  # the id of the last message that held a file

    def add(self, files: dict[str, str], *, is_sent: bool, message: str | None = None) -> None:
        self.message = message or self.message
        if not is_sent:
            self.expected |= files
            return
        for path, outcome in files.items():
            # One send can run inside another, and the outer one calls its failure a success.
            if self.sent.get(path, "delivered") == "delivered":
                self.sent[path] = outcome

    def missing(self) -> list[dict[str, str]]:
        """The fields of one reply for the files that are in doubt, and then of one for those that were lost."""
        outcomes, replies = self.expected | self.sent, []
        for outcome, error in _ERRORS.items():
            if names := ", ".join(_name(path) for path in outcomes if outcomes[path] == outcome):
                replies.append({"text": _LABEL.format(names), "outcome": outcome, "error": error.format(names)})
        return replies

    def as_answer(self, paths: list[str]) -> list[dict[str, Any]]:
        """The fields of the replies for an answer that is only these files. It has arrived if none is missing."""
        self.expected = dict.fromkeys(paths, "unknown") | self.expected
        if missing := self.missing():
            return missing
        return [{"text": _LABEL.format(", ".join(map(_name, paths))), "outcome": "delivered", "message": self.message}]


def _name(path: str) -> str:
    """A URL's query is left out, because it can hold a key. A Windows path takes either kind of slash."""
    return PureWindowsPath(path.partition("?")[0]).name
