"""What is known about one turn, and how each event adds to it.

Events come late and out of order, so nothing here is a step from one state to the next. Each event only raises a
count or a latest time, and `verdict.judge` reads the state off the result.

There are two clocks. Fields named `at` are on the sender's, and put events in order. Fields named `heard` are on
ours, and drive the deadlines, so that a skewed clock or a resent backlog raises no alarm.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from lifecycle.core import events
from lifecycle.core.states import DeliveryKind, DeliveryState, SubAgentState
from lifecycle.core.text import is_silence

NEVER = datetime(1970, 1, 1, tzinfo=UTC)
FINISHED_CALLS_KEPT = 8
CALLS_KEPT = 200
_INSTANT = timedelta(microseconds=1)


@dataclass(slots=True)
class Call:
    at: datetime
    heard: datetime = NEVER  # only while it runs
    line: str | None = None  # None until its start arrives; empty for a wait or poll
    ok: bool | None = None
    subagent: str = ""
    name: str = ""
    times: int = 1  # how many such calls in a row it stands for


@dataclass(slots=True)
class Child:
    heard: datetime
    at: datetime
    task: str | None = None  # None until its spawn arrives
    parent: str = ""
    ok: bool | None = None
    summary: str = ""
    ended_at: datetime | None = None
    quiet: bool = False

    @property
    def state(self) -> SubAgentState:
        if self.ok is None:
            return SubAgentState.RUNNING
        return SubAgentState.COMPLETED if self.ok else SubAgentState.FAILED


@dataclass(slots=True)
class Answer:
    """A reply's delivery, as far as the turn cares. It stays pending while anyone is still trying."""

    kind: DeliveryKind
    state: DeliveryState
    at: datetime
    reason: str = ""


@dataclass(slots=True)
class Finish:
    at: datetime
    outcome: str
    error: str = ""


@dataclass(slots=True)
class Facts:
    first_heard: datetime
    heard: datetime  # the agent's own last sign of life; each sub-agent has its own
    first_at: datetime
    last_at: datetime
    asked_at: datetime | None = None
    started_at: datetime = NEVER
    restarted_at: datetime = NEVER  # the latest start, unless that may merely have come late
    asked_again_at: datetime = NEVER
    began_work_at: datetime = NEVER
    worked_at: datetime = NEVER  # the same, or the end of a piece of work
    concluded_at: datetime = NEVER  # the latest final reply
    silent_at: datetime = NEVER  # the latest that was a silence token
    finish: Finish | None = None
    first_finished_at: datetime | None = None
    finish_heard: datetime = NEVER
    waiting_on: str = ""
    waiting_at: datetime = NEVER
    approval_heard: datetime | None = None
    clock_heard: datetime | None = None  # where the overdue clock starts, once it has been moved on
    thoughts: int = 0
    tool_calls: int = 0
    failures: int = 0
    work: int = 0
    calls: dict[str, Call] = field(default_factory=dict)
    children: dict[str, Child] = field(default_factory=dict)
    answers: dict[str, Answer] = field(default_factory=dict)
    interrupted: bool = False
    resume_by: datetime | None = None
    error_told: bool = False

    @classmethod
    def begin(cls, at: datetime, now: datetime) -> "Facts":
        return cls(first_heard=now, heard=now, first_at=at, last_at=at)

    @property
    def resumed_at(self) -> datetime:
        return max(self.restarted_at, self.asked_again_at)

    @property
    def reopened_at(self) -> datetime:
        """When it was last taken up again after finishing. What came before says nothing of how it ends now."""
        return self.resumed_at if self.first_finished_at and self.first_finished_at < self.resumed_at else NEVER

    @property
    def ending(self) -> Finish | None:
        """The finish that still stands."""
        return self.finish if self.finish and self.finish.at >= self.resumed_at else None

    @property
    def waiting(self) -> str:
        if not self.waiting_on or self.waiting_at < self.worked_at:
            return ""
        over_at = {"queue": self.started_at, "approval": self.restarted_at}.get(self.waiting_on, NEVER)
        finished_at = self.finish.at if self.finish else NEVER
        return self.waiting_on if self.waiting_at > max(over_at, finished_at, self.concluded_at) else ""

    @property
    def running(self) -> dict[str, Child]:
        return {key: child for key, child in self.children.items() if child.ok is None and child.task is not None}

    @property
    def has_concluded(self) -> bool:
        """Whether the agent has given a final reply, or chosen silence, and begun nothing since."""
        return NEVER < self.concluded_at >= max(self.began_work_at, self.resumed_at) and not self.running

    @property
    def last_word(self) -> Answer | None:
        if not self.has_concluded:
            return None
        finals = (a for a in self.answers.values() if a.kind != DeliveryKind.TOOL and a.at >= self.reopened_at)
        return max(finals, key=lambda answer: answer.at, default=None)

    def open_calls(self, subagent: str = "") -> list[Call]:
        since = self.finish.at if self.finish and not subagent else NEVER
        return [c for c in self.calls.values() if c.ok is None and c.subagent == subagent and c.at > since]


