"""Makes each webhook call until it succeeds, and turns off a webhook that keeps failing."""

import logging
import random
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from http import HTTPStatus
from typing import NamedTuple, Self

from django.db.models import Count, QuerySet

from feed.models import CallState, Webhook, WebhookAttempt, WebhookCall
from feed.webhooks import client
from lifecycle import clock, db
from lifecycle.tracking import Tracked
from lifecycle.work.leases import Batch, Worker

log = logging.getLogger(__name__)

MOST_IN_FLIGHT = 8  # for each webhook, so that a slow one delays no other
RETRY_SECONDS = (3, 10, 30, 120, 600, 1800, 3600, 2 * 3600, 4 * 3600, 8 * 3600, 9 * 3600)
JITTER = 0.2  # each retry comes up to this much sooner, so that calls which failed together do not return together
DISABLE_AFTER = timedelta(hours=24)


class Post(NamedTuple):
    url: str
    secret: str
    key: str
    body: str


class Calling(Batch[WebhookCall, Post, client.Outcome]):
    model = WebhookCall
    group_by = "webhook"

    def __init__(self, webhook: Webhook, rows: list[WebhookCall], now: datetime) -> None:
        self.webhook, self.rows, self.now = webhook, rows, now

    @classmethod
    def claimable(cls, now: datetime) -> QuerySet[WebhookCall]:
        full = _in_flight(now).values("webhook").annotate(count=Count("*")).filter(count__gte=MOST_IN_FLIGHT)
        return WebhookCall.objects.exclude(webhook__in=full.values("webhook"))

    @classmethod
    @contextmanager
    def open(cls, group: int, ids: list[int]) -> Iterator[Self]:
        with db.transaction(f"webhook {group}"):
            # The row lock keeps the webhook from being deleted under us.
            webhook = Webhook.objects.select_for_update().filter(pk=group).first() or Webhook()
            rows = Tracked(WebhookCall.objects.filter(pk__in=ids).order_by("due_at", "pk"))
            batch = cls(webhook, list(rows), clock.now())
            yield batch
            rows.save()
            if not webhook.enabled:
                _abandon(webhook, batch.now)

    def claim_due(self, rows: list[WebhookCall]) -> dict[WebhookCall, Post]:
        webhook = self.webhook
        if not (rows and webhook.enabled):
            return {}
        if webhook.paused_until and webhook.paused_until > self.now:
            for row in rows:
                row.release(webhook.paused_until)
            return {}
        others = _in_flight(self.now).filter(webhook=webhook).exclude(pk__in=[row.pk for row in self.rows]).count()
        room = MOST_IN_FLIGHT - others - sum(row.is_held(self.now) for row in self.rows)
        claimed = rows[: max(room, 0)]
        for row in claimed:
            row.tries += 1
        return {row: Post(webhook.url, webhook.secret, row.key, row.body) for row in claimed}

    @staticmethod
    async def call(request: Post) -> client.Outcome:
        return await client.post(*request)

    def record_result(self, row: WebhookCall, request: Post, result: client.Outcome) -> None:
        attempt = WebhookAttempt.objects.create(
            call=row, at=self.now, status=result.status, detail=result.detail, milliseconds=result.milliseconds
        )
        if attempt.ok:
            row.state, row.due_at = CallState.DELIVERED, None
        elif row.tries > len(RETRY_SECONDS):
            row.state, row.due_at = CallState.FAILED, None
        else:
            row.due_at = self.now + timedelta(seconds=RETRY_SECONDS[row.tries - 1] * random.uniform(1 - JITTER, 1))
        if result.retry_after:
            self._pause(min(result.retry_after, RETRY_SECONDS[-1]))
        if row.due_at and self.webhook.paused_until:
            row.due_at = max(row.due_at, self.webhook.paused_until)
        _disable_if_failing(self.webhook, attempt)

    def _pause(self, seconds: float) -> None:
        """Hold back all of this webhook's calls for that long."""
        until = self.now + timedelta(seconds=seconds)
        self.webhook.paused_until = max(until, self.webhook.paused_until or until)
        self.webhook.save(update_fields=["paused_until"])


caller = Worker(Calling)


def _in_flight(now: datetime) -> QuerySet[WebhookCall]:
    return WebhookCall.objects.exclude(holder="").filter(due_at__gt=now)


def _disable_if_failing(webhook: Webhook, attempt: WebhookAttempt) -> None:
    failing_since = None if attempt.ok else webhook.failing_since or attempt.at
    reason = ""
    if attempt.status == HTTPStatus.GONE:
        reason = "The endpoint answered 410 Gone."
    elif failing_since and attempt.at - failing_since >= DISABLE_AFTER:
        reason = "Every call has failed for a day."
    if reason:
        log.warning("%s is now disabled. %s", webhook, reason)
        webhook.enabled, webhook.disabled_reason = False, reason
    if reason or failing_since != webhook.failing_since:
        webhook.failing_since = failing_since
        webhook.save(update_fields=["enabled", "disabled_reason", "failing_since"])


def _abandon(webhook: Webhook, now: datetime) -> None:
    """Fail the calls that wait. One that is in flight still gets its attempt recorded."""
    waiting = webhook.calls.exclude(due_at=None).exclude(pk__in=_in_flight(now))
    waiting.update(state=CallState.FAILED, due_at=None, holder="")
