"""One worker at a time holds a draft or a delivery. Its `due_at` is the lease, so a sweep outlives the holder."""

import contextlib
import secrets
from collections.abc import Callable
from datetime import datetime, timedelta

from django.db import OperationalError

from lifecycle import clock, db
from lifecycle.models import Delivery
from narration.models import Draft

LEASE = timedelta(seconds=6)


def hold(row: Draft | Delivery, now: datetime) -> None:
    row.holder, row.due_at = secrets.token_hex(8), now + LEASE


def is_held(row: Draft | Delivery, now: datetime) -> bool:
    return bool(row.holder and row.due_at and row.due_at > now)


def renewal(row: Draft | Delivery) -> Callable[[], None]:
    """What to call now and then during a slow request."""

    def renew() -> None:
        with contextlib.suppress(OperationalError), db.transaction():
            type(row).objects.filter(pk=row.pk, holder=row.holder).update(due_at=clock.now() + LEASE)

    return renew
