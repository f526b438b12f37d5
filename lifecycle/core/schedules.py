"""When a scheduled job is due."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

SHORTEST_PERIOD, LONGEST_PERIOD = 0.1, 100 * 366 * 86400  # seconds
# The sender's clock may be ahead of ours, so a run that starts this long before it is due is on time.
EARLY_START = timedelta(seconds=30)

_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)
_UNITS = (("week", 7 * 86400), ("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


@dataclass(frozen=True, slots=True)
class Schedule:
    cron: str = ""
    tz: str = "UTC"
    every: float | None = None
    anchor: datetime | None = None

    def __str__(self) -> str:
        if self.every:
            return f"Every {_period(self.every)}"
        if self.cron in _NICKNAMES:
            return f"{self.cron[1:].capitalize()} ({self.tz})"
        if self.cron:
            return f"{CronSim(self.cron, _ANY_TIME).explain()} ({self.tz})"
        return "Once" if self.anchor else "No schedule"

    @property
    def is_fixed(self) -> bool:
        """Whether the due times are set by the clock. Otherwise each is one period after the last run."""
        return bool(self.cron or self.anchor)

    def check(self) -> None:
        """Raise a ValueError that names the field at fault."""
        if self.cron and self.every:
            raise ValueError("give cron or every, not both")
        if not (self.cron or self.every or self.anchor):
            raise ValueError("cron, every or anchor is required")
        try:
            ZoneInfo(self.tz)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"tz: {self.tz!r} is not a time zone such as Europe/Paris") from None
        try:
            self.next_after(_ANY_TIME)
        except CronSimError as error:
            raise ValueError(f"cron: {error}") from None

    def next_after(self, moment: datetime) -> datetime | None:
        if self.cron:
            return next((due for due in self._cron_times(moment) if due > moment), None)
        if self.anchor and self.anchor > moment:
            return self.anchor
        if self.every:
            period, anchor = timedelta(seconds=self.every), self.anchor or moment
            return anchor + period * ((moment - anchor) // period + 1)
        return None

    def on_time_until(self, start: datetime) -> datetime:
        """The latest due time that a run with this start can be meant for, at most half a period later."""
        if self.every and not self.is_fixed:
            return start + timedelta(seconds=self.every / 2)
        due = self.next_after(start)
        if due is None:
            return start
        following = self.next_after(due)
        margin = min(EARLY_START, (following - due) / 2) if following else EARLY_START
        return due if due - start <= margin else start

    def _cron_times(self, moment: datetime) -> Iterator[datetime]:
        """The due times in UTC, beginning a little before `moment`.

        When the clocks change, CronSim runs a job with a fixed time once, as Debian's cron does, but only if the
        expression has five fields. So it finds the minutes, and the seconds are added here.
        """
        expression = _NICKNAMES.get(self.cron, self.cron)
        seconds = sorted(CronSim(expression, _ANY_TIME).seconds)
        start = (moment.astimezone(UTC) - timedelta(minutes=1)).astimezone(ZoneInfo(self.tz))
        for minute in CronSim(" ".join(expression.split()[-5:]), start):
            for second in seconds:
                yield minute.astimezone(UTC) + timedelta(seconds=second)


def _period(seconds: float) -> str:
    """Like `week` or `90 minutes`: in the largest unit that divides it."""
    for unit, length in _UNITS:
        if seconds == length:
            return unit
        if seconds % length == 0:
            return f"{seconds / length:,.0f} {unit}s"
    return f"{round(seconds, 3):,} seconds"
