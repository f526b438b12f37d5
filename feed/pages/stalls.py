"""Says how long a stalled turn has been quiet, and what it did last."""

from datetime import datetime, timedelta

from lifecycle.core.facts import TurnFacts
from lifecycle.core.text import duration, one_line

_MINUTE = timedelta(minutes=1)


def describe(facts: TurnFacts, now: datetime) -> str:
    """`facts` must have been loaded with their steps."""
    record = facts.record
    length = now - record.last_heard
    quiet = f"Quiet for {duration(length - length % _MINUTE or length)}"
    at, step = max(_moments(facts), key=lambda moment: moment[0])
    if record.last_at - at > _MINUTE:  # it has shown signs of life since then
        return f"{quiet}. Before that, {step}."
    return f"{quiet}, since {step}."


def _moments(facts: TurnFacts) -> list[tuple[datetime, str]]:
    """Of two at the same time, the first is the more exact."""
    record = facts.record
    moments: list[tuple[datetime | None, str]] = []
    for call in facts.calls.values():
        name = f"“{one_line(call.line or call.name or 'A tool call', 100)}”"
        moments += [(call.ended_at, f"{name} finished"), (call.started_at, f"{name} started")]
    for subagent in facts.subagents.values():
        name = f"the sub-agent “{one_line(subagent.task, 100)}”" if subagent.task else "a sub-agent"
        moments += [(subagent.ended_at, f"{name} finished"), (subagent.spawned_at, f"{name} started")]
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
