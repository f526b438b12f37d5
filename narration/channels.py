"""Looks channels up on their platforms, to learn their names and, for a thread, whose settings it inherits."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self

from lifecycle import clock, db, ledger, sql
from lifecycle.core.delivery import RETRY_FOR
from lifecycle.core.events import Chat, may_be_thread
from lifecycle.levels import Levels
from lifecycle.models import Channel
from lifecycle.tracking import Tracked
from lifecycle.work import network
from lifecycle.work.leases import Batch, Worker
from narration import platforms
from narration.core.calls import Call, Failure, PlatformError, backoff
from narration.delivery.sender import why_unwritable
from narration.platforms.base import ChatInfo, Platform
from narration.platforms.rate_limits import RateLimiter, rate_limiter

# Lookups that nothing waits for go a few at a time, which leaves most of a platform's allowance to the chats.
ROUTINE_AT_ONCE = 5
ROUTINE_EVERY = timedelta(seconds=0.5)

Answer = ChatInfo | PlatformError


class Lookup(NamedTuple):
    bot: Platform
    chat: Chat


class LookingUp(Batch[Channel, Lookup, Answer]):
    model = Channel

    def __init__(self, rows: list[Channel], limiter: RateLimiter) -> None:
        self.rows, self.limiter, self.now = rows, limiter, limiter.now
        levels = Levels((row.platform, row.key) for row in rows)
        # Replies and reactions wait for these, because their settings depend on the answer.
        self.urgent = {row for row in rows if len(levels.possible(row.platform, row.key)) > 1}

    @classmethod
    @contextmanager
    def open(cls, group: object, ids: list[int]) -> Iterator[Self]:
        with db.transaction("settings"), rate_limiter(clock.now()) as limiter:
            rows = Tracked(sql.fetch(Channel, id=ids))
            batch = cls(list(rows), limiter)
            yield batch
            rows.save()
        for row in batch.urgent:
            if row.due_at is None:
                ledger.reconsider(clock.now(), row.key)

    def claim_due(self, rows: list[Channel]) -> dict[Channel, Lookup]:
        routine = [row for row in rows if row not in self.urgent]
        going = [row for row in routine if row.due_at != row.lookup_since][:ROUTINE_AT_ONCE]
        for place, row in enumerate(row for row in routine if row not in going):
            row.release(_next_tick(self.now) + ROUTINE_EVERY * (place // ROUTINE_AT_ONCE))
        return {row: lookup for row in rows if row.is_due(self.now) and (lookup := self.begin(row))}

    def begin(self, row: Channel) -> Lookup | None:
        chat = Chat(platform=row.platform, channel=row.key, account=row.account)
        if not (bot := platforms.bot(row.platform, row.account)):
            row.release(None)
            row.lookup_error = why_unwritable(chat)
        elif free_at := self.limiter.take(bot, chat, Call.READ):
            row.release(free_at)
        else:
            return Lookup(bot, chat)
        return None

    @staticmethod
    async def call(request: Lookup) -> Answer:
        return await platforms.result_of(request.bot.describe(request.chat))

    def record_result(self, row: Channel, request: Lookup, result: Answer) -> None:
        row.release(None)
        failing_for = self.now - (row.lookup_since or self.now)
        if isinstance(result, ChatInfo):
            row.name, row.parent = row.name or result.name[:255], result.parent
            row.direct |= result.direct
            row.lookup_error = ""
        elif result.failure == Failure.LIMITED:
            row.release(self.limiter.pause(request.bot, request.chat, result))
        elif result.failure.passes and failing_for < RETRY_FOR:
            row.release(self.now + backoff(failing_for))
        elif may_be_thread(row.platform, row.key):
            row.lookup_error = str(result)  # its next message asks again
        else:
            row.parent = ""


lookups = Worker(LookingUp)


def look_up_now(chats: list[Chat]) -> None:
    """Look these chats up for a request that cannot go on without their parents. The caller holds no lock."""
    ids = []
    with db.transaction("settings"):
        for chat in chats:
            row, _ = Channel.objects.get_or_create(platform=chat.platform, key=chat.channel)
            Channel.objects.filter(pk=row.pk).update(account=chat.account, lookup_since=clock.now(), lookup_error="")
            ids.append(row.pk)
    with LookingUp.open(None, ids) as batch:
        begun = {row.pk: lookup for row in batch.rows if (lookup := batch.begin(row))}
    answers = dict(zip(begun, network.wait(_call_all(list(begun.values()))), strict=True))
    with LookingUp.open(None, list(begun)) as batch:
        for row in batch.rows:
            batch.record_result(row, begun[row.pk], answers[row.pk])


async def _call_all(requests: list[Lookup]) -> list[Answer]:
    return await asyncio.gather(*map(LookingUp.call, requests))


def _next_tick(now: datetime) -> datetime:
    return now + ROUTINE_EVERY - (now - datetime.min.replace(tzinfo=UTC)) % ROUTINE_EVERY
