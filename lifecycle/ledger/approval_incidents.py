"""Gives each wait for approval an incident of its own, once it has lasted for `approval_seconds`."""

from datetime import datetime, timedelta

from django.db.models import Min, QuerySet

from lifecycle.core.facts import SubAgentFacts, TurnFacts, TurnRecord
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
    actors: dict[str, TurnRecord | SubAgentFacts] = {**facts.subagents, MAIN: turn.record}
    stored = list[ApprovalWait]()
    for wait in _waits(turn).filter(subagent__in=actors):
        if wait.heard_at < waiting_since or _has_ended(wait, actors[wait.subagent], facts):
            incidents.resolve(ledger, kind=KIND, subject=wait.subject)
            wait.delete()
        else:
            stored.append(wait)
    # An upgrade leaves a turn's only wait unstored, and marks it with the reason if it has opened its incident.
    has_incident = troubles.get(KIND) == Reason.APPROVAL
    heard_at = ledger.now if KIND in troubles and not has_incident else waiting_since
    for key, actor in actors.items():
        if actor.waiting != Reason.APPROVAL or actor.waiting_at is None:
            continue
        if not any(wait.subagent == key and _is_same_call(wait, actor) for wait in stored):
            times = {"asked_at": actor.waiting_at, "heard_at": heard_at}
            _waits(turn).create(turn=turn, subagent=key, call=actor.waiting_call, has_incident=has_incident, **times)
    troubles[KIND] = ""


def _has_ended(wait: ApprovalWait, actor: TurnRecord | SubAgentFacts, facts: TurnFacts) -> bool:
    if actor.waiting != Reason.APPROVAL:
        return True
    if _is_same_call(wait, actor):
        return is_after(actor.worked_at, wait.asked_at)
    return wait.call in facts.calls and not facts.calls[wait.call].is_running


def _is_same_call(wait: ApprovalWait, actor: TurnRecord | SubAgentFacts) -> bool:
    return not (wait.call and actor.waiting_call) or wait.call == actor.waiting_call


def _suspend(ledger: Ledger, turn: Turn) -> None:
    """Nobody can approve while the agent is gone. A wait that nobody has handled opens again if it comes back."""
    subjects = set(incidents.unresolved(kind=KIND, turn=turn).values_list("subject", flat=True))
    _waits(turn).filter(pk__in=[wait.pk for wait in _waits(turn) if wait.subject in subjects]).update(
        has_incident=False
    )
    incidents.resolve(ledger, Resolution.SUPERSEDED, kind=KIND, turn=turn)


def _waits(turn: Turn) -> QuerySet[ApprovalWait]:
    return ApprovalWait.objects.filter(turn=turn)
