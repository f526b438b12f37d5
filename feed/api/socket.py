"""`/ws/v1/feed`: activity items as they happen, and the status of any turn that the client asks to watch."""

import json
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, ValidationError

from feed.access import Viewer
from feed.api import shapes
from feed.api.lists import Id
from feed.live.consumer import LiveConsumer
from feed.live.news import News, read
from feed.models import newest_item

ITEMS_AT_ONCE = 200
MOST_WATCHED = 100


class Start(BaseModel):
    after: Id | None = None


class WatchRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    watch: Id | None = None
    unwatch: Id | None = None


class ItemFrames(NamedTuple):
    frames: list[str]
    cursor: int
    more: bool


class FeedConsumer(LiveConsumer):
    async def prepare(self) -> bool:
        try:
            after = Start.model_validate({"after": self.query.get("after") or None}).after
        except ValidationError:
            return False
        newest = await read(newest_item)
        self.cursor = newest if after is None else min(after, newest)
        self.watched: dict[int, int | None] = {}  # each turn, and a hash of the frame last sent for it
        return True

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None, **_: Any) -> None:
        try:
            request = WatchRequest.model_validate_json(text_data or "")
        except ValidationError:
            await self.send(_error_frame('Send {"watch": ID} or {"unwatch": ID}, with the id of a turn.'))
            return
        if request.unwatch is not None:
            self.watched.pop(request.unwatch, None)
        if request.watch is None:
            return
        if len(self.watched.keys() - {request.watch}) >= MOST_WATCHED:
            await self.send(_error_frame(f"A socket can watch at most {MOST_WATCHED} turns.", request.watch))
        else:
            self.watched[request.watch] = None
            self.look_again(News(frozenset([request.watch])))

    async def refresh(self, news: News) -> None:
        if news.activity or news.everything:
            frames, self.cursor, more = await news.once(_items_after, self.viewer, self.cursor)
            for frame in frames:
                await self.push(frame)
            if more:
                self.look_again(News(activity=True))
        for turn in list(filter(news.touches, self.watched)):
            await self._update(turn, await news.once(_status, self.viewer, turn))

    async def _update(self, turn: int, frame: str | None) -> None:
        if turn not in self.watched:
            return
        if frame is None:
            del self.watched[turn]
            await self.push(_error_frame("There is no such turn.", turn))
        elif self.watched[turn] != hash(frame):
            self.watched[turn] = hash(frame)
            await self.push(frame)


def _items_after(viewer: Viewer, cursor: int) -> ItemFrames:
    """The cursor also passes the items that this viewer may not see, so that they are looked at only once."""
    newest = newest_item()
    items = list(viewer.activity().filter(pk__gt=cursor, pk__lte=newest).order_by("pk")[:ITEMS_AT_ONCE])
    more = len(items) == ITEMS_AT_ONCE
    frames = [shapes.Item.of(item).model_dump_json() for item in items]
    return ItemFrames(frames, items[-1].pk if more else max(cursor, newest), more)


def _status(viewer: Viewer, turn: int) -> str | None:
    if not (row := shapes.Turn.rows(viewer).filter(pk=turn).first()):
        return None
    status = shapes.TurnStatus.seen_by(viewer, row).model_dump(mode="json")
    return json.dumps({"kind": "turn.status", "turn": turn, "status": status}, ensure_ascii=False)


def _error_frame(detail: str, turn: int | None = None) -> str:
    return json.dumps({"kind": "error", "turn": turn, "detail": detail})
