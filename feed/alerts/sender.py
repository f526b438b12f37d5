"""Sends each queued alert until it gets through, for up to a day. A target gets one at a time."""

import asyncio
import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import NamedTuple, Self

from django.db.models import Exists, OuterRef, QuerySet

from feed.alerts import client, planning, wording
from feed.alerts.models import Alert, AlertTarget
from lifecycle import clock, db
from lifecycle.tracking import Tracked
from lifecycle.work.leases import Batch, Worker

log = logging.getLogger(__name__)

RETRY_SECONDS = (2, 5, 15, 30, 60, 120, 300)
GIVE_UP_AFTER = timedelta(days=1)

# Apprise blocks. The loop's own threads must stay free, because every chat call's DNS lookup needs one.
_threads = ThreadPoolExecutor(16, "alerts")


class Send(NamedTuple):
    url: str
    title: str
    body: str
    message: str


class Alerting(Batch[Alert, Send, str]):
    """The result of a call is why it failed, or nothing."""

    model = Alert
    group_by = "target"

    def __init__(self, rows: list[Alert], now: datetime) -> None:
        self.rows, self.now = rows, now

    @classmethod
    def claimable(cls, now: datetime) -> QuerySet[Alert]:
        unsent = Alert.objects.filter(due_at__isnull=False, target=OuterRef("target"))
        in_flight = unsent.filter(due_at__gt=now).exclude(holder="").exclude(pk=OuterRef("pk"))
        earlier = unsent.filter(cause=OuterRef("cause"), pk__lt=OuterRef("pk"))
        return Alert.objects.exclude(Exists(in_flight)).exclude(Exists(earlier))

    @classmethod
    @contextmanager
    def open(cls, group: int, ids: list[int]) -> Iterator[Self]:
        with db.transaction(planning.LOCK):
            rows = Tracked(Alert.objects.filter(pk__in=ids).select_related("target").order_by("due_at", "pk"))
            yield cls(list(rows), clock.now())
            rows.save()

    def claim_due(self, rows: list[Alert]) -> dict[Alert, Send]:
        # Another worker may have claimed one of this target's alerts since these were picked.
        alert = next((row for row in rows if self.claimable(self.now).filter(pk=row.pk).exists()), None)
        if alert is None:
            return {}
        alert.tries += 1
        return {alert: Send(alert.target.url, alert.title, alert.body, alert.message)}

    @staticmethod
    async def call(request: Send) -> str:
        return await asyncio.get_running_loop().run_in_executor(_threads, client.send, *request)

    def record_result(self, row: Alert, request: Send, result: str) -> None:
        row.error = result
        _record_health(row.target, result)
        if not result:
            row.sent_at, row.due_at, row.body = self.now, None, ""
        elif row.tries > len(RETRY_SECONDS) and self.now - row.created_at >= GIVE_UP_AFTER:
            row.due_at, row.body = None, ""
        else:
            row.due_at = self.now + timedelta(seconds=RETRY_SECONDS[min(row.tries, len(RETRY_SECONDS)) - 1])


sender = Worker(Alerting)


def send_test(target: AlertTarget) -> str:
    """Send a test at once, outside any transaction. Return why it failed, or nothing."""
    error = client.send(target.url, *wording.TEST)
    with db.transaction(planning.LOCK):
        _record_health(target, error)
    return error


def _record_health(target: AlertTarget, error: str) -> None:
    if error and not target.last_error:
        log.warning("Alerts to target %s are failing: %s", target.pk, error)
    AlertTarget.objects.filter(pk=target.pk).update(last_error=error)
