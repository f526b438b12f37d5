"""The base of every socket that shows something live."""

import asyncio
import contextlib
import logging
import math
import time
from typing import Any

from channels.generic.websocket import AsyncWebsocketConsumer
from django.http import QueryDict

from feed.access import Viewer
from feed.live.credentials import Credentials
from feed.live.hub import Inbox, hub
from feed.live.news import News, read
from lifecycle import db

log = logging.getLogger(__name__)

# A reader whose buffers have been full for this long is dropped, and can resume when it is able.
SEND_SECONDS = 10.0

# Codes for closing.
FAULT = 1011
TOO_SLOW = 1013
ACCESS_CHANGED = 4403


class LiveConsumer(AsyncWebsocketConsumer):
    """A subclass writes `refresh`, which reads with `news.once` as `self.viewer`, and sends with `push`."""

    channel_layer_alias = "none"  # the hub subscribes for all
    viewer: Viewer
    query: QueryDict
    _pump: asyncio.Task[None] | None = None
    _sending_since = math.inf

    async def prepare(self) -> bool:
        """Runs once the viewer is known, before the socket is accepted. False refuses it."""
        return True

    async def refresh(self, news: News) -> None:
        """Send what changed. Calls never overlap. The first has `news.everything`, as does one every few seconds."""
        raise NotImplementedError

    def look_again(self, news: News | None = None) -> None:
        """Ask for a `refresh` of this socket alone."""
        self._inbox.put(news or News(everything=True))

    async def push(self, text: str) -> None:
        self._sending_since = time.monotonic()
        await self.send(text)
        self._sending_since = math.inf

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        self._inbox = Inbox()
        try:
            await super().__call__(scope, receive, send)
        finally:
            hub.leave(self._inbox)
            if self._pump:
                self._pump.cancel()

    async def connect(self) -> None:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in self.scope["headers"]}
        self._credentials, self.query = Credentials.of(headers), QueryDict(self.scope["query_string"])
        hub.join(self._inbox)  # before anything is read, so that no change falls between
        if viewer := await read(self._credentials.viewer):
            self.viewer = viewer
        if not (viewer and await self.prepare()):
            await self.close()
            return
        await self.accept()
        self.look_again()
        self._pump = asyncio.create_task(self._run())

    async def _run(self) -> None:
        following = asyncio.create_task(self._follow())
        try:
            code, reason = await self._supervise(following)
        finally:
            following.cancel()
            hub.leave(self._inbox)
        with contextlib.suppress(OSError):  # the other end has gone
            await self.close(code, reason)

    async def _supervise(self, following: asyncio.Task[None]) -> tuple[int, str]:
        """Return why the socket must close. A look now and then costs far less than a timeout on every send."""
        while not following.done():
            if time.monotonic() - self._sending_since >= SEND_SECONDS:
                return TOO_SLOW, "The socket was not being read."
            await asyncio.wait([following], timeout=SEND_SECONDS)
        if not (error := following.exception()):
            return ACCESS_CHANGED, "Your access has changed."
        if not isinstance(error, OSError):
            log.error("A socket failed", exc_info=error)
        return FAULT, ""

    async def _follow(self) -> None:
        """Returns when the viewer is no longer who they were."""
        unchecked = False
        while True:
            news = await self._inbox.take()
            unchecked |= news.access
            with contextlib.suppress(*db.OUTAGES):  # the next re-read makes up for it
                if unchecked and await news.once(Credentials.viewer, self._credentials) != self.viewer:
                    return
                unchecked = False
                await self.refresh(news)
