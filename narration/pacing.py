"""Keeps every worker within a platform's limits without any of them sleeping: a call that must wait gets a time."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from lifecycle import db, sql
from lifecycle.core.events import Chat
from narration.core.calls import Call, PlatformError
from narration.models import Pace
from narration.platforms.base import Platform

# The platform counts a call when it arrives, which is a little later than we do, and not always by as much.
MARGIN_SECONDS = 0.05
LONGEST_PAUSE_SECONDS = 86400
NEVER = datetime(1970, 1, 1, tzinfo=UTC)


class Pacer:
    def __init__(self, now: datetime, expected: Iterable[tuple[Platform, Chat]]) -> None:
        self.now = now
        self.changed: dict[str, Pace] = {}
        self._expected = expected
        self._rows: dict[str, Pace] = {}
        self._waiting: Counter[tuple[str, int]] = Counter()

    def take(
        self, bot: Platform, chat: Chat, call: Call, *, answer: bool = False, in_line: bool = False
    ) -> datetime | None:
        """Count a call and return None, or else return when to ask again.

        Waiting calls get times one after another, so that they do not all come back for the same free place.
        Those `in_line` keep that order between transactions, and must not ask again before their time.
        """
        account, room, kind = self._rows_for(bot, chat, call)
        free_at, now = max(row.paused_until or NEVER for row in (account, room, kind)), self.now.timestamp()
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
        account, room, kind = self._rows_for(bot, chat, limit.only or Call.SEND)
        row = kind if limit.only else account if limit.whole_account else room
        until = self.now + timedelta(seconds=min(limit.retry_after, LONGEST_PAUSE_SECONDS))
        row.paused_until, self.changed[row.key] = max(row.paused_until or NEVER, until), row
        return row.paused_until

    def _rows_for(self, bot: Platform, chat: Chat, call: Call) -> list[Pace]:
        """The account's row, the chat's, and the one for this kind of call."""
        keys = [bot.token_variable, _room_key(bot, chat), f"{bot.token_variable}:{call}"]
        if not all(key in self._rows for key in keys):
            db.lock("pace")
            wanted = set()
            for other_bot, other_chat in [(bot, chat), *self._expected]:
                variable = other_bot.token_variable
                wanted |= {variable, _room_key(other_bot, other_chat), *(f"{variable}:{kind}" for kind in Call)}
            stored = {row.key: row for row in sql.fetch(Pace, key=wanted - self._rows.keys())}
            self._rows.update({key: stored.get(key) or Pace(key=key) for key in wanted - self._rows.keys()})
        return [self._rows[key] for key in keys]


@contextmanager
def pacing(now: datetime, expected: Iterable[tuple[Platform, Chat]] = ()) -> Iterator[Pacer]:
    """Use it inside a transaction. The rows of the `expected` chats are fetched together, if any is needed."""
    pacer = Pacer(now, expected)
    yield pacer
    columns = ["paused_until", "line_ends_at", "calls"]
    Pace.objects.bulk_create(
        pacer.changed.values(), update_conflicts=True, unique_fields=["key"], update_fields=columns
    )


def _room_key(bot: Platform, chat: Chat) -> str:
    return f"{bot.token_variable} {bot.room(chat)}"
