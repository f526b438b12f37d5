"""What is known about one turn.

Events come late and out of order, so nothing here is a step from one state to the next. Each event only raises a
count or a latest time (`folding.apply`), and the state is read off the result (`verdict.judge`).

There are two clocks. Fields that end in `_at` are on the sender's clock, and put events in order. Fields with `heard`
in their name are on ours, and drive the deadlines, so that a skewed clock or a resent backlog raises no alarm.

A turn's `TurnRecord` has a fixed size, and is stored in the turn's row. Its tool calls, sub-agents and replies can
number thousands, so each has a row of its own, and `TurnFacts` holds only the few that the work at hand needs.
"""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Literal

from pydantic import ConfigDict, with_config

from lifecycle.core.approvals import Approval, CallWaits, still_open
from lifecycle.core.delivery import Phase
from lifecycle.core.moments import is_after, latest
from lifecycle.core.states import ChatFinding, DeliveryKind, DeliveryState, Reason, SubAgentState, ToolCallState

# The stored state of a sub-agent that has been heard from, but neither spawned nor finished. No list shows it.
UNANNOUNCED = "unannounced"
# Whoever says what a turn is doing is given its latest calls, and the first of its sub-agents in each state.
CALLS_SHOWN = 100
SUBAGENTS_SHOWN = 5


class Doing(StrEnum):
    """What a sub-agent is doing, which decides how long it may be silent. A wait has the name of its `Reason`."""

    THINKING = "thinking"
    TOOL = "tool"
    APPROVAL = "approval"
    RETRY = "retry"
    QUEUE = "queue"
    COMPACTION = "compaction"
    QUIET = "quiet"  # it has been silent for too long
    NOTHING = ""  # it has ended, or was never announced


BUSY = (Doing.TOOL, Doing.COMPACTION)  # these may be silent for `tool_stall_seconds`


@dataclass(slots=True, kw_only=True)
class Actor:
    """What the main agent and a sub-agent have in common.

    It has one wait at a time, which its next work ends. Beside that, each of its calls can wait for approval.
    """

    heard: datetime  # its last sign of life
    worked_at: datetime | None = None  # the latest start or end of its own work
    call_ended_at: datetime | None = None  # the latest end of a call of its own, which `worked_at` leaves out
    waiting_on: str = ""
    waiting_at: datetime | None = None
    waiting_call: str = ""  # if its latest wait was for a call's approval, which `call_waits` then holds
    waiting_until: datetime | None = None
    waits_ended_at: datetime | None = None  # the latest event that ended every wait, even those of running calls
    call_waits: CallWaits = field(default_factory=dict)
    running_calls: int = 0
    recent_calls: list[tuple[float, str, str, str, float | None]] = field(default_factory=list)  # see `loops`

    @property
    def waiting(self) -> Reason:
        """What it is waiting for."""
        if self.call_waits and self._waiting_calls():
            return Reason.APPROVAL
        return Reason.NONE if self.waiting_call else self._own_wait()

    @property
    def approvals(self) -> list[Approval]:
        found = self._waiting_calls()
        if self.waiting_at and not self.waiting_call and self._own_wait() == Reason.APPROVAL:
            found.append(Approval("", self.waiting_at, self.waiting_until, self.worked_at))
        return found

    @property
    def may_have_call_to_approve(self) -> bool:
        """While a call is still open, it is the one that waits, whatever the actor's other calls and replies do."""
        return self.waiting_on == Reason.APPROVAL and self.running_calls > 0

    @property
    def has_worked_since_waiting(self) -> bool:
        call_ended_at = None if self.may_have_call_to_approve else self.call_ended_at
        return is_after(latest(self.worked_at, call_ended_at), self.waiting_at)

    def _waiting_calls(self) -> list[Approval]:
        raise NotImplementedError

    def _own_wait(self) -> Reason:
        raise NotImplementedError


