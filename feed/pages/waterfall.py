"""Lays a run of a turn's events out as steps along one time axis."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from lifecycle.core.text import count

Stored = tuple[str, datetime, Mapping[str, Any]]  # an event's type, time and data

_STARTS = ("tool.started", "subagent.spawned")
_FINISHES = ("tool.finished", "subagent.finished")
_WAITS = {
    "approval": "Waiting for approval",
    "retry": "Retrying the model",
    "queue": "Queued",
    "compaction": "Summarising the conversation",
}
_ENDINGS = {"ok": "Finished", "error": "Failed", "cancelled": "Stopped", "yielded": "Paused for sub-agents"}
_REPLIES = {"tool": "Sent a message", "error": "Reported an error"}
_TICKS = (0.25, 0.5, 1, 2, 3, 5, 8, 10, 15, 20, 30, 45, 60, 90, 120, 180, 300, 480, 600, 900, 1200, 1800, 2700)
_SHORTEST_BAR = 0.6  # percent


@dataclass(slots=True)
class Step:
    label: str
    icon: str
    tone: str
    start: datetime
    end: datetime | None  # None until we learn of it; equal to `start` for an instant
    nested: bool = False
    failed: bool = False
    detail: str = ""
    repeats: int = 1
    x: float = 0
    width: float = 0

    def finish(self, at: datetime, *, ok: bool = True, detail: str = "") -> None:
        self.end = max(at, self.start)
        if not ok:
            self.tone, self.icon, self.failed, self.detail = "bad", "cross", True, detail


@dataclass(frozen=True, slots=True)
class Waterfall:
    steps: list[Step]
    ticks: list[tuple[int, timedelta]]  # percent, and the time since the turn opened


def draw(events: Iterable[Stored], opened_at: datetime, running_until: datetime | None) -> Waterfall:
    """`events` are in order of time. A step with no end among them lasts as long as they do."""
    steps = _steps(events)
    if not steps:
        return Waterfall([], [])
    start = min(step.start for step in steps)
    end = max(running_until or start, *(step.end or step.start for step in steps))
    span = _round_up(end - start)
    for step in steps:
        step.x = round((step.start - start) / span * 100, 2)
        if step.end != step.start:
            step.width = round(max(((step.end or end) - step.start) / span * 100, _SHORTEST_BAR), 2)
    return Waterfall(steps, [(percent, start - opened_at + span * percent / 100) for percent in range(0, 101, 25)])


def _round_up(span: timedelta) -> timedelta:
    """So that each quarter of the axis is round, and a running turn's bars do not shift at every update."""
    quarter = span.total_seconds() / 4
    return 4 * timedelta(seconds=next((tick for tick in _TICKS if tick >= quarter), math.ceil(quarter / 3600) * 3600))


def _steps(events: Iterable[Stored]) -> list[Step]:
    events = list(events)
    # Looked up rather than met in turn, since an undated finish can be stored before its start.
    finishes = {_pair(kind, data): (at, data) for kind, at, data in events if kind in _FINISHES}
    started = {_pair(kind, data) for kind, _, data in events if kind in _STARTS}
    steps: list[Step] = []
    wait: Step | None = None
    for kind, at, data in events:
        if wait and kind != "message.received":
            wait.finish(at)
            wait = None
        step = _step(kind, at, data)
        if kind in _STARTS and step and (finish := finishes.get(_pair(kind, data))):
            _finish(step, *finish)
        elif kind in _FINISHES and not data["ok"] and _pair(kind, data) not in started:
            step = Step("A step that began earlier", "tool", "busy", at, at)
            _finish(step, at, data)
        if step is None:
            continue
        if kind == "thought" and steps and (steps[-1].icon, steps[-1].nested) == (step.icon, step.nested):
            last = steps[-1]
            last.repeats += 1
            last.label, last.end = count(last.repeats, "thought"), at
        else:
            steps.append(step)
            wait = step if kind == "waiting" else wait
    return steps


def _pair(kind: str, data: Mapping[str, Any]) -> tuple[str, str]:
    return ("call", data["call"]) if kind.startswith("tool.") else ("subagent", data["subagent"])


def _finish(step: Step, at: datetime, data: Mapping[str, Any]) -> None:
    step.finish(at, ok=data["ok"], detail=data.get("error") or data.get("summary", ""))


def _step(kind: str, at: datetime, data: Mapping[str, Any]) -> Step | None:
    nested = bool(data.get("subagent"))
    match kind:
        case "message.received":
            return Step("Message received", "message", "idle", at, at)
        case "thought":
            return Step("Thought", "thought", "idle", at, at, nested)
        case "tool.started":
            return Step(data.get("line") or data["name"], "tool", "busy", at, None, nested)
        case "subagent.spawned":
            return Step(f"Sub-agent: {data.get('task', '')}", "branch", "good", at, None, bool(data.get("parent")))
        case "waiting":
            return Step(_WAITS[data["on"]], "pause", "warn", at, None)
        case "reply" | "reply.reported" if not data.get("after"):
            return Step(_REPLIES.get(data.get("kind", ""), "Replied"), "message", "idle", at, at)
        case "turn.finished":
            step = Step(_ENDINGS[data["outcome"]], "stop", "idle", at, at)
            step.finish(at, ok=data["outcome"] != "error", detail=data.get("error", ""))
            return step
    return None
