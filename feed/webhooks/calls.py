"""Turns activity into calls, and sees each through. No thread waits for an endpoint, so a slow one delays no other."""

import json
import logging
from collections.abc import Callable
from datetime import datetime, timedelta
from http import HTTPStatus

from django.conf import settings

from feed.api.shapes import Item
from feed.models import CallState, Webhook, WebhookAttempt, WebhookCall, newest_item
from feed.webhooks import client
from lifecycle import clock, db
from lifecycle.models import Activity
from lifecycle.work import network

log = logging.getLogger(__name__)

AT_ONCE = 200
MOST_IN_FLIGHT = 8  # for each webhook
LEASE = timedelta(seconds=client.CALL_SECONDS + 2)
RETRY_SECONDS = (3, 10, 30, 120, 600, 1800, 3600, 2 * 3600, 4 * 3600, 8 * 3600, 9 * 3600)
DISABLE_AFTER = timedelta(hours=24)
KEEP_CALLS = timedelta(days=7)

# Takes the arguments of `record_attempt`. It is called on the network loop, which must not use the database.
OnResult = Callable[[int, int, int, int | None, str, int], None]


def webhooks_behind() -> list[int]:
    """The webhooks that have not seen the newest feed item."""
    return list(Webhook.objects.filter(enabled=True, cursor__lt=newest_item()).values_list("pk", flat=True))


def webhooks_with_due_calls(now: datetime) -> list[int]:
    return list(WebhookCall.objects.filter(due_at__lte=now).values_list("webhook", flat=True).distinct())


def create(webhook_id: int) -> bool:
    """Create calls for a batch of the feed items after the webhook's cursor. Return whether more items wait."""
    now, newest = clock.now(), newest_item()
    behind = Webhook.objects.filter(pk=webhook_id, enabled=True, cursor__lt=newest)
    with db.transaction(f"webhook {webhook_id}"):
        if not (webhook := behind.select_for_update().first()):
            return False
        items = Activity.objects.filter(pk__gt=webhook.cursor, pk__lte=newest).order_by("pk")
        wanted = list((items.filter(kind__in=webhook.kinds) if webhook.kinds else items)[:AT_ONCE])
        WebhookCall.objects.bulk_create([_call(webhook, item, now) for item in wanted], ignore_conflicts=True)
        more = len(wanted) == AT_ONCE
        behind.update(cursor=wanted[-1].pk if more else newest)
    return more


def make_due(webhook_id: int, on_result: OnResult) -> None:
    with db.transaction(f"webhook {webhook_id}"):
        if not (webhook := Webhook.objects.filter(pk=webhook_id).first()):
            return
        now = clock.now()
        if not webhook.enabled:
            _abandon(webhook)
            return
        room = MOST_IN_FLIGHT - webhook.calls.filter(in_flight=True, due_at__gt=now).count()
        calls = list(webhook.calls.filter(due_at__lte=now).order_by("due_at", "pk")[: max(room, 0)])
        for call in calls:
            call.in_flight, call.due_at, call.tries = True, now + LEASE, call.tries + 1
        db.update_rows(calls, ("in_flight", "due_at", "tries"))
    for call in calls:
        network.start(_make(webhook, call, on_result))


def record_attempt(webhook_id: int, call_id: int, number: int, status: int | None, detail: str, took: int) -> None:
    with db.transaction(f"webhook {webhook_id}"):
        # The row lock keeps the webhook from being deleted under us.
        webhook = Webhook.objects.select_for_update().filter(pk=webhook_id).first()
        if not (webhook and (call := webhook.calls.filter(pk=call_id, tries=number, in_flight=True).first())):
            return
        now = clock.now()
        attempt = WebhookAttempt.objects.create(call=call, at=now, status=status, detail=detail, milliseconds=took)
        call.in_flight, call.due_at = False, None
        if attempt.ok:
            call.state = CallState.DELIVERED
        elif call.tries > len(RETRY_SECONDS):
            call.state = CallState.FAILED
        else:
            call.due_at = now + timedelta(seconds=RETRY_SECONDS[call.tries - 1])
        call.save(update_fields=["state", "in_flight", "due_at"])
        _judge(webhook, attempt)


def prune_some() -> bool:
    """Delete a batch of old calls, and return whether there were any.

    A call quotes its chat, so it does not outlive the history that it came from.
    """
    keep = min(KEEP_CALLS, timedelta(days=settings.RETENTION_DAYS) or KEEP_CALLS)
    old = WebhookCall.objects.filter(created_at__lt=clock.now() - keep, due_at=None)
    if ids := list(old.values_list("pk", flat=True)[:AT_ONCE]):
        with db.transaction():
            WebhookCall.objects.filter(pk__in=ids).delete()
    return bool(ids)


def _call(webhook: Webhook, item: Activity, now: datetime) -> WebhookCall:
    data = Item.of(item).model_dump(mode="json")
    body = json.dumps({"type": item.kind, "timestamp": data["at"], "data": data})
    return WebhookCall(webhook=webhook, item=item.pk, kind=item.kind, body=body, due_at=now, created_at=now)


async def _make(webhook: Webhook, call: WebhookCall, on_result: OnResult) -> None:
    outcome = await client.post(webhook.url, webhook.secret, call.key, call.body)
    on_result(webhook.pk, call.pk, call.tries, *outcome)


def _judge(webhook: Webhook, attempt: WebhookAttempt) -> None:
    failing_since = None if attempt.ok else webhook.failing_since or attempt.at
    reason = ""
    if attempt.status == HTTPStatus.GONE:
        reason = "The endpoint answered 410 Gone."
    elif failing_since and attempt.at - failing_since >= DISABLE_AFTER:
        reason = "Every call has failed for a day."
    if reason:
        log.warning("%s is now disabled. %s", webhook, reason)
        webhook.enabled, webhook.disabled_reason = False, reason
        _abandon(webhook)
    if reason or failing_since != webhook.failing_since:
        webhook.failing_since = failing_since
        webhook.save(update_fields=["enabled", "disabled_reason", "failing_since"])


def _abandon(webhook: Webhook) -> None:
    """A call in flight still gets its attempt recorded."""
    waiting = webhook.calls.exclude(due_at=None).exclude(in_flight=True, due_at__gt=clock.now())
    waiting.update(state=CallState.FAILED, due_at=None, in_flight=False)
