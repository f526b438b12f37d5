"""What a turn's draft should say."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto
from itertools import groupby

from lifecycle.core import wording
from lifecycle.core.facts import Call, Child, Facts
from lifecycle.core.settings import Settings
from lifecycle.core.states import OPEN, TROUBLED, DeliveryState, TurnState
from lifecycle.core.text import duration, one_line
from narration.core.markup import escape

APPEARS_AFTER = timedelta(seconds=1.5)
SLOW_CALL = timedelta(seconds=30)
TOOL_LINES = 5
SUBAGENT_LINES = 5


class Presence(Enum):
    SHOWN = auto()  # post it if it is missing
    KEPT = auto()  # keep it up to date, but it is too late to post one
    FROZEN = auto()  # the answer is on its way, and an edit would only compete with it
    REMOVED = auto()


@dataclass(frozen=True, slots=True)
class Wanted:
    presence: Presence
    gist: str = ""  # a change here is shown at once
    detail: str = ""  # a change here can wait
    changes_at: datetime | None = None

    @property
    def text(self) -> str:
        return "\n".join(filter(None, [self.gist, self.detail]))


@dataclass(frozen=True, slots=True)
class Scene:
    """All that decides what the chat shows for one turn."""

    facts: Facts
    state: str
    reason: str
    settings: Settings
    narration: str = ""  # empty when the draft should fall back to tool lines


def wanted(scene: Scene, now: datetime) -> Wanted:
    facts, explanation = scene.facts, wording.explain(scene.state, scene.reason)
    if not scene.settings.progress:
        return Wanted(Presence.REMOVED)
    if scene.state == TurnState.TIMEOUT:
        last_step = [f"Last step: {line}" for line in tool_lines(facts)[-1:] if not facts.children]
        return Wanted(Presence.SHOWN, _lines(f"⚠️ {explanation}", *last_step, *subagent_lines(facts, quiet=True)))
    if scene.state in TROUBLED:
        return Wanted(Presence.KEPT, _lines(f"⚠️ {explanation}"))
    last_word = facts.last_word
    if scene.state not in OPEN or (last_word and last_word.state == DeliveryState.DELIVERED):
        return Wanted(Presence.REMOVED)
    if any(answer.state == DeliveryState.PENDING and answer.reason for answer in facts.answers.values()):
        retrying = "The answer is ready, but the chat is not taking it yet. Still trying."
        return Wanted(Presence.KEPT, _lines(scene.settings.label, retrying))
    if facts.has_concluded or scene.reason in ("finishing", "delivering"):
        return Wanted(Presence.FROZEN)
    return _working(scene, explanation, now)


def tool_lines(facts: Facts) -> list[str]:
    """The latest calls, oldest first, with repeats collapsed."""
    calls = sorted((call for call in facts.calls.values() if call.line), key=lambda call: call.at)
    lines = []
    for (line, failed), repeats in groupby(calls, lambda call: (call.line, call.ok is False)):
        times = sum(call.times for call in repeats)
        lines.append(f"{line}{f' ×{times}' * (times > 1)}{' (failed)' * failed}")
    return lines


def subagent_lines(facts: Facts, *, quiet: bool = False) -> list[str]:
    children = [child for child in facts.children.values() if child.task is not None]
    if not children:
        return []
    shown = sorted(children, key=lambda child: (child.ok is not None, child.at))[:SUBAGENT_LINES]
    done = sum(child.ok is not None for child in children)
    lines = [_subagent_line(child, quiet=quiet) for child in sorted(shown, key=lambda child: child.at)]
    return [f"Sub-agents: {done} of {len(children)} done", *lines]


def _subagent_line(child: Child, *, quiet: bool) -> str:
    state = {True: " (done)", False: " (failed)", None: " (no word from it)" * (quiet or child.quiet)}[child.ok]
    return f"↳ {one_line(child.task or 'A sub-agent', 70)}{state}"


def _working(scene: Scene, explanation: str, now: datetime) -> Wanted:
    facts = scene.facts
    slow, slow_changes_at = _slow_call(facts, now) if not explanation else ("", None)
    status = explanation or scene.narration
    steps = [] if status else [f"• {line}" for line in tool_lines(facts)[-TOOL_LINES:]]
    gist = _lines(scene.settings.label, status, *subagent_lines(facts))
    detail = _lines(*steps, slow) or ("" if gist else "Working…")
    if not (facts.work or explanation):
        return Wanted(Presence.KEPT, gist, detail)
    if now < (appears_at := facts.first_heard + APPEARS_AFTER):
        return Wanted(Presence.KEPT, gist, detail, appears_at)
    return Wanted(Presence.SHOWN, gist, detail, slow_changes_at)


def _slow_call(facts: Facts, now: datetime) -> tuple[str, datetime | None]:
    """A line for the call that has run longest, and when it next changes."""
    running: list[Call] = [c for speaker in ("", *facts.running) for c in facts.open_calls(speaker) if c.line]
    if not (call := min(running, key=lambda call: call.heard, default=None)):
        return "", None
    if now - call.heard < SLOW_CALL:
        return "", call.heard + SLOW_CALL
    minutes = timedelta(minutes=(now - call.heard) // timedelta(minutes=1))
    return f"Still running after {duration(minutes or SLOW_CALL)}: {call.line}", call.heard + minutes + timedelta(
        minutes=1
    )


def _lines(*lines: str) -> str:
    return "\n".join(map(escape, filter(None, lines)))
