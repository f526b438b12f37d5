"""A turn's steps: those within a window of its events, and every one that is still open."""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import QuerySet

from feed.pages import clocks, rows, waterfall
from feed.pages.page import Context, Visit
from feed.pages.waterfall import Step
from lifecycle.core.facts import UNANNOUNCED, Actor, SubAgentFacts
from lifecycle.core.folding import DEEPEST_NESTING, MAIN
from lifecycle.core.states import Reason, SubAgentState, ToolCallState
from lifecycle.models import SubAgent, ToolCall, Turn

EVENTS_SHOWN = 200
MOST_OPEN = 200

_REPLY_TYPES = ("reply", "reply.reported")
_WORK_TYPES = ("thought", "tool.started", "tool.finished", "subagent.spawned", "waiting", "wait.ended")
_STEP_TYPES = (*_REPLY_TYPES, *_WORK_TYPES, "message.received", "turn.started", "turn.finished", "subagent.finished")
_END_EVERY_WAIT = ("thought", "wait.ended", "turn.started", "turn.finished", "subagent.finished")
_WAITS = {
    "approval": "Waiting for approval",
    "retry": "Retrying the model",
    "queue": "Queued",
    "compaction": "Summarising the conversation",
}
_ENDINGS = {"ok": "Finished", "error": "Failed", "cancelled": "Stopped", "yielded": "Paused for sub-agents"}
# None says "sent", because only the delivery knows whether it arrived.
_REPLIES = {"tool": "Wrote a message", "error": "Reported an error"}


class Stored(NamedTuple):
    type: str
    at: datetime
    data: dict[str, Any]


def load(visit: Visit, turn: Turn) -> Context:
    """Draw one window of the events, so that a long turn opens as fast as a short one."""
    events = turn.events.filter(type__in=_STEP_TYPES).order_by("at", "pk")
    window = rows.window_of(events.count(), visit.query, EVENTS_SHOWN)
    stored = [Stored(*row) for row in events.values_list("type", "at", "data")[window.start : window.end]]
    return {"waterfall": waterfall.draw(Steps(turn, stored).all(), turn.record.first_at, visit.now), "window": window}


