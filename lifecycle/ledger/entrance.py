"""The one way in for events, whichever source they come from."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from lifecycle import clock, sql
from lifecycle.core.events import Event
from lifecycle.ledger import Ledger, writing
from lifecycle.ledger.intake import Intake, Tally
from lifecycle.models import Token, TranslatorState, Turn
from lifecycle.reach import BarredError, Reach, with_lookups


class States:
    """What one source's translator remembers. It is saved with the events, or not at all."""

    def __init__(self, source_id: int) -> None:
        self._source_id = source_id
        self._changed: dict[str, Any] = {}

    def get(self, key: str) -> Any:
        """The stored JSON value, or None."""
        return self.get_many([key]).get(key)

    def get_many(self, keys: list[str]) -> dict[str, Any]:
        """The values of those keys that have one."""
        rows = sql.fetch_values(TranslatorState, ("key", "value"), source_id=self._source_id, key=keys)
        return {row[0]: row[1] for row in rows}

    def update(self, values: dict[str, Any]) -> None:
        self._changed.update(values)

    def save(self, now: datetime) -> None:
        rows = [(self._source_id, key, value, now) for key, value in self._changed.items()]
        columns = ("source_id", "key", "value", "updated_at")
        sql.insert_values(TranslatorState, columns, rows, replace_on=("source_id", "key"))


Translate = Callable[[States], Sequence[Event]]


class Ingested(NamedTuple):
    tally: Tally
    ledger: Ledger  # with the turns as they now stand
    reach: Reach


def ingest(
    token: Token,
    events: Sequence[Event] | Translate,
    *,
    about_turn: str = "",
    skip_barred: bool = False,
    now: datetime | None = None,
) -> Ingested:
    """Store the events that are new and act on them, in one transaction. A function for `events` may run twice.

    An event for a chat that the token may not use raises BarredError, and nothing is stored. With `skip_barred` it
    is dropped instead, for a gateway that reports on all its chats and cannot leave one out. `about_turn` is
    the key of a turn that the request names, which is checked even if no event comes of it.
    """

    def attempt(has_looked_up: bool) -> Ingested:
        with writing(token.source_id, now or clock.now()) as ledger:
            states, reach = States(token.source_id), Reach(token, ledger.levels, has_looked_up=has_looked_up)
            named = sql.fetch(Turn, source_id=token.source_id, key=about_turn) if token.is_limited else []
            if not all(reach.covers(turn.chat) for turn in named):
                raise BarredError("This token may not use that turn's account or channel.")
            batch = events(states) if callable(events) else events
            tally = Intake(ledger, reach, skip_barred=skip_barred).record(batch)
            states.save(ledger.now)
        return Ingested(tally, ledger, reach)

    return with_lookups(attempt)
