"""Notices an agent that repeats one call, or one short cycle of calls, with the same arguments.

A false alarm is worse than a late one. So two calls are the same only if the tool and all its arguments are, each agent
and sub-agent is judged alone, and a cycle with a wait in it is polling. Equal calls that run at once count as one.

For the agent and each sub-agent, we keep only the latest calls that could still be part of a loop, which is seldom more
than four. They are sorted by their start times, so the order in which events arrive does not matter.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from enum import StrEnum
from typing import NamedTuple

from lifecycle.core import events, tools
from lifecycle.core.facts import Actor, Loop, TurnFacts
from lifecycle.core.folding import MAIN
from lifecycle.core.moments import is_after, latest
from lifecycle.core.states import Reason, ToolCallState
from lifecycle.core.text import digest

LONGEST_CYCLE = 3
_HASH_LENGTH = 10


class Weight(StrEnum):
    """Whether a call counts towards a loop, counts only if it fails, or starts the count again."""

    COUNTS = "counts"
    IF_IT_FAILS = "if_fails"
    BREAKS = "breaks"


class RecentCall(NamedTuple):
    at: float
    key: str
    signature: str  # of the tool and its arguments
    weight: str
    ended_at: float | None


def apply(facts: TurnFacts, event: events.ToolStarted | events.ToolFinished, loop_calls: int) -> None:
    """Check for a loop after a call has started or ended. `folding.apply` must have seen the event first."""
    call, key = facts.calls[event.call], digest(event.call)[:_HASH_LENGTH]
    if call.started_at is None:
        return  # only its start says which agent or sub-agent made it
    actor: Actor = facts.subagents[call.subagent] if call.subagent else facts.record
    recent = {each.key: each for each in map(RecentCall._make, actor.recent_calls)}
    if isinstance(event, events.ToolStarted):
        recent[key] = RecentCall(call.started_at.timestamp(), key, *_identify(event), None)
    if key in recent and call.ended_at:
        weight = _weight_after(call.state) if recent[key].weight == Weight.IF_IT_FAILS else recent[key].weight
        recent[key] = recent[key]._replace(weight=weight, ended_at=call.ended_at.timestamp())
    most = 2 * max(loop_calls, LONGEST_CYCLE)  # twice, because calls that are still running may not count yet
    calls = _relevant(sorted(recent.values())[-most:])
    actor.recent_calls = list(calls)
    has_ended = call.subagent != MAIN and facts.subagents[call.subagent].ended_at is not None
    if not has_ended and (loop := _loop_in(calls, loop_calls)):
        facts.record.loops[call.subagent] = loop
    else:
        facts.record.loops.pop(call.subagent, None)


def current(facts: TurnFacts) -> dict[str, Loop]:
    """The loops that are still going, by the sub-agent's key or `MAIN`."""
    loops = facts.record.loops
    return {owner: loop for owner, loop in loops.items() if is_after(loop.since, _fresh_start(facts, owner))}


def _fresh_start(facts: TurnFacts, owner: str) -> datetime | None:
    """When this actor last answered, ended or asked a person. The calls before that do not count."""
    actor: Actor | None = facts.record if owner == MAIN else facts.subagents.get(owner)
    if actor is None:
        return None
    asked_at = actor.waiting_at if actor.waiting_on == Reason.APPROVAL else None
    if owner != MAIN:
        return asked_at
    finish = facts.record.finish
    return latest(asked_at, facts.record.concluded_at, finish.at if finish else None)


def _identify(event: events.ToolStarted) -> tuple[str, Weight]:
    arguments = event.fingerprint or tools.fingerprint(event.args)
    signature = digest(repr((event.name, event.title, arguments)))[:_HASH_LENGTH]
    if tools.is_wait(event.name, event.args):
        return signature, Weight.BREAKS
    if not arguments or tools.may_repeat(event.name, event.args):
        return signature, Weight.IF_IT_FAILS
    return signature, Weight.COUNTS


def _weight_after(state: str) -> Weight:
    if state in (ToolCallState.FAILED, ToolCallState.DENIED):
        return Weight.COUNTS
    return Weight.BREAKS if state == ToolCallState.OK else Weight.IF_IT_FAILS


def _relevant(calls: Sequence[RecentCall]) -> Sequence[RecentCall]:
    """The latest calls, back to one that starts the count again or is one different call too many for a cycle."""
    signatures = set()
    for index in reversed(range(len(calls))):
        signatures.add(calls[index].signature)
        if calls[index].weight == Weight.BREAKS or len(signatures) > LONGEST_CYCLE:
            return calls[index:]
    return calls


def _loop_in(calls: Sequence[RecentCall], loop_calls: int) -> Loop | None:
    """The shortest cycle that enough of the latest calls repeat."""
    if len(calls) < loop_calls:
        return None
    newest_first = calls[::-1]
    for cycle in range(1, LONGEST_CYCLE + 1):
        counted, repeated_at = 0, dict[int, float]()  # by place in the cycle, the start of the last call counted
        for index, call in enumerate(newest_first):
            if call.weight == Weight.BREAKS or call.signature != newest_first[index % cycle].signature:
                break
            if call.weight == Weight.COUNTS and _ended_before(call, repeated_at.get(index % cycle)):
                counted, repeated_at[index % cycle] = counted + 1, call.at
            if counted == max(loop_calls, 2 * cycle):
                return Loop(cycle, datetime.fromtimestamp(call.at, UTC))
    return None


def _ended_before(call: RecentCall, repeated_at: float | None) -> bool:
    """Whether the agent had this call's result when it made the same call again."""
    return repeated_at is None or (call.ended_at is not None and call.ended_at <= repeated_at)