@dataclass(slots=True, kw_only=True)
class SubAgentFacts(Actor):
    key: str
    spawned_at: datetime
    task: str | None = None  # None until its spawn arrives
    parent: str = ""
    state: str = UNANNOUNCED
    summary: str = ""
    ended_at: datetime | None = None
    given_up: bool = False  # we ended it, because it never reported back
    quiet: bool = False

    @property
    def is_running(self) -> bool:
        return self.state == SubAgentState.RUNNING

    @property
    def doing(self) -> Doing:
        if self.quiet:
            return Doing.QUIET
        if self.waiting == Reason.APPROVAL:
            return Doing.APPROVAL
        if not self.is_running:
            return Doing.NOTHING
        if self.running_calls:
            return Doing.TOOL
        return Doing(self.waiting or Doing.THINKING)

    def _waiting_calls(self) -> list[Approval]:
        return [] if self.ended_at else still_open(self.call_waits, self.waits_ended_at, self.worked_at)

    def _own_wait(self) -> Reason:
        if self.ended_at or self.has_worked_since_waiting:
            return Reason.NONE
        return Reason(self.waiting_on)


@dataclass(slots=True, kw_only=True)
class CallFacts:
    key: str
    state: str
    name: str | None = None  # None until its start arrives
    line: str = ""  # how the draft names it; empty for a wait or a poll
    subagent: str = ""
    started_at: datetime | None = None
    start_heard: datetime | None = None
    ended_at: datetime | None = None

    @property
    def is_running(self) -> bool:
        return self.state == ToolCallState.RUNNING

    @property
    def is_shown(self) -> bool:
        return bool(self.line)


@dataclass(frozen=True, slots=True, kw_only=True)
class ReplyFacts:
    """One of the agent's messages in the turn's own chat."""

    id: int
    kind: str
    phase: str
    said_at: datetime
    agent: str | None = None
    reason: str = ""
    reported: str = ""
    reported_at: datetime | None = None
    settled_at: datetime | None = None  # on our clock

    @property
    def state(self) -> DeliveryState:
        """For the turn, a reply is pending for as long as anyone is still trying."""
        phase = Phase(self.phase)
        return phase.state if phase.is_settled else DeliveryState.PENDING

    @property
    def is_held_up(self) -> bool:
        """Whether we are trying to send it, and have met an obstacle."""
        return Phase(self.phase).is_sending and bool(self.reason)


@dataclass(slots=True)
class Finish:
    at: datetime
    outcome: str
    error: str = ""


@dataclass(slots=True)
class Loop:
    cycle: int  # how many different calls take turns
    since: datetime  # the oldest of the latest calls that are enough to make it a loop


