"""Lays steps out along one time axis, each under the sub-agent that took it."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from lifecycle.core.folding import MAIN
from lifecycle.core.text import count

_TICKS = (0.25, 0.5, 1, 2, 3, 5, 8, 10, 15, 20, 30, 45, 60, 90, 120, 180, 300, 480, 600, 900, 1200, 1800, 2700)
_SHORTEST_BAR = 0.6  # percent


@dataclass(slots=True)
class Step:
    """`start` and `end` are on the sender's clock."""

    label: str
    icon: str
    tone: str
    start: datetime
    end: datetime | None  # None until we learn of it; equal to `start` for an instant
    owner: str = MAIN  # the key of the sub-agent that took this step
    subagent: str = ""  # its own key, if the step is a sub-agent
    detail: str = ""
    running_since: datetime | None = None  # on our clock, while it is still going
    depth: int = 0
    x: float = 0
    width: float = 0

    def fail(self, detail: str) -> None:
        self.tone, self.icon, self.detail = "bad", "cross", detail or "It failed."


@dataclass(frozen=True, slots=True)
class Waterfall:
    steps: list[Step]
    ticks: list[tuple[int, timedelta]]  # percent, and the time since the origin


def draw(steps: Iterable[Step], origin: datetime, now: datetime) -> Waterfall:
    """Order the steps and place their bars. One that stopped with no reported end is drawn up to the last step."""
    steps = _nested(sorted(steps, key=lambda step: step.start))
    if not steps:
        return Waterfall([], [])
    start, end = min(step.start for step in steps), max(_known_end(step, now) or step.start for step in steps)
    span = _round_up(end - start)
    for step in steps:
        step.x = round((step.start - start) / span * 100, 2)
        if step.end != step.start:
            step.width = round(max(((_known_end(step, now) or end) - step.start) / span * 100, _SHORTEST_BAR), 2)
    offset = timedelta(seconds=round((start - origin).total_seconds()))
    return Waterfall(steps, [(percent, offset + span * percent / 100) for percent in range(0, 101, 25)])


def _known_end(step: Step, now: datetime) -> datetime | None:
    return step.start + (now - step.running_since) if step.running_since else step.end


def _round_up(span: timedelta) -> timedelta:
    """Lengthen the axis until its quarters are round, so that a running turn's bars do not shift at every update."""
    quarter = span.total_seconds() / 4
    return 4 * timedelta(seconds=next((tick for tick in _TICKS if tick >= quarter), math.ceil(quarter / 3600) * 3600))


def _nested(steps: list[Step]) -> list[Step]:
    """Put each sub-agent's steps right after it. Those of one that has no place under the main agent come last."""
    by_owner: dict[str, list[Step]] = defaultdict(list, {MAIN: []})
    for step in steps:
        by_owner[step.owner].append(step)
    ordered: list[Step] = []

    def place(owner: str, depth: int) -> None:
        for step in _with_thoughts_joined(by_owner.pop(owner, [])):
            step.depth = depth
            ordered.append(step)
            if step.subagent:
                place(step.subagent, depth + 1)

    while by_owner:
        place(next(iter(by_owner)), 0)
    return ordered


def _with_thoughts_joined(steps: list[Step]) -> list[Step]:
    joined: list[Step] = []
    thoughts = 0
    for step in steps:
        thoughts = thoughts + 1 if step.icon == "thought" else 0
        if thoughts > 1:
            joined[-1].label, joined[-1].end = count(thoughts, "thought"), step.start
        else:
            joined.append(step)
    return joined
