"""Turns each channel's waiting bulletins into one post, once its last post is out of the way."""

from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Count, Q, QuerySet

from feed.activity_channel import digest, sorting
from feed.models import Bulletin
from feed.quoting import PATIENCE
from lifecycle import clock
from lifecycle.core.events import Chat
from lifecycle.core.states import WARNINGS, DeliveryKind
from lifecycle.ledger import Ledger, notices, writing
from lifecycle.models import Delivery

GATHER_SECONDS = 0.5
BETWEEN_POSTS = timedelta(seconds=2)
# By then, "task started" is no longer news.
STALE_AFTER = timedelta(minutes=15)
MOST_LINES = 200
MOST_MENTIONS = 3


def has_waiting() -> bool:
    return sorting.has_unsorted() or Bulletin.objects.exists()


def post_waiting() -> float | None:
    """Sort new feed items and post what waits. If some are left unsorted, return in how many seconds to go on."""
    now = clock.now()
    with writing(None, now) as ledger:
        left = sorting.sort(now)
        if left is None or left > now - STALE_AFTER:  # or else there is more of the backlog to count first
            for address in list(Bulletin.objects.values_list("chat", flat=True).distinct()):
                _post(ledger, Chat.model_validate_json(address), Bulletin.objects.filter(chat=address))
    if left is None:
        return None
    return GATHER_SECONDS if now - left < PATIENCE else GATHER_SECONDS / 10


def _post(ledger: Ledger, chat: Chat, waiting: QuerySet[Bulletin]) -> None:
    now = ledger.now
    if _is_busy(chat, now):
        return
    stale, fresh = waiting.filter(at__lte=now - STALE_AFTER), waiting.filter(at__gt=now - STALE_AFTER).order_by("pk")
    choice = [*fresh.filter(kind__in=WARNINGS)[:MOST_LINES], *fresh.exclude(kind__in=WARNINGS)[:MOST_LINES]]
    lines = [
        *digest.summary(_by_kind(stale), "from earlier", settings.PUBLIC_URL),
        digest.digest(sorted(choice, key=lambda bulletin: bulletin.pk), _by_kind(fresh), settings.PUBLIC_URL),
    ]
    mentions = sorted(set(waiting.exclude(mention="").values_list("mention", flat=True)))[:MOST_MENTIONS]
    key = " ".join([notices.WARNING, *mentions]) if waiting.filter(kind__in=WARNINGS, is_repeat=False).exists() else ""
    notices.post(ledger, chat, DeliveryKind.ACTIVITY, "\n".join([" ".join(mentions), *lines]).strip(), key=key)
    waiting.delete()


def _is_busy(chat: Chat, now: datetime) -> bool:
    posts = Delivery.objects.filter(kind=DeliveryKind.ACTIVITY, created_at__gt=now - timedelta(days=1))
    here = posts.filter(platform=chat.platform, channel=chat.channel, thread=chat.thread)
    return here.filter(Q(due_at__isnull=False) | Q(created_at__gt=now - BETWEEN_POSTS)).exists()


def _by_kind(bulletins: QuerySet[Bulletin]) -> dict[str, int]:
    return dict(bulletins.order_by().values_list("kind").annotate(count=Count("*")))
