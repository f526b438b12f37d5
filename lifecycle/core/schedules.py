"""When a scheduled job is next due."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError


@dataclass(frozen=True, slots=True)
class Schedule:
    cron: str = ""
    tz: str = "UTC"
    every: float | None = None
    anchor: datetime | None = None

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
            self.next_after(datetime(2000, 1, 1, tzinfo=UTC))
        except CronSimError as error:
            raise ValueError(f"cron: {error}") from None

    def next_after(self, moment: datetime) -> datetime | None:
        if self.cron:
            expression = _NICKNAMES.get(self.cron, self.cron)
            local = next(CronSim(expression, moment.astimezone(ZoneInfo(self.tz))), None)
            return local and local.astimezone(UTC)
        if self.anchor and self.anchor > moment:
            return self.anchor
        if self.every:
            period, anchor = timedelta(seconds=self.every), self.anchor or moment
            return anchor + period * ((moment - anchor) // period + 1)
        return None


_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