@with_config(ConfigDict(extra="forbid"))
@dataclass(slots=True, kw_only=True)
class TurnRecord(Actor):
    """The turn and its main agent. The names of these fields are storage keys: a change needs a migration."""

    version: Literal[2]

    first_at: datetime
    last_at: datetime
    asked_at: datetime | None = None
    asked_again_at: datetime | None = None
    started_at: datetime | None = None
    restarted_at: datetime | None = None  # the latest start, unless that may merely have come late
    began_work_at: datetime | None = None  # by anyone
    concluded_at: datetime | None = None  # the latest final reply
    silent_at: datetime | None = None  # the latest final reply that was a silence token
    finish: Finish | None = None
    first_finished_at: datetime | None = None
    yielded_at: datetime | None = None  # its latest pause for its sub-agents

    first_heard: datetime
    last_heard: datetime  # from the main agent or any sub-agent
    finish_heard: datetime | None = None  # the latest end of the main agent or a sub-agent
    approval_heard: datetime | None = None  # the start of the current wait for a person
    asked_afresh_heard: datetime | None = None  # the latest request that came after it had finished
    silence_counts_from: datetime | None = None  # before this, we were in no position to hear
    overdue_counts_from: datetime | None = None  # by default, `first_heard`

    work: int = 0  # events that began or ended a thought, a call or a sub-agent
    thoughts: int = 0
    tool_calls: int = 0
    failures: int = 0
    subagents: int = 0
    subagents_ended: int = 0
    replies: int = 0  # to any chat, and with any that were dropped again
    has_subagent_rows: bool = False
    has_lost_subagent: bool = False  # we gave up on one or a restart killed it, and nothing has been heard since
    has_deliveries: bool = False  # replies, or notices of ours

    loops: dict[str, Loop] = field(default_factory=dict)  # by sub-agent, with "" for the main agent

    reports_thinking: bool = True
    reports_starts: bool = True
    reports_replies: bool = True
    held: str = ""  # why the agent was not given its request, until it shows that it has it
    interrupted: bool = False
    killed: bool = False  # it was interrupted by a restart, and not only by an outage
    has_killed_work: bool = False  # a restart cut some of its work short, and it has not started again since
    resume_by: datetime | None = None
    chat_finding: ChatFinding | None = None
    error_told: bool = False
    troubles: dict[str, str] = field(default_factory=dict)  # see `ledger.turn_incidents`
    # The limited tokens that wrote to the turn while it had no chat. They may be barred from the one that it gets.
    early_tokens: list[int] = field(default_factory=list)
    predecessor: int | None = None  # the turn in another chat that had this one's key before
    shares_key: bool = False  # a turn in another chat began under the same key while this one was at work

    @classmethod
    def begin(cls, at: datetime, now: datetime) -> "TurnRecord":
        return cls(version=2, first_at=at, last_at=at, first_heard=now, last_heard=now, heard=now)

    @property
    def subagents_running(self) -> int:
        return self.subagents - self.subagents_ended

    @property
    def awaits_subagent(self) -> bool:
        """Giving up on a sub-agent does not finish the work that it was given."""
        return self.subagents_running > 0 or self.has_lost_subagent

    @property
    def resumed_at(self) -> datetime | None:
        return latest(self.restarted_at, self.asked_again_at)

    @property
    def reopened_at(self) -> datetime | None:
        """When it was last taken up again after finishing. What came before says nothing of how it ends now."""
        if self.first_finished_at and is_after(self.resumed_at, self.first_finished_at):
            return self.resumed_at
        return None

    @property
    def was_asked_afresh(self) -> bool:
        """Whether a request came after it had finished. Earlier replies do not answer that one."""
        return self.first_finished_at is not None and is_after(self.asked_again_at, self.first_finished_at)

    @property
    def ending(self) -> Finish | None:
        """The finish that still stands."""
        if self.finish is None or is_after(self.resumed_at, self.finish.at):
            return None
        return self.finish

    @property
    def has_concluded(self) -> bool:
        """Whether the agent has given a final reply, or chosen silence, and begun nothing since."""
        if self.concluded_at is None or self.awaits_subagent:
            return False
        return not is_after(latest(self.began_work_at, self.resumed_at), self.concluded_at)

    def _waiting_calls(self) -> list[Approval]:
        ended_at = latest(self.waits_ended_at, self.finish.at) if self.finish else self.waits_ended_at
        return still_open(self.call_waits, ended_at, self.worked_at)

    def _own_wait(self) -> Reason:
        if not self.waiting_on or self.has_worked_since_waiting:
            return Reason.NONE
        ends = [self.finish.at if self.finish else None]
        if not self.may_have_call_to_approve:
            ends.append(self.concluded_at)
        if self.waiting_on == Reason.QUEUE:
            ends.append(self.started_at)
        elif self.waiting_on != Reason.RETRY:  # each retry of the model is another start
            ends.append(self.restarted_at)
        return Reason(self.waiting_on) if is_after(self.waiting_at, *ends) else Reason.NONE


@dataclass(slots=True)
class TurnFacts:
    """A turn's record with some of its rows.

    To be judged, it needs the latest reply of each kind and phase, and for each value of `Doing` the sub-agents that
    were heard first and last. Further rows would not change the verdict.
    """

    record: TurnRecord
    agent: str | None = None
    calls: dict[str, CallFacts] = field(default_factory=dict)
    subagents: dict[str, SubAgentFacts] = field(default_factory=dict)
    replies: list[ReplyFacts] = field(default_factory=list)  # oldest first

    @property
    def running_subagents(self) -> list[SubAgentFacts]:
        return [subagent for subagent in self.subagents.values() if subagent.is_running]

    @property
    def waiting(self) -> Reason:
        """What the main agent or a sub-agent is waiting for. An approval comes first, because a person must act."""
        own = self.record.waiting
        if not self.subagents:
            return own
        theirs = {subagent.doing.value for subagent in self.subagents.values()}
        if Reason.APPROVAL in theirs:
            return Reason.APPROVAL
        if not own and Reason.RETRY in theirs:
            return Reason.RETRY
        return own

    @property
    def replies_since_reopening(self) -> list[ReplyFacts]:
        reopened_at = self.record.reopened_at
        return [reply for reply in self.replies if not is_after(reopened_at, reply.said_at)]

    @property
    def last_word(self) -> ReplyFacts | None:
        """The reply with which the agent has concluded, if it has."""
        finals = [reply for reply in self.replies_since_reopening if reply.kind != DeliveryKind.TOOL]
        return finals[-1] if finals and self.record.has_concluded else None
