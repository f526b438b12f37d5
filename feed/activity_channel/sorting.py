"""Reads new activity, and leaves each item as a bulletin for the channel that wants it."""

from datetime import datetime, timedelta

from feed.models import Bookmark, Bulletin, newest_item
from lifecycle.channel_settings import Levels, channels_at
from lifecycle.models import Activity, Channel, Turn
from narration import platforms

AT_ONCE = 500
# A turn's message can come after its first events, and a thread's channel is learnt after the thread is first seen.
PATIENCE = timedelta(seconds=2.5)


def has_unsorted() -> bool:
    return newest_item() > (Bookmark.objects.values_list("item", flat=True).first() or 0)


def sort(now: datetime) -> datetime | None:
    """Take one batch, in the caller's transaction. Return the time of the first item left for later."""
    bookmark = Bookmark.objects.first() or Bookmark()
    if not Channel.objects.filter(overrides__has_key="activity_channel").exists():
        bookmark.item = max(bookmark.item, newest_item())
        bookmark.save()
        return None
    items = list(Activity.objects.filter(pk__gt=bookmark.item).select_related("turn").order_by("pk")[: AT_ONCE + 1])
    places = {(item.turn.platform, item.turn.channel) for item in items if item.turn}
    channels, levels = channels_at(places), Levels(places)
    bulletins, left = [], None
    for index, item in enumerate(items):
        channel = channels.get((item.turn.platform, item.turn.channel)) if item.turn else None
        placed = item.turn is None or _is_placed(item.turn, channel)
        if index == AT_ONCE or not (placed or now - item.at >= PATIENCE):
            left = item.at
            break
        if bulletin := _bulletin(item, channel, levels, placed=placed):
            bulletins.append(bulletin)
        bookmark.item = item.pk
    Bulletin.objects.bulk_create(bulletins)
    bookmark.save()
    return left


def _is_placed(turn: Turn, channel: Channel | None) -> bool:
    """Whether we know all that we ever will about whose settings apply."""
    if not turn.platform:
        return turn.facts.asked_at is not None
    return bool(channel and channel.described) or platforms.bot(turn.platform, turn.account) is None


def _bulletin(item: Activity, channel: Channel | None, levels: Levels, *, placed: bool) -> Bulletin | None:
    turn = item.turn
    settings = levels.of(turn.platform, turn.channel) if turn else levels.of()
    if not (settings.activity_channel and item.kind in settings.activity_kinds):
        return None
    may_quote = placed and settings.share_text and not (turn and turn.direct)
    return Bulletin(
        chat=settings.activity_channel.model_dump_json(exclude={"name"}, exclude_defaults=True),
        kind=item.kind,
        at=item.at,
        headline=item.headline,
        detail=item.detail if may_quote else "",
        origin=_origin(turn, channel if may_quote else None) if turn and placed else "",
        turn=item.turn_id,
    )


def _origin(turn: Turn, channel: Channel | None) -> str:
    """A thread is often named after the request that began it, so a name counts as a quotation."""
    return f"{turn.agent} in {channel.name}" if channel and channel.name else turn.agent
