"""Looks in a chat for a message from the agent that we never heard of, before its turn is called unanswered."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import NamedTuple, Self

from lifecycle import clock, sql
from lifecycle.core.events import Chat
from lifecycle.core.states import ChatFinding
from lifecycle.ledger import Ledger, chat_checks, writing
from lifecycle.models import ChatCheck
from lifecycle.tracking import Tracked
from lifecycle.work.leases import Batch, Worker
from narration import platforms
from narration.core.calls import Call, Failure, History, PlatformError, backoff
from narration.delivery import history
from narration.platforms.base import Platform
from narration.platforms.rate_limits import RateLimiter, rate_limiter

TRY_FOR = timedelta(minutes=1)


class Look(NamedTuple):
    bot: Platform
    chat: Chat
    since: datetime
    request: str


class Checking(Batch[ChatCheck, Look, History | PlatformError]):
    model = ChatCheck
    group_by = "turn__source"

    def __init__(self, ledger: Ledger, rows: list[ChatCheck], limiter: RateLimiter) -> None:
        self.ledger, self.now, self.rows, self.limiter = ledger, ledger.now, rows, limiter

    @classmethod
    @contextmanager
    def open(cls, group: int, ids: list[int]) -> Iterator[Self]:
        with writing(group, clock.now()) as ledger, rate_limiter(ledger.now) as limiter:
            rows = Tracked(sql.fetch(ChatCheck, turn_id=ids))
            yield cls(ledger, list(rows), limiter)
            rows.save()

    def claim_due(self, rows: list[ChatCheck]) -> dict[ChatCheck, Look]:
        claimed = {}
        for row in rows:
            turn = self.ledger.turn(row.pk)
            bot, chat = platforms.bot(turn.platform, turn.account), turn.chat
            if not (bot and chat):
                self._finish(row, ChatFinding.UNREADABLE)
            elif free_at := self.limiter.take(bot, chat, Call.READ):
                row.release(free_at)
            else:
                claimed[row] = Look(bot, chat, turn.opened_at, history.request_of(turn))
        return claimed

    @staticmethod
    async def call(request: Look) -> History | PlatformError:
        return await platforms.result_of(history.read(*request))

    def record_result(self, row: ChatCheck, request: Look, result: History | PlatformError) -> None:
        failing_for = self.now - row.since
        match result:
            case History(posted) if posted is not None:
                found = history.unexplained(posted, request.chat, request.since)
                self._finish(row, ChatFinding.MESSAGE if found else ChatFinding.NOTHING)
            case PlatformError(failure=Failure.LIMITED) if failing_for < TRY_FOR:
                row.release(self.limiter.pause(request.bot, request.chat, result))
            case PlatformError() if result.failure.passes and failing_for < TRY_FOR:
                row.release(self.now + backoff(failing_for))
            case _:
                self._finish(row, ChatFinding.UNREADABLE)

    def _finish(self, row: ChatCheck, finding: ChatFinding) -> None:
        row.release(None)
        chat_checks.record(self.ledger, self.ledger.turn(row.pk), finding)


checker = Worker(Checking)
