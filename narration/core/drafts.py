"""What a turn's draft should say."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import Enum, auto
from itertools import groupby

from lifecycle.core import wording
from lifecycle.core.facts import CALLS_SHOWN, SUBAGENTS_SHOWN, Actor, CallFacts, SubAgentFacts, TurnFacts
from lifecycle.core.folding import MAIN
from lifecycle.core.settings import Settings
from lifecycle.core.states import OPEN, TROUBLED, DeliveryState, Reason, SubAgentState, ToolCallState, TurnState
from lifecycle.core.text import duration, one_line
from narration.core.markup import escape

APPEARS_AFTER = timedelta(seconds=1.5)
SLOW_CALL = timedelta(seconds=30)
TOOL_LINES = 5
FAILED_LINES = 3
MINUTE = timedelta(minutes=1)

_AGE = "Working for over "
_CALL_ENDINGS: dict[str, str] = {ToolCallState.FAILED: " (failed)", ToolCallState.DENIED: " (denied)"}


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
    age: str = ""  # a change here is worth no edit, and only goes along with one

    @property
    def text(self) -> str:
        return "\n".join(filter(None, [self.gist, self.detail, self.age]))

    def is_met_by(self, shown: str) -> bool:
        """Whether the draft says all this already, apart from its age."""
        ageless, (start, _, last_line) = replace(self, age="").text, shown.rpartition("\n")
        return shown == ageless or (start == ageless and last_line.startswith(_AGE))


@dataclass(frozen=True, slots=True)
class TurnSnapshot:
    """All that decides what the chat shows for one turn."""

    facts: TurnFacts
    state: str
    reason: str
    settings: Settings
    narration: str = ""  # empty when the draft should fall back to tool lines
    earlier_requests: frozenset[str] = frozenset()  # ids of messages from before it was last asked afresh


def wanted(turn: TurnSnapshot, now: datetime) -> Wanted:
    facts, explanation = turn.facts, wording.explain(turn.state, turn.reason)
    if not turn.settings.progress:
        return Wanted(Presence.REMOVED)
    if turn.state == TurnState.TIMEOUT:
        step = held_up_by(turn) or [_last_step(facts)]
        return Wanted(Presence.SHOWN, _lines(f"⚠️ {explanation}", *step, *subagent_lines(facts)))
    if turn.state == TurnState.ERROR and (turn.reason == Reason.FAILED or facts.record.error_told):
        # A message of its own gives the error, and the draft stays as the record of the work.
        ending = "It may not have finished." if turn.reason == Reason.UNKNOWN else "Stopped before it finished."
        return Wanted(Presence.KEPT, _lines(ending, *subagent_lines(facts), *_steps(facts)))
    if turn.state in TROUBLED:
        return Wanted(Presence.KEPT, _lines(f"⚠️ {explanation}"))
    last_word = facts.last_word
    if turn.state not in OPEN or (last_word and last_word.state == DeliveryState.DELIVERED):
        return Wanted(Presence.REMOVED)
    if any(reply.is_held_up for reply in facts.replies):
        retrying = "The answer is ready, but the chat is not taking it yet. Still trying."
        return Wanted(Presence.KEPT, _lines(turn.settings.label, retrying))
    if facts.record.has_concluded or turn.reason in (Reason.FINISHING, Reason.DELIVERING):
        return Wanted(Presence.FROZEN)
    return _working(turn, explanation, now)


def tool_lines(facts: TurnFacts) -> list[str]:
    """The latest calls, oldest first, with repeats collapsed."""
    calls = calls_in_order(facts)[-CALLS_SHOWN:]
    lines: list[str] = []
    for (line, ending), repeats in groupby(calls, lambda call: (call.line, _CALL_ENDINGS.get(call.state, ""))):
        times = len(list(repeats))
        if times > 1:
            may_be_more = not lines and len(calls) == CALLS_SHOWN
            line += f" ×{times}+" if may_be_more else f" ×{times}"
        lines.append(line + ending)
    return lines


def listed_subagents(facts: TurnFacts, most: int = SUBAGENTS_SHOWN) -> list[SubAgentFacts]:
    """The first few that were spawned, with those that are still running before the rest."""
    spawned = [subagent for subagent in facts.subagents.values() if subagent.task is not None]
    return sorted(spawned, key=lambda subagent: (not subagent.is_running, subagent.spawned_at))[:most]


def subagent_lines(facts: TurnFacts) -> list[str]:
    listed = sorted(listed_subagents(facts), key=lambda subagent: subagent.spawned_at)
    if not listed:
        return []
    return [
        f"Sub-agents: {facts.record.subagents_ended} of {facts.record.subagents} done",
        *map(_subagent_line, listed),
    ]


def held_up_by(turn: TurnSnapshot) -> list[str]:
    """The loop or the approval that keeps a turn in `timeout` from getting on, if there is one."""
    if turn.reason == Reason.LOOPING:
        return [wording.cause(turn.facts, turn.state, turn.reason)]
    if turn.reason == Reason.OVERDUE and turn.facts.waiting == Reason.APPROVAL:
        return [wording.explain(TurnState.WAITING, Reason.APPROVAL), *approval_lines(turn.facts)]
    return []


def approval_lines(facts: TurnFacts) -> list[str]:
    """What the oldest wait for approval is about and when it lapses, as far as that is known."""
    actors: dict[str, Actor] = {MAIN: facts.record, **facts.subagents}
    waits = [(approval, owner) for owner, actor in actors.items() for approval in actor.approvals]
    if not waits:
        return []
    approval, owner = min(waits, key=lambda pair: pair[0].asked_at)
    calls = calls_in_order(facts)
    if approval.call:
        asked = [call for call in calls if call.key == approval.call]
    elif actors[owner].running_calls == 1:
        asked = [call for call in calls if call.is_running and call.subagent == owner]
    else:
        asked = []
    lines = [f"To approve: {call.line}" for call in asked]
    if until := approval.expires_at:
        is_soon = until - approval.asked_at < timedelta(hours=12)
        lines.append(f"The request expires at {until:%H:%M} UTC{'' if is_soon else f' on {until:%Y-%m-%d}'}.")
    return lines


def _subagent_line(subagent: SubAgentFacts) -> str:
    line = f"↳ {one_line(subagent.task or 'A sub-agent', 70)}"
    if subagent.state == SubAgentState.COMPLETED:
        return f"{line} (done)"
    if subagent.state == SubAgentState.FAILED:
        return f"{line} (failed)"
    return f"{line} (no word from it)" if subagent.quiet else line


def calls_in_order(facts: TurnFacts) -> list[CallFacts]:
    """The calls that have a line, oldest first."""
    shown = [(call.started_at, call) for call in facts.calls.values() if call.is_shown and call.started_at]
    return [call for _, call in sorted(shown, key=lambda pair: pair[0])]


def longest_running(facts: TurnFacts) -> CallFacts | None:
    return next((call for call in calls_in_order(facts) if call.is_running), None)


def _steps(facts: TurnFacts) -> list[str]:
    return [f"• {line}" for line in tool_lines(facts)[-TOOL_LINES:]]


def _failed_steps(facts: TurnFacts) -> list[str]:
    """The latest calls that failed or were denied, unless the same step has worked since."""
    endings = {}
    for call in calls_in_order(facts):
        if call.state in _CALL_ENDINGS:
            endings[call.line] = _CALL_ENDINGS[call.state]
        elif call.state == ToolCallState.OK:
            endings.pop(call.line, None)
    return [f"• {line}{ending}" for line, ending in endings.items()][-FAILED_LINES:]


def _last_step(facts: TurnFacts) -> str:
    """A call that hangs says more than a later one that finished."""
    if hanging := longest_running(facts):
        return f"Last step: {hanging.line}"
    lines = tool_lines(facts)
    return f"Last step: {lines[-1]}" if lines and not facts.record.subagents else ""


def _working(turn: TurnSnapshot, explanation: str, now: datetime) -> Wanted:
    facts = turn.facts
    slow, slow_changes_at = _slow_call(facts, now) if not explanation else ("", None)
    status = explanation or turn.narration
    failed = _failed_steps(facts) if turn.narration and not explanation else []  # the model is not told of these
    asked = approval_lines(facts) if turn.reason == Reason.APPROVAL else []
    gist = _lines(turn.settings.label, status, *asked, *failed, *subagent_lines(facts))
    detail = _lines(slow) if status else _lines(*_steps(facts), slow)
    if not (gist or detail):
        detail = "Working…"
    if not (facts.record.work or explanation):
        return Wanted(Presence.KEPT, gist, detail)
    if now < (appears_at := facts.record.first_heard + APPEARS_AFTER):
        return Wanted(Presence.KEPT, gist, detail, appears_at)
    return Wanted(Presence.SHOWN, gist, detail, slow_changes_at, "" if explanation else _age(facts, now))


def _age(facts: TurnFacts, now: datetime) -> str:
    """In words that stay true for as long as no edit replaces them."""
    whole_minutes = (now - facts.record.first_heard) // MINUTE
    return f"{_AGE}{duration(whole_minutes * MINUTE)}" if whole_minutes > 0 else ""


def _slow_call(facts: TurnFacts, now: datetime) -> tuple[str, datetime | None]:
    """A line for the call that has run longest, and when it next changes."""
    call = longest_running(facts)
    if call is None or call.start_heard is None:
        return "", None
    if now - call.start_heard < SLOW_CALL:
        return "", call.start_heard + SLOW_CALL
    whole_minutes = (now - call.start_heard) // MINUTE * MINUTE
    line = f"Still running after {duration(whole_minutes or SLOW_CALL)}: {call.line}"
    return line, call.start_heard + whole_minutes + MINUTE


def _lines(*lines: str) -> str:
    return "\n".join(map(escape, filter(None, lines)))
