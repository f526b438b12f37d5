"""How each event adds to a turn's facts. Dated events give the same facts in any order."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from lifecycle.core import events, waits
from lifecycle.core.facts import UNANNOUNCED, Actor, CallFacts, Finish, SubAgentFacts, TurnFacts, TurnRecord
from lifecycle.core.moments import INSTANT, earliest, is_after, latest
from lifecycle.core.states import Reason, SubAgentState, ToolCallState
from lifecycle.core.text import is_silence

MAIN = ""  # in place of a sub-agent's key
# A sender can name a sub-agent as its own ancestor.
DEEPEST_NESTING = 10


def apply(facts: TurnFacts, event: events.TurnEvent | events.Outgoing, now: datetime, line: str = "") -> None:
    """Add one event, heard at `now`. `line` is the summary of a tool call that it starts.

    `facts` must hold the calls and sub-agents that the event names, their owners and ancestors, and the running calls
    of whoever the event ends.
    """
    record = facts.record
    at = event.at or max(now, record.last_at + INSTANT)  # an undated event follows all that came before it
    if resumes_after_death(record, event):
        _abandon_killed_work(facts, at)
    record.first_at, record.last_at = min(record.first_at, at), max(record.last_at, at)
    is_taken_up = record.started_at or record.work or record.replies or record.finish
    record.held = event.held if isinstance(event, events.MessageReceived) and not is_taken_up else ""
    speaker = MAIN
    match event:
        case events.ToolStarted():
            speaker = _start_call(facts, event, at, now, line)
        case events.ToolFinished():
            speaker = _finish_call(facts, event, at, now)
        case events.Thought():
            record.thoughts += 1
            thinker = _actor(facts, event.subagent, at, now)
            _begin_work(record, thinker, at)
            waits.end_approvals(thinker, at)
            speaker = event.subagent
        case events.TurnAlive():
            speaker = event.subagent
        case events.Waiting():
            _wait(facts, event, at, now)
            speaker = event.subagent
        case events.WaitEnded():
            speaker = _end_wait(facts, event, at, now)
        case events.MessageReceived():
            if not _ask(record, at, now):
                return
        case events.TurnStarted():
            _start(facts, event, at, now)
        case events.TurnFinished():
            _finish(facts, event, at, now)
        case events.SubAgentSpawned():
            _spawn(facts, event, at, now)
            speaker = event.parent
        case events.SubAgentFinished():
            _finish_subagent(facts, event, at, now)
            if record.subagents_running:  # once the last has ended, it is the main agent's turn to speak
                speaker = event.subagent
        case events.Outgoing() if event.kind != "tool" and not event.continues:
            record.concluded_at = latest(record.concluded_at, at)
            if is_silence(event.text):
                record.silent_at = latest(record.silent_at, at)
    _hear(facts, speaker, at, now)
    if record.has_killed_work and isinstance(event, events.SubAgentFinished) and not event.ok:
        record.has_lost_subagent = True  # the main agent has yet to take up what the restart cut short


def give_up_on(facts: TurnFacts, subagent: SubAgentFacts, now: datetime) -> None:
    """End a sub-agent that never reported back. Its own report still counts if it comes."""
    _end_subagent(facts, subagent, SubAgentState.FAILED, "It never reported back.", now, now)
    subagent.given_up = facts.record.has_lost_subagent = True


def lineage(facts: TurnFacts, key: str) -> Iterator[SubAgentFacts]:
    """The sub-agent with this key, then its parent, and so on."""
    for _ in range(DEEPEST_NESTING):
        if key not in facts.subagents:
            return
        yield facts.subagents[key]
        key = facts.subagents[key].parent


def interrupt(record: TurnRecord, resume_by: datetime | None) -> None:
    """Note that the agent is gone. Once it is back, it has until `resume_by` to mention this turn."""
    record.interrupted, record.resume_by = True, resume_by


def resumes_after_death(record: TurnRecord, event: events.BaseEvent) -> bool:
    """Whether this event comes from a process that knows nothing of the turn's running calls."""
    return record.killed or (record.interrupted and isinstance(event, events.TurnStarted))


def carry_on(record: TurnRecord, now: datetime) -> None:
    if record.interrupted:
        record.interrupted, record.killed, record.resume_by = False, False, None
        excuse_silence(record, now)


def excuse_silence(record: TurnRecord, now: datetime) -> None:
    """Count everyone's silence afresh, because we were in no position to hear."""
    record.silence_counts_from = now


def time_approval(facts: TurnFacts, now: datetime) -> None:
    """Keep a wait for a person from counting towards being overdue. `facts` must be fit to be judged."""
    record = facts.record
    if facts.waiting == Reason.APPROVAL:
        record.approval_heard = record.approval_heard or now
    elif record.approval_heard:
        start = record.overdue_counts_from or record.first_heard
        waited = now - max(start, record.approval_heard)
        record.overdue_counts_from = start + max(waited, timedelta(0))
        record.approval_heard = None


