"""When to ask the utility model about a turn."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from lifecycle.core.facts import TurnFacts
from lifecycle.core.states import WORKING

CALLS_BETWEEN = 4
TIME_BETWEEN = timedelta(seconds=12)
REST_AFTER_MISSES = timedelta(seconds=60)
MOST_MISSES = 2
MOST_REQUESTS = 30


@dataclass(slots=True)
class Narrator:
    """The requests made about one turn, and the turn's counts at the time of the last."""

    requests: int = 0
    asked_at: datetime | None = None
    misses: int = 0  # failed requests in a row
    problem: str | None = None  # why the last request failed. Empty if it did not, and None until one has ended
    work: int = 0
    tool_calls: int = 0
    failures: int = 0
    spent: bool = False  # it has used up its requests

    @property
    def has_stopped(self) -> bool:
        return self.misses >= MOST_MISSES or self.spent


def is_wanted(facts: TurnFacts, state: str) -> bool:
    record = facts.record
    finishing = record.ending and record.ending.outcome != "yielded" and not record.subagents_running
    return state in WORKING and not finishing and not record.has_concluded


def due(narrator: Narrator, facts: TurnFacts, state: str, now: datetime) -> datetime | None:
    """When to ask next, if nothing more happens."""
    record = facts.record
    if not is_wanted(facts, state) or narrator.spent or record.work == narrator.work:
        return None
    if narrator.asked_at is None:
        return now
    if narrator.misses >= MOST_MISSES:
        return narrator.asked_at + REST_AFTER_MISSES
    if record.failures > narrator.failures or record.tool_calls >= narrator.tool_calls + CALLS_BETWEEN:
        return now
    return max(now, narrator.asked_at + TIME_BETWEEN)


def begin(narrator: Narrator, facts: TurnFacts, now: datetime) -> bool:
    """Note a request, unless the turn has used them all up."""
    if narrator.requests >= MOST_REQUESTS:
        narrator.spent = True
        return False
    record = facts.record
    narrator.requests, narrator.asked_at = narrator.requests + 1, now
    narrator.work, narrator.tool_calls, narrator.failures = record.work, record.tool_calls, record.failures
    return True
