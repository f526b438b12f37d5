"""What one turn has put in its chat: the requests, and the messages that arrived."""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import Q, QuerySet

from feed.pages import clocks
from feed.paging import newest
from lifecycle.core.delivery import Phase
from lifecycle.core.states import DeliveryKind
from lifecycle.models import Delivery, Message, Turn
from narration.core.reconciling import ChatState

MOST_SHOWN = 20


@dataclass(slots=True)
class Entry:
    at: datetime  # on the sender's clock
    heard: datetime
    text: str
    request: Message | None = None
    reactions: tuple[str, ...] = ()


def latest(turn: Turn, deliveries: QuerySet[Delivery], shown: ChatState) -> tuple[list[Entry], bool]:
    """Return the latest entries in the order in which they were written, and whether there are earlier ones."""
    arrived = deliveries.filter(Q(phase=Phase.DELIVERED) | Q(arrived__gt=0), proactive=False)
    replies = newest(arrived, MOST_SHOWN + 1, Delivery.objects.select_related("body"))[::-1]
    entries = _requests(turn, shown)
    entries += [Entry(row.said_at, row.created_at, row.received) for row in replies if row.from_agent]
    for notice in (row for row in replies if row.kind == DeliveryKind.NOTICE):
        # A notice is dated by our clock, so it goes after whatever we had heard by then.
        before = [entry.at for entry in entries if entry.heard <= notice.created_at]
        entries.append(Entry(max(before, default=turn.record.first_at), notice.created_at, notice.received))
    entries.sort(key=lambda entry: entry.at)
    return entries[-MOST_SHOWN:], len(entries) > MOST_SHOWN


def _requests(turn: Turn, shown: ChatState) -> list[Entry]:
    times = {time.pk: time.at for time in clocks.request_times([turn])[-MOST_SHOWN - 1 :]}
    entries = []
    for message in Message.objects.filter(pk__in=times).order_by("pk"):
        reactions = tuple(emoji for emoji, is_sure in shown.reactions.get(message.key, {}).items() if is_sure)
        entries.append(Entry(times[message.pk], message.heard_at, message.text, message, reactions))
    return entries
