"""Judges each turn that a transaction touched, and tells whoever should know if its state changed."""

from datetime import datetime

from lifecycle.core import folding, verdict, wording
from lifecycle.core.moments import earliest
from lifecycle.core.states import (
    OPEN,
    TURN_FAULTS,
    WORKING,
    ActivityKind,
    ChatFinding,
    DeliveryKind,
    DeliveryState,
    Reason,
    TurnState,
)
from lifecycle.core.text import clip, duration
from lifecycle.core.verdict import Verdict
from lifecycle.ledger import chat_checks, notices, subagents, turn_incidents
from lifecycle.ledger.ledger import Ledger
from lifecycle.models import ServiceHeartbeat, Turn


def review_all(ledger: Ledger) -> None:
    ledger.save_deliveries()
    ledger.save_facts()
    ledger.facts.load_for_verdict(ledger.turns)
    ledger.levels.fetch((turn.platform, turn.channel) for turn in ledger.turns)
    for turn in ledger.turns:
        _review(ledger, turn)


def _review(ledger: Ledger, turn: Turn) -> None:
    record, judged = turn.record, _judge(ledger, turn)
    subagents_due = None
    if running := record.subagents_running:
        subagents_due = subagents.watch(ledger, turn, judged)
        if record.subagents_running < running and judged.state in OPEN:
            judged = _judge(ledger, turn)
    judged = chat_checks.confirm(ledger, turn, judged)
    previous, was_incomplete = turn.state, turn.reason == Reason.INCOMPLETE
    turn.state, turn.reason, turn.opened_at = judged.state, judged.reason, min(turn.opened_at, record.first_at)
    if turn.state != previous or was_incomplete:
        turn.closed_at = None if turn.is_open else _closing_time(ledger, turn)
        _announce(ledger, turn, previous, judged)
    error_due = _tell_of_error(ledger, turn) if turn.state == TurnState.ERROR else None
    turn.due_at = earliest(judged.due, subagents_due, error_due, turn_incidents.review(ledger, turn, judged))


def _judge(ledger: Ledger, turn: Turn) -> Verdict:
    facts, settings = ledger.facts.of(turn), ledger.settings(turn)
    folding.time_approval(facts, ledger.now)
    judged = verdict.judge(facts, settings, ledger.now)
    if judged.reason == Reason.STALLED and turn.state in WORKING and ServiceHeartbeat.has_lapsed(ledger.now):
        folding.excuse_silence(turn.record, ledger.now)
        return verdict.judge(facts, settings, ledger.now)
    return judged


def _closing_time(ledger: Ledger, turn: Turn) -> datetime:
    """On the same clock as `opened_at`, so that a backlog resent late does not make the turn look slow."""
    record = turn.record
    if turn.reason == Reason.INCOMPLETE:
        return max(turn.opened_at, min(ledger.now, record.last_at))
    return max(turn.opened_at, min(ledger.now, record.last_at + (ledger.now - record.last_heard)))


def _arrival(ledger: Ledger, turn: Turn) -> datetime:
    """When the answer reached the chat. What others sent is timed by their clock, and what we sent by ours."""
    reply = verdict.answer(ledger.facts.of(turn))
    if reply.reported == "delivered" and reply.reported_at:
        arrival = turn.opened_at + (reply.reported_at - turn.record.first_at)
    elif turn.platform and reply.settled_at:
        arrival = reply.settled_at
    else:
        arrival = turn.opened_at + (reply.said_at - turn.record.first_at)
    return max(turn.opened_at, min(arrival, ledger.now))


def _last_asked(turn: Turn) -> datetime:
    """When the turn opened or, if a request has reopened it, when that was asked. On the same clock as `opened_at`."""
    record = turn.record
    if record.asked_again_at and record.was_asked_afresh:
        return turn.opened_at + (record.asked_again_at - record.first_at)
    return turn.opened_at


def _announce(ledger: Ledger, turn: Turn, previous: str, judged: Verdict) -> None:
    if previous == TurnState.TIMEOUT:
        notices.withdraw(ledger, turn, "timeout")
    if previous == TurnState.TIMEOUT and turn.state in WORKING | {TurnState.RESPONDED}:
        ledger.add_activity(ActivityKind.TURN_RECOVERED, "The agent is responding again", turn.request, turn=turn)
    if turn.state == TurnState.RESPONDED:
        arrival = _arrival(ledger, turn)
        turn.answered_at = turn.answered_at or arrival  # a turn that is reopened keeps its first
        took = duration(arrival - _last_asked(turn))
        ledger.add_activity(ActivityKind.TURN_RESPONDED, f"Answered in {took}", turn.request, turn=turn)
    elif kind := TURN_FAULTS.get(turn.state):
        ledger.facts.load_for_display([turn])
        cause = wording.cause(ledger.facts.of(turn), turn.state, turn.reason)
        lost = ledger.find_deliveries(id=judged.reply.id)[0] if judged.reply else None
        headline = wording.headline(turn.state, turn.reason)
        ledger.add_activity(ActivityKind(kind), headline, cause or turn.request, turn=turn, delivery=lost)
    if turn.state == TurnState.TIMEOUT:
        notices.notify(ledger, turn, f"⚠️ {turn.explanation}", key="timeout")


def _tell_of_error(ledger: Ledger, turn: Turn) -> datetime | None:
    """Give the asker one message: the agent's own if it comes in time, or else ours. Return how long we wait."""
    facts, record = ledger.facts.of(turn), turn.record
    if record.error_told or not turn.is_asked or turn.reason == Reason.ABANDONED:
        return None
    if record.chat_finding == ChatFinding.MESSAGE or (turn.reason == Reason.UNKNOWN and not record.interrupted):
        return None  # the answer may be right there, or a day has passed
    own = [reply.state for reply in facts.replies_since_reopening if reply.kind == DeliveryKind.ERROR]
    if any(state not in (DeliveryState.FAILED, DeliveryState.WITHHELD) for state in own):
        return None
    if record.finish_heard and ledger.now < record.finish_heard + verdict.REPLY_GRACE:
        return record.finish_heard + verdict.REPLY_GRACE
    record.error_told = True
    cause = clip(wording.cause(facts, turn.state, turn.reason), 500)
    notices.notify(ledger, turn, f"⚠️ {turn.explanation}\n{cause}".strip())
    return None
