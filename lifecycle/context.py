"""Reads from the delivery records what one agent should know about one chat."""

from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from typing import Any

from django.db.models import QuerySet
from django.db.models.functions import Length

from lifecycle import clock
from lifecycle.core import transcript
from lifecycle.core.delivery import Phase
from lifecycle.core.note import MOST_ITEMS, NoteItem, write_note
from lifecycle.core.states import SPOKEN_BY_AGENT, DeliveryState
from lifecycle.core.transcript import Asked, ChatMessage, Mark, Said
from lifecycle.levels import Levels
from lifecycle.models import Delivery, Message, Turn
from lifecycle.models.deliveries import BETWEEN_CHATS

# Characters. About two million tokens, which is more than any model reads.
LONGEST_TRANSCRIPT = 8_000_000
_PER_MESSAGE = 200  # counted besides its text, which also bounds their number


@dataclass(frozen=True, slots=True)
class Conversation:
    """One agent's memory of one chat. Even where a memory spans chats, each is told only of its own."""

    source_id: int
    agent: str | None
    platform: str
    channel: str
    thread: str = ""
    key: str = ""

    @classmethod
    def of(cls, row: Turn | Delivery) -> "Conversation":
        return cls(row.source_id or 0, row.agent, row.platform, row.channel, row.thread, row.conversation)

    @property
    def _chat(self) -> dict[str, Any]:
        names = ("source_id", "agent", "platform", "channel", "thread")
        return {name: getattr(self, name) for name in names}

    def turns(self) -> QuerySet[Turn]:
        return Turn.objects.filter(conversation=self.key, **self._chat)

    def deliveries(self) -> QuerySet[Delivery]:
        """Those of this conversation, and proactive ones that no conversation has claimed yet."""
        said = Delivery.objects.filter(kind__in=SPOKEN_BY_AGENT, conversation__in={self.key, ""}, **self._chat)
        said = said.exclude(BETWEEN_CHATS)
        return said.exclude(conversation="", proactive=False) if self.key else said

    @property
    def replaces_text(self) -> bool:
        return Levels().of(self.platform, self.channel).withheld_context == "replace"


def items_for(conversation: Conversation) -> list[NoteItem]:
    """The newest few things that the agent should be told, oldest first."""
    noteworthy = conversation.deliveries().exclude(news="").select_related("body").order_by("-pk")
    rows = list(noteworthy[:MOST_ITEMS])
    replace, now = bool(rows) and conversation.replaces_text, clock.now()
    return [
        NoteItem(
            row.news,
            _remembered(row.text, row.phase, row.arrived, replace=replace),
            row.arrived,
            now - min(row.said_at, row.created_at),
        )
        for row in reversed(rows)
    ]


def note_for(conversation: Conversation) -> str:
    """What to put before the agent's prompt. Empty when there is nothing to correct."""
    return write_note(items_for(conversation))


def transcript_for(conversation: Conversation) -> list[ChatMessage]:
    """The newest messages, up to `LONGEST_TRANSCRIPT`. Older ones are never read."""
    replace = conversation.replaces_text
    requests, replies = Message.objects.filter(turn__in=conversation.turns()), conversation.deliveries()
    if cutoff := _newest_left_out(requests, replies):
        requests, replies = requests.filter(heard_at__gt=cutoff), replies.filter(created_at__gt=cutoff)
    asked = sorted(requests.values_list("pk", "heard_at", "text"))
    said = sorted(replies.values_list("pk", "created_at", "body__text", "phase", "arrived", "marks"))
    entries: list[Asked | Said] = [Asked(at, text) for _, at, text in asked]
    for _, at, text, phase, arrived, stored_marks in said:
        marks = [Mark(datetime.fromisoformat(when), kind, size) for when, kind, size in stored_marks]
        entries.append(Said(at, _remembered(text, phase, arrived, replace=replace), marks))
    return transcript.write_transcript(entries, truncated=cutoff is not None)


def _newest_left_out(requests: QuerySet[Message], replies: QuerySet[Delivery]) -> datetime | None:
    """The time of the newest message that does not fit, found from sizes alone."""
    sizes = [requests.values_list("heard_at", Length("text")), replies.values_list("created_at", Length("body__text"))]
    room = LONGEST_TRANSCRIPT
    for at, size in sorted(chain(*sizes), reverse=True):
        room -= size + _PER_MESSAGE
        if room < 0:
            cutoff: datetime = at
            return cutoff
    return None


def _remembered(text: str, phase: str, arrived: int, *, replace: bool) -> str:
    """With `replace`, only what is known or expected to have arrived."""
    if replace and Phase(phase).state not in (DeliveryState.DELIVERED, DeliveryState.PENDING):
        return text[:arrived]
    return text
