"""The one writer. Every change to a source's turns, deliveries and jobs happens inside `writing`.

Events come in through `lifecycle.ledger.entrance`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from lifecycle import db
from lifecycle.core.delivery import Phase
from lifecycle.core.states import OPEN
from lifecycle.ledger import review, routing
from lifecycle.ledger.ledger import Ledger
from lifecycle.models import Delivery, Turn

__all__ = ["Ledger", "reconsider", "writing"]


@contextmanager
def writing(source_id: int | None, now: datetime) -> Iterator[Ledger]:
    """One transaction under the source's lock. At its end, every turn that it touched is judged and saved.

    None stands for ourselves, as the sender of messages that belong to no source.
    """
    with db.transaction(f"source {source_id}"):
        ledger = Ledger(source_id, now)
        yield ledger
        review.review_all(ledger)
        ledger.save()
    if ledger.wrote_deliveries:
        db.make_durable()


def reconsider(now: datetime, channel: str | None = None) -> None:
    """Judge open turns and route waiting replies again, because their settings have changed or become known."""
    turns, waiting = Turn.objects.filter(state__in=OPEN), Delivery.objects.filter(phase=Phase.UNROUTED)
    if channel is not None:
        # A turn that has just ended has yet to get the reaction that its unknown settings held back.
        latest = Turn.objects.filter(channel=channel).order_by("-pk").values_list("pk", flat=True)[:100]
        turns = Turn.objects.filter(pk__in=list(latest))
    for source_id in {*turns.values_list("source", flat=True), *waiting.values_list("source", flat=True)}:
        with writing(source_id, now) as ledger:
            ledger.keep_turns(turns.filter(source=source_id))
            for delivery in ledger.find_deliveries(phase=Phase.UNROUTED):
                routing.route(ledger, delivery)