def _ask(record: TurnRecord, at: datetime, now: datetime) -> bool:
    """Return whether the request opens or reopens the turn. Someone asking "hello?" is no sign that the agent lives."""
    earlier, had_ended = record.asked_at, record.ending is not None
    record.asked_at = earliest(earlier, at)
    if earlier is None:
        return True
    record.asked_again_at = latest(record.asked_again_at, earlier, at)
    if had_ended and not record.ending:
        _reopen(record, now)
        record.asked_afresh_heard = now
        return True
    return False


def _start(facts: TurnFacts, event: events.TurnStarted, at: datetime, now: datetime) -> None:
    record, had_ended = facts.record, facts.record.ending is not None
    if event.at or record.started_at:  # a first, undated start that follows the finish is merely late
        record.restarted_at = latest(record.restarted_at, at)
        waits.end_approvals(record, at)
    record.started_at, record.has_killed_work = latest(record.started_at, at), False
    if not event.reports_thinking:
        record.reports_thinking = False
    if not event.reports_starts:
        record.reports_starts = False
    if not event.reports_replies:
        record.reports_replies = False
    if had_ended and not record.ending:
        _reopen(record, now)


def _abandon_killed_work(facts: TurnFacts, resumed_at: datetime) -> None:
    """A killed process never finishes its calls, or its waits for approval."""
    record = facts.record
    at = max(resumed_at - INSTANT, record.last_at + INSTANT)
    actors = (record, *facts.subagents.values())
    if record.subagents_running or any(actor.running_calls or actor.approvals for actor in actors):
        record.has_killed_work = True
    for actor in actors:
        if actor.approvals:
            waits.end(actor, "", at)
    for call in facts.calls.values():
        _abandon(facts, call, at)


def _reopen(record: TurnRecord, now: datetime) -> None:
    record.overdue_counts_from, record.error_told = now, False


def _finish(facts: TurnFacts, event: events.TurnFinished, at: datetime, now: datetime) -> None:
    record = facts.record
    record.first_finished_at = earliest(record.first_finished_at, at)
    if event.outcome == "yielded":
        record.yielded_at = latest(record.yielded_at, at)
    if not record.finish or (at, event.outcome) > (record.finish.at, record.finish.outcome):
        record.finish, record.finish_heard = Finish(at, event.outcome, event.error), now
    _abandon_calls_of(facts, MAIN, at)


def _wait(facts: TurnFacts, event: events.Waiting, at: datetime, now: datetime) -> None:
    if not facts.record.has_subagent_rows:  # otherwise the facts at hand may not show every wait
        time_approval(facts, now)  # the previous wait may have ended in this same batch
    waits.begin(_actor(facts, event.subagent, at, now), event, at)
    if call := facts.calls.get(event.call):
        _update_waits(facts, call)


def _end_wait(facts: TurnFacts, event: events.WaitEnded, at: datetime, now: datetime) -> str:
    """Return whose wait it was."""
    owner, call = event.subagent, facts.calls.get(event.call)
    if call and call.subagent and not owner and call.key not in facts.record.call_waits:
        owner = call.subagent  # as with the end of a call, naming the call is enough
    waits.end(_actor(facts, owner, at, now), event.call, at)
    if call:
        _update_waits(facts, call)
    return owner


def _update_waits(facts: TurnFacts, call: CallFacts) -> None:
    """A wait that names no sub-agent is the main agent's, whoever made its call."""
    waits.follow_call(facts.record, call)
    if subagent := facts.subagents.get(call.subagent):
        waits.follow_call(subagent, call)


def _begin_work(record: TurnRecord, actor: Actor, at: datetime) -> None:
    record.work += 1
    record.began_work_at = latest(record.began_work_at, at)
    actor.worked_at = latest(actor.worked_at, at)


def _start_call(facts: TurnFacts, event: events.ToolStarted, at: datetime, now: datetime, line: str) -> str:
    """Return whose call it is."""
    call = facts.calls.get(event.call)
    if call is None:
        call = _add_call(facts, event.call, ToolCallState.RUNNING)
        call.subagent = event.subagent
        _actor(facts, call.subagent, at, now).running_calls += 1
    elif call.name is None:
        call.subagent = event.subagent
    elif call.state == ToolCallState.ABANDONED and is_after(at, call.ended_at):  # it is being run again
        call.state, call.ended_at, call.start_heard = ToolCallState.RUNNING, None, now
        _actor(facts, call.subagent, at, now).running_calls += 1
    call.name, call.line, call.started_at, call.start_heard = event.name, line, at, call.start_heard or now
    owner = _actor(facts, call.subagent, at, now)
    _begin_work(facts.record, owner, at)
    if call.ended_at and event.at:  # its end came first, and could not say whose work it was
        owner.call_ended_at = latest(owner.call_ended_at, call.ended_at)
    if stopped_at := _stopped_at(facts, call.subagent):
        _abandon(facts, call, stopped_at)
    _update_waits(facts, call)
    return call.subagent


