"""Carries news between processes, over the channel layer.

Both ends run on the network loop. The in-memory layer is not thread-safe, and Redis's keeps a connection for each loop.
"""

import asyncio
import logging
import threading
from collections.abc import Callable
from typing import Any

from channels.layers import get_channel_layer
from django.conf import settings
from django.db.models.signals import post_delete, post_save
from django.db.transaction import on_commit
from django.dispatch import receiver

from feed.live.news import News
from lifecycle import signals
from lifecycle.work import network

log = logging.getLogger(__name__)

GROUP = "changes"
SEND_SECONDS = 2
# After a send, news is gathered for this long, so a stream of events costs one send and not one each.
GATHER_SECONDS = 0.04
RETRY_SECONDS = 1
# The in-memory layer forgets a group's members after a day.
REJOIN_SECONDS = 3600


class _Publisher:
    """One send at a time. Whatever comes meanwhile goes out together in the next."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._unsent: News | None = None
        self._sending = self._failing = False

    def publish(self, news: News) -> None:
        """Return at once, from any thread, whatever state Redis is in."""
        with self._lock:
            self._unsent = (self._unsent or News()) | news
            idle, self._sending = not self._sending, True
        if idle:
            network.start(self._send_all())

    def _take(self) -> News | None:
        with self._lock:
            news, self._unsent = self._unsent, None
            self._sending = news is not None
        return news

    async def _send_all(self) -> None:
        while news := self._take():
            message = {"type": "news", "news": [list(news.turns), news.activity, news.access, news.everything]}
            try:
                async with asyncio.timeout(SEND_SECONDS):
                    await _layer().group_send(GROUP, message)
                self._failing = False
                await asyncio.sleep(GATHER_SECONDS)
            except Exception as error:
                if not self._failing:
                    log.warning("Redis is unreachable, so open pages will lag by a few seconds: %r", error)
                self._failing = True
                await asyncio.sleep(RETRY_SECONDS)


publish = _Publisher().publish


def subscribe(heard: Callable[[News], object]) -> None:
    """Have `heard` called, on the network loop, for as long as this process lives."""
    network.start(_listen(heard))


async def _listen(heard: Callable[[News], object]) -> None:
    layer = _layer()
    while True:
        try:
            channel = await layer.new_channel()
            await layer.group_add(GROUP, channel)
            try:
                heard(News(everything=True))  # whatever was said before we joined
                async with asyncio.timeout(REJOIN_SECONDS):
                    while True:
                        turns, *flags = (await layer.receive(channel))["news"]
                        heard(News(frozenset(turns), *flags))
            finally:
                await layer.group_discard(GROUP, channel)
        except Exception as error:
            log.info("Subscribing to changes again after %r", error)
            await asyncio.sleep(RETRY_SECONDS)


def _layer() -> Any:
    return get_channel_layer()


@receiver(signals.changed)
def on_change(change: signals.Change, **_: Any) -> None:
    overview = change.activity or change.incidents
    if change.turns or change.restyled or overview:
        publish(News(frozenset(change.turns | change.restyled), overview))


def access_changed(**_: Any) -> None:
    """Have every socket check its token or login. Saving or deleting a row does this, but `update()` does not."""
    on_commit(lambda: publish(News(access=True)))


for _model in ("lifecycle.Token", "feed.Grant", settings.AUTH_USER_MODEL):
    post_save.connect(access_changed, _model)
    post_delete.connect(access_changed, _model)
post_delete.connect(access_changed, "sessions.Session")
