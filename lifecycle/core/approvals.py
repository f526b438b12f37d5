"""The waits for approval that name a tool call. Calls run in parallel, so an agent can have several at once.

Such a wait lasts for as long as its call runs, whatever the agent's other calls do. It is kept with the agent or
sub-agent, so that a turn can be judged without loading its calls, and is dropped when the call ends.
"""

from datetime import UTC, datetime
from typing import NamedTuple

# A call that is named but never started would be kept for ever. Beyond this many, the oldest is dropped.
MOST_KEPT = 500

CallWaits = dict[str, tuple[float, float, float, bool]]  # a `CallWait` for each call's key


class CallWait(NamedTuple):
    """It is stored as JSON, so its times are timestamps, with 0 for never."""

    asked: float = 0
    expires: float = 0
    settled: float = 0
    is_running: bool = False


class Approval(NamedTuple):
    """A wait for approval that has not ended."""

    call: str  # empty if the agent did not say which
    asked_at: datetime
    expires_at: datetime | None
    settled_at: datetime | None  # the end of any earlier wait for the same call


def ask(waits: CallWaits, call: str, at: datetime, expires_at: datetime | None) -> CallWaits:
    wait = CallWait(*waits.get(call, ()))
    if at.timestamp() > wait.asked:
        wait = wait._replace(asked=at.timestamp(), expires=expires_at.timestamp() if expires_at else 0)
    return _with(waits, call, wait)


def settle(waits: CallWaits, call: str, at: datetime) -> CallWaits:
    """End the call's wait, even if we hear of that wait only later."""
    wait = CallWait(*waits.get(call, ()))
    return _with(waits, call, wait._replace(settled=max(wait.settled, at.timestamp())))


def set_running(waits: CallWaits, call: str) -> CallWaits:
    return _with(waits, call, CallWait(*waits[call])._replace(is_running=True))


def drop(waits: CallWaits, call: str) -> CallWaits:
    return {key: wait for key, wait in waits.items() if key != call}


def still_open(waits: CallWaits, all_ended_at: datetime | None) -> list[Approval]:
    """The oldest first."""
    all_ended, found = all_ended_at.timestamp() if all_ended_at else 0, []
    for call, (asked, expires, settled, is_running) in waits.items():
        settled = max(settled, all_ended)
        if is_running and asked > settled:
            found.append(Approval(call, datetime.fromtimestamp(asked, UTC), _moment(expires), _moment(settled)))
    return sorted(found, key=lambda approval: (approval.asked_at, approval.call))


def _with(waits: CallWaits, call: str, wait: CallWait) -> CallWaits:
    """Return a copy, because a row is saved only if it differs from the values that were loaded."""
    return dict([*(waits | {call: wait}).items()][-MOST_KEPT:])


def _moment(timestamp: float) -> datetime | None:
    return datetime.fromtimestamp(timestamp, UTC) if timestamp else None
