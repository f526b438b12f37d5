"""Reads a chat's history to learn whether a send that got no answer landed after all."""

from collections.abc import Callable
from datetime import datetime, timedelta

from lifecycle.core.events import Chat
from lifecycle.models import Delivery
from narration import platforms
from narration.core.calls import Posted
from narration.models import Draft
from narration.platforms.base import Platform

CLOCK_SKEW = timedelta(seconds=10)


def unexplained_messages(
    bot: Platform, chat: Chat, since: datetime, keepalive: Callable[[], None]
) -> list[Posted] | None:
    """The bot's messages since then that no record of ours accounts for: an earlier "Yes." is not this "Yes."."""
    posted = platforms.call(bot.history(chat, since - CLOCK_SKEW), keepalive)
    if not posted:
        return posted
    recently = since - timedelta(hours=2)
    deliveries = Delivery.objects.filter(channel=chat.channel, created_at__gte=recently)
    drafts = Draft.objects.filter(turn__channel=chat.channel, turn__opened_at__gte=recently)
    known = {message for ids in deliveries.values_list("message_ids", flat=True) for message in ids}
    known |= {draft.shown.message for draft in drafts}
    return [message for message in posted if message.id not in known]
