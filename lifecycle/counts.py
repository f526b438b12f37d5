"""Running totals of turns, sub-agents and deliveries in each state, so that `/status` need not count the rows.

The ledger adds what each transaction changed, and a row that is deleted takes itself off.
"""

from collections import Counter
from typing import Any

from django.db.models import Model, Sum
from django.db.models.signals import post_delete

from lifecycle import sql
from lifecycle.models import Delivery, StateCount, SubAgent, Turn

STATE_COLUMNS: dict[type[Model], str] = {Turn: "state", SubAgent: "state", Delivery: "phase"}


class CountChanges:
    def __init__(self) -> None:
        self._changes: Counter[tuple[str, str]] = Counter()

    def move(self, model: type[Model], old: str | None, new: str | None) -> None:
        """Count one row's change of state. None is the state of a row that does not exist."""
        for state, change in ((old, -1), (new, 1)):
            if state is not None:
                self._changes[model.__name__, str(state)] += change

    def save(self, source_id: int | None) -> None:
        """Each source has its own totals, so that two sources never wait for each other's rows."""
        rows = [(source_id or 0, *key, change) for key, change in sorted(self._changes.items()) if change]
        sql.add_to(StateCount, ("shard", "model", "state"), "count", rows)
        self._changes.clear()


def totals(model: type[Model]) -> dict[str, int]:
    return dict(StateCount.objects.filter(model=model.__name__).values_list("state").annotate(Sum("count")))


def _take_off(sender: type[Model], instance: Model, **_: Any) -> None:
    changes = CountChanges()
    changes.move(sender, getattr(instance, STATE_COLUMNS[sender]), None)
    changes.save(getattr(instance, "source_id", None))


for _model in STATE_COLUMNS:
    post_delete.connect(_take_off, _model)
