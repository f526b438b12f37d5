"""Decides when a target hears of one cause. It reads no clock and no database.

A cause *fires* with one alert, has reminders at growing intervals until its incidents are acknowledged, and ends with
one message if it recovered. Further incidents that follow closely wait for the next reminder. A cause that fires again
soon after it ended is *flapping*, and keeps firing until its next end has lasted for `QUIET`.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum, auto
from typing import Protocol

from lifecycle.core.states import Resolution

# After this long with no new incident, the next one gets an alert of its own.
QUIET = timedelta(minutes=10)
REMIND_AFTER = (timedelta(minutes=15), *(timedelta(hours=hours) for hours in (1, 4, 12, 24)))


class Message(StrEnum):
    OPENED = auto()
    REMINDER = auto()
    RECOVERED = auto()
    DIGEST = auto()


class Told(Protocol):
    firing_since: datetime | None  # from its first alert until its end
    active_at: datetime | None  # the latest new incident, or the end of the firing
    sent_at: datetime | None
    reminders: int
    is_flapping: bool
    due_at: datetime | None  # when time alone could call for a message


@dataclass(frozen=True, slots=True, kw_only=True)
class Standing:
    """How a cause's incidents stand."""

    has_new: bool
    has_unresolved: bool
    has_unacknowledged: bool
    # Those of the last incident to be resolved, unless the target has already been told of its end.
    resolved_at: datetime | None
    resolution: str


def next_messages(told: Told, standing: Standing, now: datetime) -> list[Message]:
    """Return the messages to send now, and record them in `told`."""
    is_repeat = told.active_at is not None and now - told.active_at < QUIET
    messages, told.due_at = [], None
    if standing.has_new:
        told.active_at = now
    if told.firing_since is None:
        if not (standing.has_unacknowledged or (standing.has_new and standing.resolution == Resolution.RECOVERED)):
            return []
        told.firing_since, told.active_at, told.is_flapping = now, now, is_repeat
        messages.append(_open(told, now))
    elif standing.has_unacknowledged and standing.has_new and not is_repeat:
        told.is_flapping = False
        messages.append(_open(told, now))
    elif standing.has_unacknowledged and now >= _reminder_due(told, now):
        told.sent_at, told.reminders = now, told.reminders + 1
        messages.append(Message.REMINDER)

    if standing.has_unacknowledged:
        told.due_at = _reminder_due(told, now)
    elif not standing.has_unresolved:
        messages += _end(told, standing, now)
    return messages


def _open(told: Told, now: datetime) -> Message:
    told.sent_at, told.reminders = now, 0
    return Message.OPENED


def _reminder_due(told: Told, now: datetime) -> datetime:
    return (told.sent_at or now) + REMIND_AFTER[min(told.reminders, len(REMIND_AFTER) - 1)]


def _end(told: Told, standing: Standing, now: datetime) -> list[Message]:
    """Stop firing. What a person handled, or what turned into other trouble, ends without a message."""
    if standing.resolved_at is None or standing.resolution == Resolution.HANDLED:
        told.firing_since, told.active_at = None, None
        return []
    if told.is_flapping and now < standing.resolved_at + QUIET:
        told.due_at = standing.resolved_at + QUIET
        return []
    told.firing_since, told.active_at = None, now
    return [Message.RECOVERED] if standing.resolution == Resolution.RECOVERED else []