def apply(facts: Facts, event: events.TurnEvent | events.Outgoing, now: datetime, line: str = "") -> None:
    """Add one event, heard at `now`. `line` is the summary of a tool call that it starts."""
    at = event.at or max(now, facts.last_at + _INSTANT)  # an undated event follows all that came before it
    facts.first_at, facts.last_at = min(facts.first_at, at), max(facts.last_at, at)
    speaker, had_ended = "", facts.ending is not None
    match event:
        case events.ToolStarted():
            speaker = _tool_started(facts, event, at, now, line)
        case events.ToolFinished():
            speaker = _tool_finished(facts, event, at, now)
        case events.Thought():
            facts.thoughts += 1
            speaker = event.subagent
        case events.TurnAlive():
            speaker = event.subagent
        case events.MessageReceived():
            first_at, facts.asked_at = facts.asked_at, min(facts.asked_at or at, at)
            if first_at:
                facts.asked_again_at = max(facts.asked_again_at, first_at, at)
                if not had_ended or facts.ending:
                    return  # someone asking "hello?" is no sign that the agent lives
        case events.TurnStarted():
            _start(facts, event, at)
        case events.Waiting():
            facts.waiting_at, facts.waiting_on = max((facts.waiting_at, facts.waiting_on), (at, event.on))
        case events.SubAgentSpawned():
            child = facts.children.setdefault(event.subagent, Child(now, at))
            child.task, child.parent, child.at = event.task, event.parent, at
            speaker = event.parent
        case events.SubAgentFinished():
            end_child(facts, event.subagent, at, now, ok=event.ok, summary=event.summary)
            speaker = event.subagent if facts.running else ""
        case events.TurnFinished():
            facts.first_finished_at = min(facts.first_finished_at or at, at)
            if not facts.finish or (at, event.outcome) > (facts.finish.at, facts.finish.outcome):
                facts.finish, facts.finish_heard = Finish(at, event.outcome, event.error), now
        case events.Outgoing() if event.kind != "tool":
            facts.concluded_at = max(facts.concluded_at, at)
            facts.silent_at = max(facts.silent_at, at if is_silence(event.text) else NEVER)
    if isinstance(event, _WORK):
        facts.work += 1
        facts.worked_at = max(facts.worked_at, at)
        facts.began_work_at = max(facts.began_work_at, at if isinstance(event, _NEW_WORK) else NEVER)
    if had_ended and not facts.ending:
        facts.clock_heard, facts.error_told = now, False
    _hear(facts, speaker, at, now)
    _time_approval(facts, now)


def end_child(facts: Facts, key: str, at: datetime, now: datetime, *, ok: bool, summary: str) -> None:
    child = facts.children.setdefault(key, Child(now, at))
    if child.ended_at is None or at >= child.ended_at:
        facts.failures += not ok and child.ok is None
        child.ok, child.summary, child.ended_at, child.quiet = ok, summary, at, False
        facts.finish_heard = now


