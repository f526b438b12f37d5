"""Judges a turn that was touched, and tells whoever should know if its state changed."""

from datetime import datetime

from lifecycle.core import verdict, wording
from lifecycle.core.facts import excuse_silence
from lifecycle.core.states import OPEN, WORKING, ActivityKind, DeliveryKind, DeliveryState, TurnState
from lifecycle.core.text import clip, duration
from lifecycle.ledger import deliveries, subagents
from lifecycle.ledger.book import Book
from lifecycle.models import Pulse, Turn

_TIMEOUT_NOTICE = "timeout"
_ALERTS: dict[str, ActivityKind] = {
    TurnState.TIMEOUT: ActivityKind.TURN_TIMEOUT,
    TurnState.ERROR: ActivityKind.TURN_ERROR,
    TurnState.UNDELIVERED: ActivityKind.TURN_UNDELIVERED,
}


def review(book: Book, turn: Turn) -> None:
    judged = verdict.judge(turn.facts, book.settings(turn), book.now)
    if judged.reason == "stalled" and turn.state in WORKING and Pulse.has_lapsed(book.now):
        excuse_silence(turn.facts, book.now)
        judged = verdict.judge(turn.facts, book.settings(turn), book.now)
    deadlines = [judged.due]
    if turn.facts.children:
        running = len(turn.facts.running)
        deadlines.append(subagents.watch(book, turn, judged))
        if len(turn.facts.running) < running and judged.state in OPEN:
            judged = verdict.judge(turn.facts, book.settings(turn), book.now)
    previous = turn.state
    if (judged.state, judged.reason) != (turn.state, turn.reason):
        turn.state, turn.reason = judged.state, judged.reason
        book.moved(turn)
    if turn.facts.first_at < turn.opened_at:
        turn.opened_at = turn.facts.first_at
        book.moved(turn)
    if turn.state != previous:
        turn.closed_at = None if turn.is_open else _closing_time(book, turn)
        _announce(book, turn, previous)
    if turn.state == TurnState.ERROR:
        deadlines.append(_tell_of_error(book, turn))
    turn.due_at = min(filter(None, deadlines), default=None)


def _closing_time(book: Book, turn: Turn) -> datetime:
    """On the same clock as `opened_at`, so that a backlog resent late does not make the turn look slow."""
    facts = turn.facts
    return max(turn.opened_at, min(book.now, facts.last_at + (book.now - verdict.last_heard(facts))))


def _announce(book: Book, turn: Turn, previous: str) -> None:
    if previous == TurnState.TIMEOUT:
        deliveries.withdraw(turn, _TIMEOUT_NOTICE)
    if previous == TurnState.TIMEOUT and turn.state in WORKING | {TurnState.RESPONDED}:
        book.note(ActivityKind.TURN_RECOVERED, "The agent is responding again", turn.request, turn=turn)
    if turn.state == TurnState.RESPONDED and turn.closed_at:
        took = duration(turn.closed_at - turn.opened_at)
        book.note(ActivityKind.TURN_RESPONDED, f"Answered in {took}", turn.request, turn=turn)
    elif kind := _ALERTS.get(turn.state):
        cause = wording.cause(turn.facts, turn.state, turn.reason)
        book.note(kind, turn.explanation.removesuffix(" Please ask again."), cause or turn.request, turn=turn)
    if turn.state == TurnState.TIMEOUT and book.settings(turn).notify_timeout:
        deliveries.notify(book, turn, f"⚠️ {turn.explanation}", key=_TIMEOUT_NOTICE)


def _tell_of_error(book: Book, turn: Turn) -> datetime | None:
    """The asker gets one message: the agent's own if it comes in time, or else ours. Returns how long we wait."""
    facts = turn.facts
    if facts.error_told or facts.asked_at is None or turn.reason == "abandoned":
        return None
    own = [a.state for a in facts.answers.values() if a.kind == DeliveryKind.ERROR and a.at >= facts.reopened_at]
    if any(state not in (DeliveryState.FAILED, DeliveryState.WITHHELD) for state in own):
        return None
    if book.now < (last_chance := facts.finish_heard + verdict.REPLY_GRACE):
        return last_chance
    facts.error_told = True
    cause = clip(wording.cause(facts, turn.state, turn.reason), 500)
    deliveries.notify(book, turn, f"⚠️ {turn.explanation}\n{cause}".strip())
    return None
