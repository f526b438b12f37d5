"""The one writer. Every change to a source's turns, deliveries and jobs happens inside `writing`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

from lifecycle import db
from lifecycle.core.events import Event
from lifecycle.ledger import intake, review
from lifecycle.ledger.book import Book
from lifecycle.ledger.intake import Tally

__all__ = ["Ledger", "Tally", "writing"]


class Ledger(Book):
    def record(self, events: Sequence[Event]) -> Tally:
        """Store the events that are new, and act on them."""
        return intake.record(self, events)


@contextmanager
def writing(source_id: int | None, now: datetime, *, durable: bool = False) -> Iterator[Ledger]:
    """One transaction under the source's lock. At its end, every turn that it touched is judged and saved.

    None stands for ourselves, as the sender of messages that belong to no source.
    """
    with db.transaction(f"source {source_id}", durable=durable):
        ledger = Ledger(source_id or 0, now)
        yield ledger
        ledger.levels.fetch((turn.platform, turn.channel) for turn in ledger.turns.values())
        for turn in ledger.turns.values():
            review.review(ledger, turn)
        ledger.save()
