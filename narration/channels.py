"""Learns what people call a channel and, for a thread, whose settings it inherits."""

from celery import shared_task

from lifecycle import clock, db
from lifecycle.background.nudges import nudge
from lifecycle.core.events import Chat
from lifecycle.models import Channel
from narration import pacing, platforms
from narration.core.calls import Call, PlatformError
from narration.platforms.base import ChatInfo


@shared_task
def describe_channel(channel_id: int) -> None:
    """After a passing fault, the channel's next message asks again."""
    row = Channel.objects.filter(pk=channel_id, described=False).first()
    if not (row and (bot := platforms.bot(row.platform, row.account))):
        return
    chat = Chat(platform=row.platform, channel=row.key, account=row.account)
    with db.transaction():
        free_at = pacing.take(bot, chat, Call.READ, clock.now())
    if free_at:
        nudge(describe_channel, channel_id, at=free_at)
        return
    try:
        info = platforms.call(bot.describe(chat))
    except PlatformError as error:
        if error.failure.passes:
            return
        info = ChatInfo()
    with db.transaction():
        Channel.objects.filter(pk=row.pk).update(name=row.name or info.name[:255], parent=info.parent, described=True)
