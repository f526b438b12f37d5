"""Turns activity into calls, and deletes old ones."""

import json
from datetime import datetime, timedelta

from django.conf import settings

from feed.api.shapes import Item
from feed.models import Webhook, WebhookCall, newest_item
from feed.quoting import Quoting
from lifecycle import clock, db
from lifecycle.models import Activity

AT_ONCE = 200
KEEP_CALLS = timedelta(days=7)


def webhooks_behind() -> list[int]:
    """The webhooks that have not seen the newest feed item."""
    return list(Webhook.objects.filter(enabled=True, cursor__lt=newest_item()).values_list("pk", flat=True))


def create(webhook_id: int) -> bool:
    """Create calls for a batch of the feed items after the webhook's cursor. Return whether more items wait."""
    now, newest = clock.now(), newest_item()
    behind = Webhook.objects.filter(pk=webhook_id, enabled=True, cursor__lt=newest)
    with db.transaction(f"webhook {webhook_id}"):
        if not (webhook := behind.select_for_update().first()):
            return False
        unseen = Activity.objects.filter(pk__gt=webhook.cursor, pk__lte=newest).select_related("turn", "delivery")
        items = list((unseen.filter(kind__in=webhook.kinds) if webhook.kinds else unseen).order_by("pk")[: AT_ONCE + 1])
        quoting, calls, cursor = Quoting(items), [], newest
        for index, item in enumerate(items):
            if index == AT_ONCE or not (webhook.private_text or quoting.is_ready(item, now)):
                cursor = item.pk - 1
                break
            if not (webhook.private_text or quoting.may_quote(item)):
                item.detail = ""
            calls.append(_call(webhook, item, now))
        WebhookCall.objects.bulk_create(calls, ignore_conflicts=True)
        behind.update(cursor=cursor)
    return cursor < newest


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