def _finish_call(facts: TurnFacts, event: events.ToolFinished, at: datetime, now: datetime) -> str:
    """Return whose call it is."""
    record = facts.record
    call = facts.calls.get(event.call) or _add_call(facts, event.call, ToolCallState.ABANDONED)
    owner = _actor(facts, call.subagent, at, now)
    if call.is_running:
        owner.running_calls -= 1
    if not event.ok and call.state in (ToolCallState.RUNNING, ToolCallState.ABANDONED):
        record.failures += 1
    call.state, call.ended_at = _state_after(event), at
    _update_waits(facts, call)
    record.work += 1
    if call.name is not None or not record.has_subagent_rows:
        owner.call_ended_at = latest(owner.call_ended_at, at)
    return call.subagent


def _state_after(event: events.ToolFinished) -> ToolCallState:
    if event.ok:
        return ToolCallState.OK
    return ToolCallState.DENIED if event.denied else ToolCallState.FAILED


def _add_call(facts: TurnFacts, key: str, state: ToolCallState) -> CallFacts:
    facts.record.tool_calls += 1
    facts.calls[key] = CallFacts(key=key, state=state)
    return facts.calls[key]


def _stopped_at(facts: TurnFacts, speaker: str) -> datetime | None:
    if speaker != MAIN:
        return facts.subagents[speaker].ended_at
    return facts.record.finish.at if facts.record.finish else None


def _abandon_calls_of(facts: TurnFacts, speaker: str, at: datetime) -> None:
    owner = facts.subagents[speaker] if speaker else facts.record
    if owner.running_calls:
        for call in facts.calls.values():
            if call.subagent == speaker:
                _abandon(facts, call, at)


def _abandon(facts: TurnFacts, call: CallFacts, at: datetime) -> None:
    """End a call that was still running when its owner stopped."""
    if call.is_running and not is_after(call.started_at, at):
        call.state, call.ended_at = ToolCallState.ABANDONED, at
        _actor(facts, call.subagent, at, at).running_calls -= 1
        _update_waits(facts, call)


def _spawn(facts: TurnFacts, event: events.SubAgentSpawned, at: datetime, now: datetime) -> None:
    subagent = _subagent(facts, event.subagent, at, now)
    subagent.task, subagent.parent, subagent.spawned_at = event.task, event.parent, at
    if subagent.state == UNANNOUNCED:
        subagent.state = SubAgentState.RUNNING
        facts.record.subagents += 1
    for key in event.calls:
        if (call := facts.calls.get(key)) and not call.is_running:
            call.subagent = subagent.key
    _begin_work(facts.record, _actor(facts, event.parent, at, now), at)


def _finish_subagent(facts: TurnFacts, event: events.SubAgentFinished, at: datetime, now: datetime) -> None:
    facts.record.work += 1
    subagent = _subagent(facts, event.subagent, at, now)
    if subagent.given_up or not is_after(subagent.ended_at, at):
        state = SubAgentState.COMPLETED if event.ok else SubAgentState.FAILED
        _end_subagent(facts, subagent, state, event.summary, at, now)
        subagent.given_up = False


def _end_subagent(
    facts: TurnFacts, subagent: SubAgentFacts, state: SubAgentState, summary: str, at: datetime, now: datetime
) -> None:
    record = facts.record
    if subagent.state == UNANNOUNCED:
        record.subagents += 1
    if subagent.ended_at is None:
        record.subagents_ended += 1
        if state == SubAgentState.FAILED:
            record.failures += 1
    subagent.state, subagent.summary, subagent.ended_at, subagent.quiet = state, summary, at, False
    record.finish_heard = now
    record.loops.pop(subagent.key, None)
    _abandon_calls_of(facts, subagent.key, at)


def _actor(facts: TurnFacts, speaker: str, at: datetime, now: datetime) -> Actor:
    return facts.record if speaker == MAIN else _subagent(facts, speaker, at, now)


def _subagent(facts: TurnFacts, key: str, at: datetime, now: datetime) -> SubAgentFacts:
    if key not in facts.subagents:
        facts.record.has_subagent_rows = True
        facts.subagents[key] = SubAgentFacts(key=key, spawned_at=at, heard=now)
    return facts.subagents[key]


def _hear(facts: TurnFacts, speaker: str, at: datetime, now: datetime) -> None:
    record = facts.record
    carry_on(record, now)
    record.last_heard, record.has_lost_subagent = now, False
    if speaker == MAIN:
        record.heard = now
        return
    if _subagent(facts, speaker, at, now).task is None:  # we cannot watch a sub-agent that was never announced
        record.heard = now
    # Its ancestors are waiting for it, so they are as alive as it is.
    for subagent in lineage(facts, speaker):
        subagent.heard, subagent.quiet = now, False
