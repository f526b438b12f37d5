"""What the translator remembers of a turn, and of each run of an agent."""

import uuid
from dataclasses import dataclass, field
from typing import Any

NO_SEND = "The plugin did not see Hermes send it."
NO_ANSWER = "Hermes ended the turn without an answer."
_EMPTY = "(empty)"  # Hermes's answer when the model gave none


def new_key() -> str:
    return uuid.uuid4().hex


@dataclass
class Turn:
    key: str = field(default_factory=new_key)
    message: str | None = None
    has_worked: bool = False
    delegations: set[str] = field(default_factory=set)  # background sub-agents whose results will resume it


@dataclass
class Run:
    """One run of the main agent or a sub-agent, for a turn or for a cron job."""

    turn: Turn | None = None
    job: str | None = None
    subagent: str | None = None
    calls: dict[str, str] = field(default_factory=dict)  # running calls: our key for each of Hermes's ids
    denied: set[str] = field(default_factory=set)
    error: str = ""  # of the last call to the model
    answer: str = ""
    completed: bool = False
    interrupted: bool = False
    is_watched: bool = True
    response: str | None = None  # what the gateway made of the answer. It is empty for deliberate silence.
    reply: dict[str, Any] | None = None  # the send that best shows what became of the response

    @property
    def owner(self) -> dict[str, str | None]:
        return {"turn": self.turn.key} if self.turn else {"job": self.job}

    @property
    def has_answered(self) -> bool:
        """False too if the gateway has put an apology of its own in place of the model's answer."""
        if not self.completed or self.answer.strip() in ("", _EMPTY):
            return False
        return not self.response or _is_mostly_in(self.answer, self.response)

    def add_send(self, text: str, *, is_answer: bool, **result: Any) -> None:
        """Keep a send if it carried the answer. Hermes's notices go the same way, and prove nothing."""
        if self.reply and self.reply["outcome"] == "delivered":
            return
        is_whole_answer = bool(self.answer) and text.strip() == self.answer.strip()  # as when it was streamed
        # A retry has the same text, and Hermes's fallback to plain text puts a line of its own above it.
        if self.reply and self.reply["text"] in (text, text.partition("\n\n")[2]):
            if self.reply["outcome"] == "failed" or result["outcome"] == "delivered":
                self.reply |= result
        elif is_whole_answer or (is_answer and _is_mostly_in(text, self.response or "")):
            self.reply = {"text": text, **result}

    def report(self) -> dict[str, Any] | None:
        """What became of the reply, if there was one."""
        text = self.answer if self.response is None else self.response
        unseen = {"text": text, "outcome": "unknown", "error": NO_SEND} if text and not self.interrupted else None
        return self.reply or unseen


def _is_mostly_in(text: str, other: str) -> bool:
    """The gateway adds footers, masks secrets and takes out attachments, so an answer's text changes on its way."""
    words = set(text.split())
    return 2 * len(words & set(other.split())) > len(words)
