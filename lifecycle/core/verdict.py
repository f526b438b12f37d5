"""Reads a turn's state off its facts, and says when time alone would next change it."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from lifecycle.core.facts import Answer, Facts
from lifecycle.core.settings import Settings
from lifecycle.core.states import OPEN, DeliveryKind, DeliveryState, TurnState

REPLY_GRACE = timedelta(seconds=2)
ABANDON_AFTER = timedelta(days=1)
APPROVAL_ABANDON_AFTER = timedelta(days=14)


@dataclass(frozen=True, slots=True)
class Verdict:
    state: TurnState
    reason: str = ""
    due: datetime | None = None


def judge(facts: Facts, settings: Settings, now: datetime) -> Verdict:
    ending = facts.ending
    answers = _answers_that_count(facts) if facts.answers else []
    outcome = ending.outcome if ending else ""
    if outcome == "error":
        return Verdict(TurnState.ERROR, "failed")
    if ending and outcome == "cancelled" and not any(_outlives(answer, ending.at) for answer in answers):
        return Verdict(TurnState.CANCELLED)
    if outcome in ("ok", "cancelled") and not facts.running:
        return _by_answers(answers) or _without_answer(facts, now)
    # An agent that has answered and then falls silent only forgot to say that it finished.
    answered = (_by_answers(answers) or Verdict(TurnState.SILENT)) if facts.has_concluded and not outcome else None
    if facts.interrupted:
        return answered or _interrupted(facts, now)
    stall = stall_deadline(facts, settings)
    if answered and stall and now >= stall:
        return answered
    return _in_progress(facts, settings, stall, now)


def stall_deadline(facts: Facts, settings: Settings) -> datetime | None:
    """When the agent and all of its sub-agents will have been silent for too long."""
    if facts.waiting == "approval":
        return None
    return max(_silence_deadline(facts, settings, speaker) for speaker in ("", *facts.running))


def quiet_deadlines(facts: Facts, settings: Settings, verdict: Verdict) -> dict[str, datetime]:
    """When each sub-agent will have gone quiet on its own. If the whole turn is about to stall, that says enough."""
    whole = stall_deadline(facts, settings)
    if whole is None or verdict.reason in ("stalled", "source_down"):
        return {}
    margin = timedelta(seconds=settings.stall_seconds / 2) if verdict.state in OPEN else timedelta(0)
    deadlines = {key: _silence_deadline(facts, settings, key) for key, c in facts.running.items() if not c.quiet}
    return {key: due for key, due in deadlines.items() if due + margin <= whole}


def last_heard(facts: Facts) -> datetime:
    return max([facts.heard, *(child.heard for child in facts.children.values())])


def _silence_deadline(facts: Facts, settings: Settings, speaker: str) -> datetime:
    heard = facts.children[speaker].heard if speaker else facts.heard
    seconds = settings.tool_stall_seconds if facts.open_calls(speaker) else settings.stall_seconds
    return heard + timedelta(seconds=seconds)


def _answers_that_count(facts: Facts) -> list[Answer]:
    """Those since the turn last reopened. If that brought none, the earlier ones stand, but not an earlier error."""
    answers, since = sorted(facts.answers.values(), key=lambda answer: answer.at), facts.reopened_at
    current = [answer for answer in answers if answer.at >= since or answer.state == DeliveryState.PENDING]
    return current or [answer for answer in answers if answer.kind != DeliveryKind.ERROR]


def _outlives(answer: Answer, stopped_at: datetime) -> bool:
    return answer.kind == DeliveryKind.FINAL or (answer.kind == DeliveryKind.TOOL and answer.at > stopped_at)


def _by_answers(answers: list[Answer]) -> Verdict | None:
    """Every posted final must have arrived. Without one, the last message-tool send stands for the answer."""
    if not answers:
        return None
    if any(answer.state == DeliveryState.PENDING for answer in answers):
        return Verdict(TurnState.PROCESSING, "delivering")
    finals = [answer for answer in answers if answer.kind == DeliveryKind.FINAL]
    posted = [answer for answer in finals if answer.state != DeliveryState.WITHHELD]
    tool_sends = [answer for answer in answers if answer.kind == DeliveryKind.TOOL]
    deciding = posted or tool_sends[-1:] or finals
    if not finals and answers[-1].kind == DeliveryKind.ERROR:
        return Verdict(TurnState.ERROR, "failed")
    missing = [answer.state for answer in deciding if answer.state != DeliveryState.DELIVERED]
    return Verdict(TurnState.UNDELIVERED, missing[-1]) if missing else Verdict(TurnState.RESPONDED)


def _without_answer(facts: Facts, now: datetime) -> Verdict:
    last_chance = facts.finish_heard + REPLY_GRACE
    if facts.silent_at > facts.reopened_at or now >= last_chance:
        return Verdict(TurnState.SILENT)
    return Verdict(TurnState.PROCESSING, "finishing", last_chance)


def _interrupted(facts: Facts, now: datetime) -> Verdict:
    give_up = facts.resume_by or last_heard(facts) + ABANDON_AFTER
    if now >= give_up:
        return Verdict(TurnState.ERROR, "interrupted")
    return Verdict(TurnState.TIMEOUT, "source_down", give_up)


def _in_progress(facts: Facts, settings: Settings, stall: datetime | None, now: datetime) -> Verdict:
    give_up = last_heard(facts) + (ABANDON_AFTER if stall else APPROVAL_ABANDON_AFTER)
    overdue = (facts.clock_heard or facts.first_heard) + timedelta(seconds=settings.timeout_seconds)
    if now >= give_up:
        return Verdict(TurnState.ERROR, "abandoned")
    if (facts.approval_heard or now) >= overdue:
        return Verdict(TurnState.TIMEOUT, "overdue", give_up)
    if stall and now >= stall:
        return Verdict(TurnState.TIMEOUT, "stalled", min(overdue, give_up))
    due = min(stall, overdue, give_up) if stall else give_up
    if facts.waiting:
        return Verdict(TurnState.WAITING, facts.waiting, due)
    begun = facts.started_at >= facts.first_at or facts.work or facts.answers or facts.finish
    return Verdict(TurnState.PROCESSING if begun else TurnState.RECEIVED, "", due)
