"""What the translator remembers of a turn, and of each run of an agent."""

import uuid
from dataclasses import dataclass, field
from typing import Any

from .attachments import Attachments

NO_SEND = "The plugin did not see Hermes send it."
IN_DOUBT = "The plugin cannot tell whether this text is the model's answer."
NO_ANSWER = "Hermes ended the turn without an answer."
RESULTS_UNANSWERED = "Its sub-agents' results went to a later request, whose answer did not arrive."
_EMPTY = "(empty)"  # Hermes's answer when the model gave none
_MODEL_ANSWERED = "text_response"  # the only exit reason after which the answer is surely the model's
# After these, Hermes writes its own text in place of the answer or under a fragment, and can call the run completed.
_FAILURES = {
    "guardrail_halt": "Hermes's tool guardrails halted the run.",
    "empty_response_exhausted": "The model returned nothing.",
    "partial_stream_recovery": "The model's response broke off.",
    "local_processing_error": "Hermes could not process the model's response.",
    "error_near_max_iterations": "Hermes gave up after repeated errors.",
}


def new_key() -> str:
    return uuid.uuid4().hex


@dataclass
class Turn:
    key: str = field(default_factory=new_key)
    has_worked: bool = False
    delegations: set[str] = field(default_factory=set)  # background sub-agents whose results will resume it


@dataclass
class Run:
    """One run of the main agent or a sub-agent, for a turn or for a cron job."""

    turn: Turn | None = None
    job: str | None = None
    subagent: str | None = None
    message: str | None = None  # the id of the message that Hermes was handling
    joined: list[Turn] = field(default_factory=list)  # other turns whose sub-agents' results were given to this run
    calls: dict[str, str] = field(default_factory=dict)  # running calls: our key for each of Hermes's ids
    denied: set[str] = field(default_factory=set)
    error: str = ""  # of the last call to the model
    answer: str = ""
    only_files: list[str] = field(default_factory=list)  # the answer's files, if it has no text besides them
    exit_reason: str = ""  # Hermes's name for why the run ended
    completed: bool = False
    interrupted: bool = False
    is_watched: bool = True
    response: str | None = None  # the answer as the gateway will send it, which is empty for deliberate silence
    reply: dict[str, Any] | None = None  # the response's send, with the best outcome of its attempts
    attachments: Attachments = field(default_factory=Attachments)

    @property
    def owner(self) -> dict[str, str | None]:
        return {"turn": self.turn.key} if self.turn else {"job": self.job}

    @property
    def failure(self) -> str:
        """What went wrong, if Hermes ended the run with a text of its own."""
        return _FAILURES.get(self.exit_reason, "")

    @property
    def is_in_doubt(self) -> bool:
        """Whether the text may be something other than the model's answer."""
        return self.exit_reason != _MODEL_ANSWERED

    @property
    def has_answered(self) -> bool:
        """Whether the run has an answer, and Hermes is not known to have replaced it with an error of its own."""
        if not self.completed or self.failure or self.answer.strip() in ("", _EMPTY):
            return False
        return not self.response or _is_mostly_in(self.answer, self.response)

    @property
    def will_resume(self) -> bool:
        """Whether sub-agents' results are still to come. On an unwatched adapter, we would not see them."""
        return bool(self.turn and self.turn.delegations) and self.is_watched

    def add_send(self, text: str, *, is_answer: bool, **result: Any) -> None:
        """Keep a send if it carried the answer. Hermes sends its notices through the same method."""
        is_whole_answer = bool(self.answer) and text.strip() == self.answer.strip()  # as when it was streamed
        if self.reply and self.reply["outcome"] == "delivered":
            return
        # A retry has the same text, and Hermes's fallback to plain text puts a line of its own above it.
        if self.reply and self.reply["text"] in (text, text.partition("\n\n")[2]):
            if self.reply["outcome"] == "failed" or result["outcome"] == "delivered":
                self.reply |= result
        elif is_whole_answer or (is_answer and _is_mostly_in(text, self.response or "")):
            self.reply = {"text": text, **result}

    def replies(self) -> list[dict[str, Any]]:
        """The fields of a `reply.reported` event for the response, and for its attachments that did not arrive."""
        text = self.answer if self.response is None else self.response
        reply = self.reply
        if not reply and text and not self.interrupted:
            reply = {"text": text, "outcome": "unknown", "error": NO_SEND}
        if not self.has_answered:
            return [{**reply, "kind": "error"}] if reply and not self.interrupted else []
        # A reply that only says that sub-agents have begun must not count as the turn's answer.
        kind = "tool" if self.will_resume else "final"
        if not reply:
            return []
        if self.only_files and not self.reply:
            reply, *missing = self.attachments.as_answer(self.only_files)
        else:
            missing = self.attachments.missing()
        if self.is_in_doubt and reply["outcome"] == "delivered":
            reply = {"text": reply["text"], "outcome": "unknown", "error": IN_DOUBT}
        return [{**each, "kind": kind} for each in (reply, *missing)]

    def ending(self) -> dict[str, str]:
        """The fields of its turn's `turn.finished` event."""
        if self.interrupted:
            return {"outcome": "cancelled"}
        if not self.has_answered:
            return {"outcome": "error", "error": self.failure or self.error or NO_ANSWER}
        return {"outcome": "yielded" if self.will_resume else "ok"}

    def ending_for_joined(self) -> dict[str, str]:
        """The same for a joined turn, which has no reply of its own to the results."""
        if self.interrupted:
            return {"outcome": "cancelled"}
        if self.has_answered and {reply["outcome"] for reply in self.replies()} == {"delivered"}:
            return {"outcome": "ok"}
        return {"outcome": "error", "error": RESULTS_UNANSWERED}


def _is_mostly_in(text: str, other: str) -> bool:
    """Whether `other` has most of these words. The gateway adds footers, masks secrets and takes out attachments."""
    words = set(text.split())
    return 2 * len(words & set(other.split())) > len(words)