def interrupt(facts: Facts, resume_by: datetime | None) -> None:
    """The agent is gone. Once it is back, it has until `resume_by` to mention this turn."""
    facts.interrupted, facts.resume_by = True, resume_by


def carry_on(facts: Facts, now: datetime) -> None:
    if facts.interrupted:
        facts.interrupted, facts.resume_by = False, None
        excuse_silence(facts, now)


def excuse_silence(facts: Facts, now: datetime) -> None:
    """Start the silence afresh, because we were in no position to hear."""
    facts.heard = now
    for child in facts.children.values():
        child.heard = now


_NEW_WORK = (events.Thought, events.ToolStarted, events.SubAgentSpawned)
_WORK = (*_NEW_WORK, events.ToolFinished, events.SubAgentFinished)


def _start(facts: Facts, event: events.TurnStarted, at: datetime) -> None:
    """A first, undated start that comes after the finish is merely late, and reopens nothing."""
    if event.at or facts.started_at > NEVER:
        facts.restarted_at = max(facts.restarted_at, at)
    facts.started_at = max(facts.started_at, at)
    if facts.interrupted:  # a killed run never finishes its calls
        facts.calls = {key: call for key, call in facts.calls.items() if call.ok is not None}


def _call(facts: Facts, key: str, at: datetime, now: datetime) -> Call:
    if key not in facts.calls:
        facts.tool_calls += 1
        facts.calls[key] = Call(at, now)
    return facts.calls[key]


def _tool_started(facts: Facts, event: events.ToolStarted, at: datetime, now: datetime, line: str) -> str:
    call = _call(facts, event.call, at, now)
    call.at, call.line, call.subagent, call.name = at, line, event.subagent, event.name
    _forget_old_calls(facts)
    return call.subagent


def _tool_finished(facts: Facts, event: events.ToolFinished, at: datetime, now: datetime) -> str:
    call = _call(facts, event.call, at, now)
    facts.failures += not event.ok and call.ok is None
    call.ok, call.heard = event.ok, NEVER
    _forget_old_calls(facts)
    return call.subagent


def _forget_old_calls(facts: Facts) -> None:
    """Keep the record small however long the turn runs. Waits and polls go first, then repeats, then the oldest."""
    calls = facts.calls
    if len(calls) <= FINISHED_CALLS_KEPT:
        return
    finished = sorted((bool(c.line), c.at, key) for key, c in calls.items() if c.ok is not None and c.line is not None)
    if len(finished) > FINISHED_CALLS_KEPT:
        is_shown, _, spare = finished[0]
        for (_, _, earlier), (_, _, later) in pairwise(finished) if is_shown else ():
            if (calls[earlier].line, calls[earlier].ok) == (calls[later].line, calls[later].ok):
                calls[later].times, spare = calls[later].times + calls[earlier].times, earlier
                break
        del calls[spare]
    elif len(calls) > CALLS_KEPT:
        del calls[next(iter(calls))]


def _hear(facts: Facts, speaker: str, at: datetime, now: datetime) -> None:
    carry_on(facts, now)
    if not speaker:
        facts.heard = now
        return
    child: Child | None = facts.children.setdefault(speaker, Child(now, at))
    if child and child.task is None:
        facts.heard = now  # we cannot watch a sub-agent that was never announced
    # Those above it are waiting for it. The range stops a sender's cycle.
    for _ in range(10):
        if child is None:
            break
        child.heard, child.quiet = now, False
        child = facts.children.get(child.parent)


def _time_approval(facts: Facts, now: datetime) -> None:
    """A wait for a person does not count towards being overdue."""
    if facts.waiting_on == "approval" and facts.waiting:
        facts.approval_heard = facts.approval_heard or now
    elif facts.approval_heard:
        start = facts.clock_heard or facts.first_heard
        facts.clock_heard = start + max(now - max(start, facts.approval_heard), timedelta(0))
        facts.approval_heard = None
