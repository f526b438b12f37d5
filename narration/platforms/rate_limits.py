"""Keeps every worker within a platform's limits without any of them sleeping: a call that must wait gets a time."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

from django.db.models import F, Max, Q

from lifecycle import db, sql
from lifecycle.core.events import Chat
from narration import platforms
from narration.core.calls import Call, PlatformError
from narration.models import RateLimit
from narration.platforms.base import Platform

# The platform counts a call when it arrives, which is a little later than we do, and not always by as much.
MARGIN_SECONDS = 0.05
LONGEST_PAUSE_SECONDS = 86400
# By then, a row's pause has ended and its calls have left every budget's window.
KEEP_ROWS = timedelta(seconds=2 * LONGEST_PAUSE_SECONDS)
# A smaller step of the clock only delays calls by as much, and could be the skew between two hosts.
SMALLEST_CLOCK_STEP = timedelta(seconds=30)
LOCK = "rate limits"
NEVER = datetime(1970, 1, 1, tzinfo=UTC)


class RateLimiter:
    def __init__(self, now: datetime, expected: Iterable[tuple[Platform, Chat]]) -> None:
        self.now = now
        self.changed: dict[str, RateLimit] = {}
        self._expected = expected
        self._rows: dict[str, RateLimit | None] = {}  # None for one that is not stored
        self._waiting: Counter[tuple[str, int]] = Counter()

    def take(
        self, bot: Platform, chat: Chat, call: Call, *, answer: bool = False, in_line: bool = False
    ) -> datetime | None:
        """Count a call and return None, or else return when to ask again.

        Waiting calls get times one after another, so that they do not all come back for the same free place.
        Those `in_line` keep that order between transactions, and must not ask again before their time.
        """
        account, room, *_ = rows = self._rows_for(bot, chat, call)
        free_at, now = max(row.paused_until or NEVER for row in rows), self.now.timestamp()
        counted = []
        for index, budget in enumerate(bot.budgets_in(chat)):
            if call not in budget.calls:
                continue
            row, window = room if budget.per_chat else account, budget.seconds + MARGIN_SECONDS
            times = [at for at in row.calls.get(str(index), []) if abs(now - at) < window]
            allowed = budget.count - (0 if answer else budget.reserved)
            counted.append((row, str(index), sorted([*times, round(now, 3)])))
            if len(times) >= allowed:
                opens_at, gap = (
                    datetime.fromtimestamp(times[-allowed] + window, UTC),
                    timedelta(seconds=window / allowed),
                )
                if in_line:
                    opens_at = row.line_ends_at = max(opens_at, (row.line_ends_at or NEVER) + gap)
                    self.changed[row.key] = row
                else:
                    self._waiting[row.key, index] += 1
                    opens_at += gap * (self._waiting[row.key, index] - 1)
                free_at = max(free_at, opens_at)
        if free_at > self.now:
            return free_at
        for row, name, times in counted:
            row.calls[name], self.changed[row.key] = times, row
        return None

    def pause(self, bot: Platform, chat: Chat, limit: PlatformError) -> datetime:
        """Obey a 429, and return when it ends."""
        account, room, kind, route = self._rows_for(bot, chat, limit.only or Call.SEND)
        if limit.whole_account:
            return self._pause(kind if limit.only else account, self.now, limit.retry_after)
        return self._pause(route if limit.only else room, self.now, limit.retry_after)

    def store_exhausted(self) -> None:
        """Pause each route that a platform has told this process is used up, so that every worker knows."""
        for bot in platforms.bots_in_use():
            with suppress(IndexError):  # another thread may take the last one
                while exhausted := bot.exhausted.popleft():
                    *_, route = self._rows_for(bot, exhausted.chat, exhausted.call)
                    self._pause(route, min(exhausted.at, self.now), exhausted.seconds + MARGIN_SECONDS)

    def _pause(self, row: RateLimit, since: datetime, seconds: float) -> datetime:
        until = since + timedelta(seconds=min(seconds, LONGEST_PAUSE_SECONDS))
        row.paused_until, self.changed[row.key] = max(row.paused_until or NEVER, until), row
        return row.paused_until

    def _rows_for(self, bot: Platform, chat: Chat, call: Call) -> list[RateLimit]:
        """The account's row and the chat's, and then each one's row for this kind of call."""
        keys = _keys(bot, chat, [call])
        if not all(key in self._rows for key in keys):
            db.lock(LOCK)
            wanted = {key for place in [(bot, chat), *self._expected] for key in _keys(*place, Call)}
            wanted -= self._rows.keys()
            stored = {row.key: row for row in sql.fetch(RateLimit, key=wanted)}
            self._rows.update({key: stored.get(key) for key in wanted})
        for key in keys:
            self._rows[key] = self._rows[key] or RateLimit(key=key)
        return [row for key in keys if (row := self._rows[key])]


@contextmanager
def rate_limiter(now: datetime, expected: Iterable[tuple[Platform, Chat]] = ()) -> Iterator[RateLimiter]:
    """Use it inside a transaction. The rows of the `expected` chats are fetched together, if any is needed."""
    limiter = RateLimiter(now, expected)
    limiter.store_exhausted()
    yield limiter
    for row in limiter.changed.values():
        row.updated_at = now
    columns = ["paused_until", "line_ends_at", "calls", "updated_at"]
    RateLimit.objects.bulk_create(
        limiter.changed.values(), update_conflicts=True, unique_fields=["key"], update_fields=columns
    )


def clock_step(now: datetime) -> timedelta | None:
    """Return how far the clock has been set back since a call was last counted, if it has."""
    latest: datetime | None = RateLimit.objects.aggregate(latest=Max("updated_at"))["latest"]
    return latest - now if latest and latest - now >= SMALLEST_CLOCK_STEP else None


def move_back(now: datetime) -> None:
    """Move the rows' times back by the clock's step, so that no pause lasts longer than the platform asked."""
    with db.transaction(LOCK):
        if step := clock_step(now):  # unless another process has just done it
            times = {name: F(name) - step for name in ("paused_until", "line_ends_at", "updated_at")}
            RateLimit.objects.update(calls={}, **times)


def prune(now: datetime) -> None:
    """Delete the rows of bots and chats that have been idle for so long that they limit nothing."""
    with db.transaction(LOCK):
        RateLimit.objects.filter(updated_at__lt=now - KEEP_ROWS).delete()


def forget_chat(channel: str) -> None:
    """Delete the rows whose keys hold this chat's id."""
    with db.transaction(LOCK):
        RateLimit.objects.filter(Q(key__endswith=f" {channel}") | Q(key__contains=f" {channel}:")).delete()


def _keys(bot: Platform, chat: Chat, calls: Iterable[Call]) -> list[str]:
    account, room = bot.token_variable, f"{bot.token_variable} {bot.room(chat)}"
    return [account, room, *(f"{key}:{call}" for call in calls for key in (account, room))]
