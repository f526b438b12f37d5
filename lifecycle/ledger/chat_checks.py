"""Holds back the verdict that a turn was never answered until its chat has been looked at.

An agent that sends its own answers can answer while we cannot hear it. The chat cannot show that a message was the
answer, so a look never makes a turn `responded`. It decides only between "it did not answer" and "we cannot tell".
"""

from lifecycle.core.states import ChatFinding, Reason, TurnState
from lifecycle.core.verdict import Verdict
from lifecycle.ledger.ledger import Ledger
from lifecycle.models import ChatCheck, Delivery, Turn

_NEVER_ANSWERED = (Reason.INTERRUPTED, Reason.ABANDONED)


def confirm(ledger: Ledger, turn: Turn, judged: Verdict) -> Verdict:
    """Return the verdict as far as the chat bears it out. Until that is known, the turn stays as it is."""
    record = turn.record
    if judged.reason not in _NEVER_ANSWERED or not turn.platform:
        record.chat_finding = None
        return judged
    if record.chat_finding is None and turn.is_open:
        record.chat_finding = ChatFinding.PENDING
        ChatCheck.objects.update_or_create(
            turn=turn, defaults={"since": ledger.now, "due_at": ledger.now, "holder": ""}
        )
        ledger.change.chat_checks = True
    if record.chat_finding == ChatFinding.PENDING:
        return Verdict(TurnState(turn.state), Reason(turn.reason))
    if record.chat_finding in (ChatFinding.MESSAGE, ChatFinding.UNREADABLE):
        return Verdict(TurnState.ERROR, Reason.UNKNOWN)
    return judged


def record(ledger: Ledger, turn: Turn, finding: ChatFinding) -> None:
    """Note what the chat showed, unless the agent has been heard from meanwhile."""
    if turn.record.chat_finding != ChatFinding.PENDING:
        return
    if finding == ChatFinding.UNREADABLE and not _sends_its_own_replies(ledger):
        finding = ChatFinding.NOTHING  # its answer would have had to pass through us
    turn.record.chat_finding = finding


def _sends_its_own_replies(ledger: Ledger) -> bool:
    return Delivery.objects.filter(source=ledger.source_id).exclude(reported="").exists()
