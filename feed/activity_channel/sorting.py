"""Reads new activity, and leaves each item as a bulletin for the channel that wants it."""

from datetime import datetime, timedelta

from feed.alerts.pacing import QUIET
from feed.models import Bookmark, Bulletin, newest_item
from feed.quoting import Quoting
from lifecycle.core.states import ActivityKind
from lifecycle.models import Activity, Channel

AT_ONCE = 500
# A source is flapping when it goes down this often within the window, and was not up for `QUIET` before the last.
FLAPS, FLAP_WINDOW = 3, timedelta(hours=1)


def has_unsorted() -> bool:
    return newest_item() > (Bookmark.objects.values_list("item", flat=True).first() or 0)


def sort(now: datetime) -> datetime | None:
    """Take one batch, in the caller's transaction. Return the time of the first item left for later."""
    bookmark = Bookmark.objects.first() or Bookmark()
    if not Channel.objects.filter(overrides__has_key="activity_channel").exists():
        bookmark.item = max(bookmark.item, newest_item())
        bookmark.save()
        return None
    unsorted = Activity.objects.filter(pk__gt=bookmark.item).select_related("turn", "delivery").order_by("pk")
    items = list(unsorted[: AT_ONCE + 1])
    quoting, bulletins, left = Quoting(items), [], None
    for index, item in enumerate(items):
        if index == AT_ONCE or not quoting.is_ready(item, now):
            left = item.at
            break
        if bulletin := _bulletin(item, quoting):
            bulletins.append(bulletin)
        bookmark.item = item.pk
    Bulletin.objects.bulk_create(bulletins)
    bookmark.save()
    return left


def _bulletin(item: Activity, quoting: Quoting) -> Bulletin | None:
    place = (item.turn.platform, item.turn.channel) if item.turn else ("", "")
    settings = quoting.levels.of(*place)
    if not (settings.activity_channel and item.kind in settings.activity_kinds):
        return None
    # While a thread's parent is unknown, this may not be the activity channel that its parent chose.
    is_sure = all(other.activity_channel == settings.activity_channel for other in quoting.levels.possible(*place))
    may_quote = is_sure and quoting.may_quote(item)
    origin = item.turn.agent or "" if item.turn and quoting.is_placed(item) else ""
    # A thread is often named after the request that began it, so a name counts as a quotation.
    if origin and may_quote and (channel := quoting.levels.channel(*place)) and channel.name:
        origin += f" in {channel.name}"
    is_repeat = _is_repeat(item)
    return Bulletin(
        chat=settings.activity_channel.model_dump_json(exclude={"name"}, exclude_defaults=True),
        kind=item.kind,
        at=item.at,
        headline=item.headline,
        detail=item.detail if may_quote else "",
        origin=origin,
        is_repeat=is_repeat,
        mention=settings.activity_mention if item.is_warning and not is_repeat else "",
        turn=item.turn_id,
    )


def _is_repeat(item: Activity) -> bool:
    """Whether a warning is one that a flapping source causes each time that it goes down or comes back."""
    if item.kind not in (ActivityKind.SOURCE_DOWN, ActivityKind.TURN_TIMEOUT, ActivityKind.TURN_APPROVAL):
        return False
    health = Activity.objects.filter(source=item.source_id, kind__in=(ActivityKind.SOURCE_DOWN, ActivityKind.SOURCE_UP))
    if not health.filter(at__range=(item.at - timedelta(seconds=1), item.at)).exists():
        return False
    if item.kind == ActivityKind.TURN_APPROVAL:
        return Activity.objects.filter(turn=item.turn_id, kind=item.kind, pk__lt=item.pk).exists()
    recent = health.filter(at__gt=item.at - FLAP_WINDOW, at__lte=item.at)
    was_unsteady = recent.filter(kind=ActivityKind.SOURCE_UP, at__gt=item.at - QUIET).exists()
    return was_unsteady and recent.filter(kind=ActivityKind.SOURCE_DOWN).count() >= FLAPS
