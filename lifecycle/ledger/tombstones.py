"""Keeps a resent or late event from bringing back a turn that was erased.

A tombstone is an `Event` row whose key is a hash. Intake looks for tombstones in the query that finds repeated events,
and retention deletes them like any other event that has no turn.
"""

from collections.abc import Sequence

from lifecycle import sql
from lifecycle.core import events
from lifecycle.core.text import digest
from lifecycle.ledger.ledger import Ledger
from lifecycle.ledger.turn_keys import TurnKeys
from lifecycle.models import Event, Turn

# These would be acted on even without their turn, so each has a tombstone of its own.
_STANDALONE = ("message.received", "reply")


def leave(ledger: Ledger, turn_ids: list[int]) -> None:
    """Store the tombstones of turns that are about to be deleted."""
    turn_keys = Turn.objects.filter(pk__in=turn_ids).values_list("key", flat=True)
    event_ids = Event.objects.filter(turn__in=turn_ids, type__in=_STANDALONE).values_list("key", flat=True)
    keys = [*map(_of_turn, turn_keys), *map(_of_event, event_ids)]
    rows = [(ledger.source_id, key, "erased", ledger.now, "{}") for key in keys]
    sql.insert_values(Event, ("source_id", "key", "type", "at", "data"), rows, skip_existing=True)


def keys_for(batch: Sequence[events.Event]) -> set[str]:
    """The keys of the tombstones that could concern these events."""
    turn_keys = {event.key_of("turn") for event in batch} - {""}
    return {*map(_of_turn, turn_keys), *(_of_event(event.id) for event in batch if event.type in _STANDALONE)}


def without_erased(batch: list[events.Event], found: set[str], turns: TurnKeys) -> list[events.Event]:
    """Drop the events of erased turns, given the tombstones that were found.

    A new request may use an erased turn's key again. A new reply that names its chat is still sent, without a turn.
    """
    batch = [event for event in batch if _of_event(event.id) not in found]
    asked_again = {event.turn for event in batch if isinstance(event, events.MessageReceived)}
    kept = []
    for event in batch:
        key = event.key_of("turn")
        if _of_turn(key) not in found or turns.get(key) or key in asked_again:
            kept.append(event)
        elif isinstance(event, events.Reply) and event.chat:
            kept.append(event.model_copy(update={"turn": ""}))
    return kept


def _of_turn(key: str) -> str:
    return f"erased turn {digest(key)}"


def _of_event(event_id: str) -> str:
    return f"erased event {digest(event_id)}"
