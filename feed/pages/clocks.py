"""Relates a sender's times to ours. `lifecycle.core.facts` explains the two clocks."""

from collections import defaultdict, deque
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from lifecycle.models import Event, JobRun, Message, Turn


class RequestTime(NamedTuple):
    pk: int
    turn: int
    at: datetime  # on the sender's clock, as a reply's `said_at` is
    heard: datetime


def in_turn(turn: Turn, at: datetime, heard: datetime) -> datetime:
    """Move a time of a turn's to our clock, given a time by which we had heard of it."""
    return _ours(at, turn.record.first_at - turn.opened_at, heard)


def in_run(run: JobRun, at: datetime, now: datetime) -> datetime:
    """Move a time of a run's to our clock."""
    return _ours(at, run.at - (run.start_heard or run.at), now)


def _ours(at: datetime, ahead: timedelta, heard: datetime) -> datetime:
    """Only a clock that is ahead is corrected, because one that is behind looks the same as a late backlog."""
    return min(at - max(ahead, timedelta(0)), heard)


def request_times(turns: Sequence[Turn]) -> list[RequestTime]:
    """When each request of these turns was written. Only its event has that time, and a repeat has an event too."""
    written: dict[tuple[int, str], deque[datetime]] = defaultdict(deque)
    events = Event.objects.filter(turn__in=turns, type="message.received").order_by("pk")
    for turn, data, at in events.values_list("turn", "data", "at"):
        written[turn, data.get("message", "")].append(at)
    times = []
    messages = Message.objects.filter(turn__in=turns).order_by("pk")
    for pk, turn, key, heard in messages.values_list("pk", "turn", "key", "heard_at"):
        unused = written[turn, key]
        times.append(RequestTime(pk, turn, unused.popleft() if unused else heard, heard))
    return times
