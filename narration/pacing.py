"""Keeps every worker within a platform's limits without any of them sleeping: a call that must wait gets a time."""

from datetime import UTC, datetime, timedelta

from lifecycle import db
from lifecycle.core.events import Chat
from lifecycle.core.facts import NEVER
from narration.core.calls import Call, PlatformError
from narration.models import Pace
from narration.platforms.base import Platform

# The platform counts a call when it arrives, which is a little later than we do, and not always by as much.
MARGIN_SECONDS = 0.05
LONGEST_PAUSE_SECONDS = 86400


def take(bot: Platform, chat: Chat, call: Call, now: datetime, *, answer: bool = False) -> datetime | None:
    """Count a call and return None, or else return when to ask again. Call it inside a transaction."""
    rows = _rows(bot, chat, call)
    free_at = max(row.paused_until or NEVER for row in rows)
    counted = []
    for index, budget in enumerate(bot.budgets_in(chat)):
        if call in budget.calls:
            row, window = rows[budget.per_chat], budget.seconds + MARGIN_SECONDS
            times = [at for at in row.calls.get(str(index), []) if abs(now.timestamp() - at) < window]
            allowed = budget.count - (0 if answer else budget.reserved)
            if len(times) >= allowed:
                free_at = max(free_at, datetime.fromtimestamp(times[-allowed] + window, UTC))
            counted.append((row, str(index), sorted([*times, round(now.timestamp(), 3)])))
    if free_at > now:
        return free_at
    for row, name, times in counted:
        row.calls[name] = times
    _save(rows[:2])
    return None


def pause(bot: Platform, chat: Chat, limit: PlatformError, now: datetime) -> datetime:
    """Obey a 429, and return when it ends."""
    row = _rows(bot, chat, limit.only)[2 if limit.only else not limit.whole_account]
    until = now + timedelta(seconds=min(limit.retry_after, LONGEST_PAUSE_SECONDS))
    row.paused_until = max(row.paused_until or NEVER, until)
    _save([row])
    return row.paused_until


def _rows(bot: Platform, chat: Chat, call: Call | None) -> list[Pace]:
    """The account's row, the chat's, and the one for this kind of call."""
    db.lock(f"pace {bot.token_variable}")
    keys = [bot.token_variable, f"{bot.token_variable} {bot.room(chat)}", f"{bot.token_variable}:{call}"]
    stored = {row.key: row for row in Pace.objects.filter(key__in=keys)}
    return [stored.get(key) or Pace(key=key) for key in keys]


def _save(rows: list[Pace]) -> None:
    Pace.objects.bulk_create(
        rows, update_conflicts=True, unique_fields=["key"], update_fields=["paused_until", "calls"]
    )
