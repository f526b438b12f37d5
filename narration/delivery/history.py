"""Reads a chat's history to learn whether a send that got no answer landed after all."""

from datetime import datetime, timedelta

from lifecycle.core.events import Chat
from lifecycle.models import Delivery
from narration.core.calls import History, Posted
from narration.models import Draft
from narration.platforms.base import Platform

CLOCK_SKEW = timedelta(seconds=10)


async def read(bot: Platform, chat: Chat, since: datetime) -> History:
    return History(await bot.history(chat, since - CLOCK_SKEW))


def unexplained(posted: list[Posted], chat: Chat, since: datetime) -> list[Posted]:
    """The messages that no record of ours accounts for: an earlier "Yes." is not this "Yes."."""
    recently = since - timedelta(hours=2)
    deliveries = Delivery.objects.filter(channel=chat.channel, created_at__gte=recently)
    drafts = Draft.objects.filter(turn__channel=chat.channel, turn__opened_at__gte=recently)
    known = {message for ids in deliveries.values_list("message_ids", flat=True) for message in ids}
    known |= {draft.chat_state.message for draft in drafts}
    return [message for message in posted if message.id not in known]
