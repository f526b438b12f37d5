"""Learns what people call a channel and, for a thread, whose settings it inherits."""

import asyncio
from datetime import datetime, timedelta

from lifecycle import clock, db
from lifecycle.core.events import Chat
from lifecycle.models import Channel
from lifecycle.work import network
from narration import platforms
from narration.core.calls import Call, PlatformError
from narration.pacing import pacing
from narration.platforms.base import ChatInfo, Platform

# Few enough to leave most of a platform's allowance to the chats themselves.
AT_ONCE = 5
REST = timedelta(seconds=0.5)


def describe_due() -> datetime | None:
    """Look up a few channels, and return when to go on. After a passing fault, a channel's next message asks again."""
    now, asking = clock.now(), {}
    with db.transaction(), pacing(now) as pacer:
        unknown = Channel.objects.filter(described=False, ask_at__lte=now).select_for_update(skip_locked=True)
        rows = list(unknown.order_by("ask_at")[:AT_ONCE])
        for row in rows:
            chat, bot = (
                Chat(platform=row.platform, channel=row.key, account=row.account),
                platforms.bot(row.platform, row.account),
            )
            if bot and not pacer.take(bot, chat, Call.READ):
                asking[row] = bot, chat
            if row in asking or not bot:
                Channel.objects.filter(pk=row.pk).update(ask_at=None)
    for row, info in zip(asking, network.wait(_describe(list(asking.values()))), strict=True):
        if info:
            with db.transaction():
                Channel.objects.filter(pk=row.pk).update(
                    name=row.name or info.name[:255], parent=info.parent, described=True
                )
    if len(rows) == AT_ONCE or len(asking) < len(rows):
        return now + REST
    return None


async def _describe(chats: list[tuple[Platform, Chat]]) -> list[ChatInfo | None]:
    async def one(bot: Platform, chat: Chat) -> ChatInfo | None:
        try:
            return await platforms.bounded(bot.describe(chat))
        except PlatformError as error:
            return None if error.failure.passes else ChatInfo()

    return await asyncio.gather(*(one(*chat) for chat in chats))
