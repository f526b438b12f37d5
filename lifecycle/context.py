"""Reads from the delivery records what one agent should know about one chat."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import QuerySet

from lifecycle.channel_settings import settings_for
from lifecycle.core import truth
from lifecycle.core.states import SPOKEN_BY_AGENT, DeliveryState
from lifecycle.core.text import clip
from lifecycle.models import Delivery, Message, Turn


@dataclass(frozen=True, slots=True)
class Conversation:
    """One agent's memory of one chat. Even where a memory spans chats, each is told only of its own."""

    source_id: int
    agent: str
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
        return said.exclude(conversation="", proactive=False) if self.key else said

    @property
    def replaces_text(self) -> bool:
        return settings_for(self.platform, self.channel).withheld_context == "replace"


def facts_for(conversation: Conversation) -> list[truth.Fact]:
    """The newest few, oldest first."""
    noteworthy = conversation.deliveries().exclude(fact="").order_by("-pk")
    rows = list(noteworthy.values_list("fact", "text", "state", "arrived")[: truth.MOST_FACTS])
    replace = bool(rows) and conversation.replaces_text
    return [
        truth.Fact(kind, clip(_remembered(text, state, arrived, replace=replace), truth.LONGEST_NOTE))
        for kind, text, state, arrived in reversed(rows)
    ]


def note_for(conversation: Conversation) -> str:
    """What to put before the agent's prompt. Empty when there is nothing to correct."""
    return truth.note(facts_for(conversation))


def transcript_for(conversation: Conversation) -> list[truth.ChatMessage]:
    replace = conversation.replaces_text
    asked = Message.objects.filter(turn__in=conversation.turns()).values_list("heard_at", "text")
    said = conversation.deliveries().order_by("pk").values_list("created_at", "text", "state", "arrived", "marks")
    entries: list[truth.Asked | truth.Said] = [truth.Asked(at, text) for at, text in asked]
    for at, text, state, arrived, marks in said:
        changes = [(datetime.fromisoformat(when), kind) for when, kind in marks]
        entries.append(truth.Said(at, _remembered(text, state, arrived, replace=replace), changes))
    return truth.transcript(entries)


def _remembered(text: str, state: str, arrived: int, *, replace: bool) -> str:
    """With `replace`, only what is known or expected to have arrived."""
    return text[:arrived] if replace and state not in (DeliveryState.DELIVERED, DeliveryState.PENDING) else text