class Steps:
    """Tool calls and sub-agents are read from their rows, and the other steps from the events."""

    def __init__(self, turn: Turn, events: Sequence[Stored]) -> None:
        self._turn, self._events = turn, events
        named = {event.data.get("call") for event in events}
        self._calls: dict[str, ToolCall] = {call.key: call for call in _named_or_running(turn.calls.all(), named)}
        named = {event.data.get("subagent") for event in events} | {call.subagent for call in self._calls.values()}
        self._subagents = {row.key: row for row in _named_or_running(turn.subagents.all(), named)}
        for _ in range(DEEPEST_NESTING):
            parents = {row.parent for row in self._subagents.values()} - {MAIN, *self._subagents}
            self._subagents.update({row.key: row for row in turn.subagents.filter(key__in=parents)})

    def all(self) -> list[Step]:
        errors = {event.data.get("call"): event.data["error"] for event in self._events if "error" in event.data}
        return [
            *filter(None, map(self._instant, self._events)),
            *self._waits(),
            *map(self._subagent, self._subagents.values()),
            *(self._call(call, errors.get(call.key, "")) for call in self._calls.values()),
        ]

    def _call(self, call: ToolCall, error: str) -> Step:
        start = call.started_at or call.ended_at
        assert start, "a call is stored because of its start or its end"
        end = max(call.ended_at, start) if call.ended_at else None
        step = Step(call.line or call.name or "A call whose start was not reported", "tool", "busy", start, end)
        step.owner = call.subagent
        if call.state == ToolCallState.FAILED:
            step.fail(error)
        elif call.state == ToolCallState.DENIED:
            step.tone, step.icon, step.detail = "warn", "barred", error or "It was not allowed to run."
        elif call.state == ToolCallState.ABANDONED:
            step.tone, step.detail = "idle", "Its agent stopped before this ended."
        elif not end and call.start_heard and self._is_at_work(call.subagent):
            step.running_since = clocks.in_turn(self._turn, start, call.start_heard)
        return step

    def _subagent(self, row: SubAgent) -> Step:
        label = f"Sub-agent: {row.task}" if row.task else "A sub-agent"
        end = max(row.ended_at, row.spawned_at) if row.ended_at else None
        step = Step(label, "branch", "good" if end else "busy", row.spawned_at, end, row.parent, row.key)
        if row.state == SubAgentState.FAILED:
            step.fail(row.summary)
        elif row.state == UNANNOUNCED:
            step.tone, step.end = "idle", step.start
        elif not end and self._is_at_work(row.key):
            step.running_since = clocks.in_turn(self._turn, row.spawned_at, row.heard)
        return step

    def _is_at_work(self, owner: str) -> bool:
        """Whether this agent's open steps are still running. A sub-agent's can be, after its turn has closed."""
        if self._turn.record.interrupted:
            return False
        subagent = self._subagents.get(owner)
        return self._turn.is_open or (subagent is not None and subagent.state == SubAgentState.RUNNING)

    def _instant(self, event: Stored) -> Step | None:
        kind, at, data = event
        if kind == "message.received":
            return Step("Message received", "message", "idle", at, at)
        if kind == "thought":
            return Step("Thought", "thought", "idle", at, at, data.get("subagent", MAIN))
        if kind in _REPLY_TYPES and not data.get("after"):
            return Step(self._reply_label(event), "message", "idle", at, at)
        if kind == "turn.finished":
            step = Step(_ENDINGS[data["outcome"]], "stop", "idle", at, at)
            if data["outcome"] == "error":
                step.fail(data.get("error", ""))
            return step
        return None

    def _reply_label(self, event: Stored) -> str:
        # Events that 0.1.0 stored have no `silent`.
        is_silent = event.data.get("silent") or event.at == self._turn.record.silent_at
        if is_silent and not event.data.get("message"):  # with an id and no text, it is an attachment
            return "Chose silence"
        return _REPLIES.get(event.data.get("kind", ""), "Wrote its reply")

    def _waits(self) -> Iterator[Step]:
        waiting: dict[tuple[str, str], Step] = {}  # by owner and call
        for event in self._events:
            owner = self._owner_of(event)
            for (whose, key), wait in list(waiting.items()):
                if (whose == owner or key == event.data.get("call")) and _ends_wait(
                    event, wait, key, self._calls.get(key)
                ):
                    wait.end = event.at
                    yield waiting.pop((whose, key))
            if event.type == "waiting":
                wait = Step(_WAITS[event.data["on"]], "pause", "warn", event.at, None, owner)
                waiting[owner, event.data.get("call", "") if event.data["on"] == Reason.APPROVAL else ""] = wait
        for owner, call, on, since, heard in self._open_waits():
            if (earlier := waiting.pop((owner, call), None)) and earlier.start + timedelta(seconds=1) < since:
                yield earlier
            running_since = clocks.in_turn(self._turn, since, heard)
            yield Step(_WAITS[on], "pause", "warn", since, None, owner, running_since=running_since)
        for (_, key), wait in waiting.items():
            if (asked := self._calls.get(key)) and _was_running(asked, wait.start):
                wait.end = asked.ended_at  # a call that was killed has no event for its end
            yield wait

    def _open_waits(self) -> Iterator[tuple[str, str, str, datetime, datetime]]:
        """Who is waiting now, with which call, for what and since when, and a time by which we had heard of it."""
        actors: dict[str, Actor] = {MAIN: self._turn.record}
        actors |= {key: _facts_of(row) for key, row in self._subagents.items() if row.doing in _WAITS}
        for owner, actor in actors.items():
            if not self._is_at_work(owner):
                continue
            for approval in actor.approvals:
                yield owner, approval.call, Reason.APPROVAL, approval.asked_at, actor.heard
            if actor.waiting not in (Reason.NONE, Reason.APPROVAL) and actor.waiting_at:
                yield owner, "", actor.waiting, actor.waiting_at, actor.heard

    def _owner_of(self, event: Stored) -> str:
        if event.type != "waiting" and (call := self._calls.get(event.data.get("call", ""))):
            return call.subagent
        owner: str = event.data.get("parent" if event.type == "subagent.spawned" else "subagent", MAIN)
        return owner


def _ends_wait(event: Stored, wait: Step, key: str, call: ToolCall | None) -> bool:
    """Whether an event by the agent that is waiting ends its wait, as in `Actor.waiting`. `key` is its call's."""
    named = event.data.get("call")
    if event.type == "waiting" and event.data["on"] != Reason.APPROVAL:
        return True
    if key and named and event.type in ("waiting", "wait.ended"):
        return bool(named == key)
    if call and _was_running(call, wait.start):
        return named == key if named else event.type in _END_EVERY_WAIT
    if key:
        return event.type in (*_END_EVERY_WAIT, "tool.started", "subagent.spawned") or named == key
    if event.type == "turn.started":
        return wait.label != _WAITS[Reason.RETRY]
    if event.type in _REPLY_TYPES:
        return event.data.get("kind") != "tool"
    return event.type != "message.received"


def _facts_of(row: SubAgent) -> SubAgentFacts:
    return SubAgentFacts(**{field.name: getattr(row, field.name) for field in fields(SubAgentFacts)})


def _was_running(call: ToolCall, at: datetime) -> bool:
    return call.started_at is not None and call.started_at <= at <= (call.ended_at or at)


def _named_or_running(found: QuerySet[Any], keys: set[Any]) -> list[Any]:
    return [*found.filter(key__in=keys), *found.filter(state="running").order_by("pk")[:MOST_OPEN]]
