"""The waits for approval that name a tool call. Calls run in parallel, so an agent can have several at once.

While its call runs, such a wait lasts whatever the agent's other calls do. If the call is not running, the agent's next
work ends the wait, because a refused call may never be heard of again. The waits are kept with the agent or sub-agent,
so that a turn can be judged without loading its calls.
"""

from datetime import UTC, datetime
from typing import NamedTuple

from lifecycle.core.moments import INSTANT, is_after, latest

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


def start(waits: CallWaits, call: str, at: datetime) -> CallWaits:
    """A call that starts after it was asked about has its approval."""
    waits = settle(waits, call, at - INSTANT)
    return _with(waits, call, CallWait(*waits[call])._replace(is_running=True))


def end(waits: CallWaits, call: str, at: datetime) -> CallWaits:
    """Drop the wait of a call that has ended, unless it was asked about only afterwards."""
    wait = CallWait(*waits[call])
    if wait.asked > at.timestamp():
        return _with(waits, call, wait._replace(is_running=False))
    return {key: other for key, other in waits.items() if key != call}


def was_asked(waits: CallWaits, call: str) -> bool:
    return CallWait(*waits.get(call, ())).asked > 0


def still_open(waits: CallWaits, all_ended_at: datetime | None, worked_at: datetime | None) -> list[Approval]:
    found = []
    for call, (asked, expires, settled, is_running) in waits.items():
        asked_at = datetime.fromtimestamp(asked, UTC)
        ended_at = all_ended_at if is_running else latest(all_ended_at, worked_at)
        if asked > settled and not is_after(ended_at, asked_at):
            found.append(Approval(call, asked_at, _moment(expires), latest(ended_at, _moment(settled))))
    return found


def _with(waits: CallWaits, call: str, wait: CallWait) -> CallWaits:
    """Return a copy, because a row is saved only if it differs from the values that were loaded."""
    return dict([*(waits | {call: wait}).items()][-MOST_KEPT:])


def _moment(timestamp: float) -> datetime | None:
    return datetime.fromtimestamp(timestamp, UTC) if timestamp else None
