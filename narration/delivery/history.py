"""Reads a chat's history to learn whether a send that got no answer landed after all."""

from datetime import datetime, timedelta

from lifecycle.core.events import Chat
from lifecycle.models import Delivery, Turn
from narration.core.calls import History, Posted
from narration.models import Draft
from narration.platforms.base import Platform

CLOCK_SKEW = timedelta(seconds=10)
# An id that claims an older request is taken for one that its sender made up.
LONGEST_BACKLOG = timedelta(days=7)


def request_of(turn: Turn | None) -> str:
    """The platform's id for the turn's first request, if it has one."""
    return (turn.messages.order_by("pk").values_list("key", flat=True).first() or "") if turn else ""


async def read(bot: Platform, chat: Chat, since: datetime, request: str = "") -> History:
    """Read from `since`, or from the message `request` if that is older, as when it was reported late and undated."""
    asked_at = await bot.written_at(request)
    if asked_at and since - LONGEST_BACKLOG < asked_at < since:
        since = asked_at
    return History(await bot.history(chat, since - CLOCK_SKEW))


def unexplained(posted: list[Posted], chat: Chat, since: datetime) -> list[Posted]:
    """The messages that no record of ours accounts for: an earlier "Yes." is not this "Yes."."""
    recently = since - timedelta(hours=2)
    deliveries = Delivery.objects.filter(channel=chat.channel, created_at__gte=recently)
    drafts = Draft.objects.filter(turn__channel=chat.channel, turn__opened_at__gte=recently)
    known = {message for ids in deliveries.values_list("message_ids", flat=True) for message in ids}
    known |= {draft.chat_state.message for draft in drafts}
    return [message for message in posted if message.id not in known]
