"""The answer to "how is it going?", in plain text."""

from collections.abc import Sequence
from datetime import datetime

from lifecycle.core import wording
from lifecycle.core.states import Reason, TurnState
from lifecycle.core.text import count, duration, one_line
from narration.core import drafts
from narration.core.drafts import TurnSnapshot

NOTHING = "Nothing is running in this chat."


def report(turns: Sequence[tuple[str, TurnSnapshot]], others: int, now: datetime) -> str:
    """Describe each of `turns`, given with its request, and say how many `others` are open."""
    parts = ["\n".join(filter(None, _lines(request, turn, now))) for request, turn in turns]
    if others:
        parts.append(f"And {count(others, 'more request')}.")
    return "\n\n".join(parts) or NOTHING


def _lines(request: str, turn: TurnSnapshot, now: datetime) -> list[str]:
    facts, record = turn.facts, turn.facts.record
    heading = f"“{one_line(request, 80)}”" if request.strip() else "A request"
    counts = [f"asked {duration(now - record.first_heard)} ago"]
    if record.tool_calls:
        counts.append(f"{count(record.tool_calls, 'tool call')} so far")
    lines = [f"{heading}: {', '.join(counts)}."]
    explanation = wording.explain(turn.state, turn.reason)
    if turn.state == TurnState.RECEIVED:
        explanation = "The agent has not started on it yet."
    if not turn.settings.progress:  # this chat is not shown the steps
        return [*lines, explanation or "Working."]
    if turn.reason == Reason.APPROVAL:
        step = drafts.approval_lines(facts)
    else:
        step = drafts.held_up_by(turn) or [_step(turn, now)]
    return [*lines, explanation or turn.narration, *step, *drafts.subagent_lines(facts)]


def _step(turn: TurnSnapshot, now: datetime) -> str:
    running = drafts.longest_running(turn.facts)
    if running and running.start_heard:
        return f"Running for {duration(now - running.start_heard)}: {running.line}"
    lines = drafts.tool_lines(turn.facts)
    return f"Last step: {lines[-1]}" if lines else ""
