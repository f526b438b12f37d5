"""Compares times that may be None, which stands for "never"."""

from datetime import datetime, timedelta

# The smallest step between two times.
INSTANT = timedelta(microseconds=1)


def latest(*moments: datetime | None) -> datetime | None:
    return max(filter(None, moments), default=None)


def earliest(*moments: datetime | None) -> datetime | None:
    return min(filter(None, moments), default=None)


def is_after(moment: datetime | None, *others: datetime | None) -> bool:
    """Whether `moment` has happened, and later than each of the `others` that has."""
    if moment is None:
        return False
    return all(other is None or moment > other for other in others)
