"""Gives each wait for approval an incident of its own, once it has lasted for `approval_seconds`."""

from datetime import datetime, timedelta

from django.db.models import Min, QuerySet

from lifecycle.core.approvals import Approval
from lifecycle.core.facts import Actor
from lifecycle.core.folding import MAIN
from lifecycle.core.moments import is_after
from lifecycle.core.states import IncidentKind, Reason, Resolution, TurnState
from lifecycle.ledger import incidents
from lifecycle.ledger.ledger import Ledger
from lifecycle.models import ApprovalWait, Turn

KIND = IncidentKind.TURN_APPROVAL
TOGETHER = timedelta(seconds=3)


def review(ledger: Ledger, turn: Turn) -> datetime | None:
    """Open and resolve the incidents of the turn's waits. Return when the next wait will become one.

    `KIND` is among the turn's `troubles` while it has stored waits, so any other turn costs no query.
    """
    record = turn.record
    if record.approval_heard is None or not turn.is_open:
        if record.troubles.pop(KIND, None) is not None:
            _waits(turn).delete()
            resolution = Resolution.SUPERSEDED if turn.state == TurnState.ERROR else Resolution.RECOVERED
            incidents.resolve(ledger, resolution, kind=KIND, turn=turn)
        return None
    _store_waits(ledger, turn, record.approval_heard)
    if record.interrupted:
        _suspend(ledger, turn)
        return None
    patience, early = timedelta(seconds=ledger.settings(turn).approval_seconds), _waits(turn).filter(has_incident=False)
    for wait in early.filter(heard_at__lte=ledger.now - patience):
        headline, cause = "The agent is waiting for a person's approval.", _cause(wait)
        incidents.open_incident(ledger, KIND, wait.subject, headline, cause=cause, since=wait.heard_at, turn=turn)
        wait.has_incident = True
        wait.save()
    oldest: datetime | None = early.aggregate(at=Min("heard_at"))["at"]
    return oldest + patience if oldest else None


def _cause(wait: ApprovalWait) -> str:
    """Each wait needs a decision, and so an alert, of its own. Only those of a turn that began together share one."""
    close = (wait.heard_at - TOGETHER, wait.heard_at + TOGETHER)
    other = incidents.unresolved(kind=KIND, turn=wait.turn_id, acknowledged_at=None, opened_at__range=close).first()
    return other.cause if other else f"approval {wait.turn_id} {wait.heard_at}"


def _store_waits(ledger: Ledger, turn: Turn, waiting_since: datetime) -> None:
    """Add the waits that have begun, and remove those that have ended. Only the actors at hand can have changed."""
    facts, troubles = ledger.facts.of(turn), turn.record.troubles
    actors: dict[str, Actor] = {**facts.subagents, MAIN: turn.record}
    unstored = {key: actor.approvals for key, actor in actors.items()}
    for wait in _waits(turn).filter(subagent__in=actors):
        candidates = [approval for approval in unstored[wait.subagent] if _continues(approval, wait)]
        same = min(candidates, key=lambda approval: approval.call != wait.call, default=None)
        if same and wait.heard_at >= waiting_since:
            unstored[wait.subagent].remove(same)
        else:
            incidents.resolve(ledger, kind=KIND, subject=wait.subject)
            wait.delete()
    # An upgrade leaves a turn's only wait unstored, and marks it with the reason if it has opened its incident.
    has_incident = troubles.get(KIND) == Reason.APPROVAL
    heard_at = ledger.now if KIND in troubles and not has_incident else waiting_since
    for key, approvals in unstored.items():
        for approval in approvals:
            times = {"asked_at": approval.asked_at, "heard_at": heard_at}
            _waits(turn).create(turn=turn, subagent=key, call=approval.call, has_incident=has_incident, **times)
    troubles[KIND] = ""


def _continues(approval: Approval, wait: ApprovalWait) -> bool:
    """Whether the stored wait is this one, which the agent may have reported again, now with its call."""
    return wait.call in ("", approval.call) and not is_after(approval.settled_at, wait.asked_at)


def _suspend(ledger: Ledger, turn: Turn) -> None:
    """Nobody can approve while the agent is gone. A wait that nobody has handled opens again if it comes back."""
    subjects = set(incidents.unresolved(kind=KIND, turn=turn).values_list("subject", flat=True))
    _waits(turn).filter(pk__in=[wait.pk for wait in _waits(turn) if wait.subject in subjects]).update(
        has_incident=False
    )
    incidents.resolve(ledger, Resolution.SUPERSEDED, kind=KIND, turn=turn)


def _waits(turn: Turn) -> QuerySet[ApprovalWait]:
    return ApprovalWait.objects.filter(turn=turn)
