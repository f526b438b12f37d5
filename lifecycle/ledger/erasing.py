"""Erases a person's words, and whatever an agent wrote after reading them. The caller holds the source's ledger."""

from datetime import datetime

from lifecycle.core.delivery import SETTLED
from lifecycle.core.text import clip
from lifecycle.ledger import tombstones
from lifecycle.ledger.intake import REQUEST_KEPT
from lifecycle.ledger.ledger import Ledger
from lifecycle.models import Delivery, DeliveryAttempt, DeliveryPart, DeliveryText, Event, SearchEntry, Turn

ERASED = "(erased)"

# The fields of an event that hold no text.
_KEPT = frozenset({"call", "name", "subagent", "parent", "ok", "denied", "on", "outcome", "kind", "after", "silent"})


def delete_turns(ledger: Ledger, ids: list[int]) -> None:
    tombstones.leave(ledger, ids)
    Delivery.objects.filter(turn__in=ids).delete()  # deleting a turn would only detach them
    Turn.objects.filter(pk__in=ids).delete()


def blank_turn(ledger: Ledger, turn_id: int, since: datetime | None) -> None:
    """Erase all of a turn's text but its requests. Its steps, states and times stay.

    Replies from before `since` stay. So does one that is still being sent, since it is still owed.
    """
    turn = ledger.turn(turn_id)
    if turn.record.finish:
        turn.record.finish.error = ""
    turn.calls.update(line="", is_shown=False)
    turn.subagents.update(summary="")
    turn.subagents.exclude(task=None).update(task=ERASED)
    events = list(turn.events.all())
    for event in events:
        event.data = {name: value for name, value in event.data.items() if name in _KEPT}
    Event.objects.bulk_update(events, ["data"], batch_size=500)
    _blank_replies(turn, since)

    requests = list(turn.messages.exclude(text=ERASED, sender="").order_by("pk"))
    first = requests[0] if requests else None
    turn.request = clip(first.text, REQUEST_KEPT) if first else ERASED
    turn.sender, turn.sender_name = (first.sender, first.sender_name) if first else ("", "")
    SearchEntry.objects.filter(turn=turn, delivery=None).delete()
    for request in requests:
        ledger.indexing.add_request(turn.pk, request.sender_name, request.text)


def _blank_replies(turn: Turn, since: datetime | None) -> None:
    replies = turn.deliveries.filter(created_at__gte=since) if since else turn.deliveries.all()
    SearchEntry.objects.filter(delivery__in=replies).delete()
    settled = replies.filter(phase__in=SETTLED)
    DeliveryText.objects.filter(delivery__in=settled).update(text=ERASED)
    DeliveryPart.objects.filter(delivery__in=settled).delete()
    DeliveryAttempt.objects.filter(delivery__in=settled).update(detail="")
    settled.update(digest="", reason="", arrived=0, news="", marks=[])
