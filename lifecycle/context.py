"""Reads from the delivery records what one agent should know about one chat."""

import heapq
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from django.db.models.functions import Length

from lifecycle import clock
from lifecycle.core import transcript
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
        NoteItem(row.news, _remembered(row, replace=replace), row.arrived, now - min(row.said_at, row.created_at))
        for row in reversed(rows)
    ]


def note_for(conversation: Conversation) -> str:
    """What to put before the agent's prompt. Empty when there is nothing to correct."""
    return write_note(items_for(conversation))


def transcript_for(conversation: Conversation) -> list[ChatMessage]:
    """The newest messages, up to `LONGEST_TRANSCRIPT`. Older ones are never read."""
    replace = conversation.replaces_text
    requests = Message.objects.filter(turn__in=conversation.turns()).order_by("-heard_at", "-pk")
    replies = conversation.deliveries().order_by("-created_at", "-pk")
    # Sizes first, since sorting rows with their text would make the database hold all of it.
    sizes = heapq.merge(
        ((at, Message, pk, size) for at, pk, size in requests.values_list("heard_at", "pk", Length("text"))),
        ((at, Delivery, pk, size) for at, pk, size in replies.values_list("created_at", "pk", Length("body__text"))),
        key=lambda entry: entry[0],
        reverse=True,
    )
    kept: dict[object, list[int]] = {Message: [], Delivery: []}
    room = LONGEST_TRANSCRIPT
    for _, model, pk, size in sizes:
        room -= size + _PER_MESSAGE
        if room < 0:
            break
        kept[model].append(pk)
    asked = Message.objects.in_bulk(kept[Message])
    said = Delivery.objects.select_related("body").in_bulk(kept[Delivery])
    entries: list[Asked | Said] = [Asked(row.heard_at, row.text) for _, row in sorted(asked.items())]
    for _, row in sorted(said.items()):
        marks = [Mark(datetime.fromisoformat(at), kind, arrived) for at, kind, arrived in row.marks]
        entries.append(Said(row.created_at, _remembered(row, replace=replace), marks))
    return transcript.write_transcript(entries, truncated=room < 0)


def _remembered(delivery: Delivery, *, replace: bool) -> str:
    """With `replace`, only what is known or expected to have arrived."""
    if replace and delivery.state not in (DeliveryState.DELIVERED, DeliveryState.PENDING):
        return delivery.text[: delivery.arrived]
    return delivery.text
