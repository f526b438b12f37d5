"""Keeps an open page current. Each update is the whole page, so a socket that reconnects has missed nothing."""

import asyncio
import time

from django.http import Http404, QueryDict
from django.urls import Resolver404, resolve

from feed.access import Viewer
from feed.live.consumer import LiveConsumer
from feed.live.news import News
from feed.pages.page import Page, Visit

# A socket pauses after each update, so that one open page uses at most a third of a thread.
REST_PER_SECOND_OF_WORK = 2
LONGEST_REST = 1.0
GONE = 4404


class PageConsumer(LiveConsumer):
    _sent = ""
    _free_at = 0.0

    async def prepare(self) -> bool:
        self._path = f"/{self.scope['url_route']['kwargs']['path']}"
        self._zone, self.query = self.query.get("zone", ""), self.query.copy()
        self.query.pop("zone", None)  # the rest are the page's own filters
        try:
            match = resolve(self._path)
        except Resolver404:
            return False
        if not isinstance(match.func, Page):
            return False
        self._page = match.func
        self._turn = match.kwargs["turn_id"] if match.url_name == "turn" else None
        return True

    async def refresh(self, news: News) -> None:
        if news.everything and self._sent:
            await self.push("")  # every few seconds, so that the page can tell a quiet socket from a dead one
        began = time.monotonic()
        if began < self._free_at or (self._turn and not news.touches(self._turn)):
            return
        html = await news.once(_render, self.viewer, self._path, self.query.urlencode(), self._zone)
        work, self._free_at = time.monotonic() - began, began + self._page.rest
        if html is None:
            await self.close(GONE)
        elif html != self._sent:
            self._sent = html
            await self.push(html)
        await asyncio.sleep(min(work * REST_PER_SECOND_OF_WORK, LONGEST_REST))


def _render(viewer: Viewer, path: str, query: str, zone: str) -> str | None:
    match = resolve(path)
    assert isinstance(match.func, Page)
    try:
        return match.func.update(Visit.of(viewer, QueryDict(query), zone), match.kwargs)
    except Http404:
        return None
