"""Says how long a stalled turn has been quiet, and what it did last."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from lifecycle import clock
from lifecycle.core.facts import TurnFacts
from lifecycle.core.states import Reason, SubAgentState, ToolCallState
from lifecycle.core.text import duration, one_line
from lifecycle.facts_store import facts_of
from lifecycle.models import Turn

_MINUTE = timedelta(minutes=1)
_ENDINGS: dict[str, str] = {
    ToolCallState.OK: "finished",
    ToolCallState.FAILED: "failed",
    ToolCallState.DENIED: "was denied",
}


def describe(turns: Iterable[Turn]) -> dict[int, str]:
    """A sentence for each of these turns that has gone quiet, by the turn's id."""
    now = clock.now()
    quiet = [turn for turn in turns if _is_quiet(turn, now)]
    return {pk: _sentence(facts, now) for pk, facts in facts_of(quiet).items()}


def _is_quiet(turn: Turn, now: datetime) -> bool:
    if turn.reason == Reason.OVERDUE:  # which a stalled turn becomes in the end, and a busy one too
        return now - turn.record.last_heard >= _MINUTE
    return turn.reason == Reason.STALLED


def _sentence(facts: TurnFacts, now: datetime) -> str:
    record = facts.record
    length = now - record.last_heard
    quiet = f"Quiet for {duration(length - length % _MINUTE or length)}"
    at, step = max(_moments(facts), key=lambda moment: moment[0])
    if record.last_at - at > _MINUTE:  # it has shown signs of life since then
        return f"{quiet}. Before that, {step}."
    return f"{quiet}, since {step}."


def _moments(facts: TurnFacts) -> list[tuple[datetime, str]]:
    """What the turn did, and when. The specific descriptions come first, so that they win a tie."""
    record = facts.record
    moments: list[tuple[datetime | None, str]] = []
    for call in facts.calls.values():
        name = f"“{one_line(call.line or call.name or 'A tool call', 100)}”"
        if ending := _ENDINGS.get(call.state):
            moments.append((call.ended_at, f"{name} {ending}"))
        moments.append((call.started_at, f"{name} started"))
    for subagent in facts.subagents.values():
        name = f"the sub-agent “{one_line(subagent.task, 100)}”" if subagent.task else "a sub-agent"
        ending = "failed" if subagent.state == SubAgentState.FAILED else "finished"
        moments += [(subagent.ended_at, f"{name} {ending}"), (subagent.spawned_at, f"{name} started")]
    moments += [(reply.said_at, "it sent a message") for reply in facts.replies]
    moments += [
        (record.began_work_at, "it took a step"),
        (record.worked_at, "it took a step"),
        (record.waiting_at, "it began to wait"),
        (record.started_at, "it started"),
        (record.asked_at, "it was asked"),
        (record.first_at, "we first heard of it"),
    ]
    return [(at, step) for at, step in moments if at]
