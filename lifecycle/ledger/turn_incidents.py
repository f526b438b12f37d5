"""Keeps a turn's incidents in step with its verdict.

`TurnRecord.troubles` holds the faults that the turn was last known to have, so a turn with none costs no query.
"""

from datetime import datetime

from lifecycle.core import wording
from lifecycle.core.facts import SubAgentFacts
from lifecycle.core.states import TURN_FAULTS, WORKING, IncidentKind, Reason, Resolution, TurnState
from lifecycle.core.verdict import Verdict
from lifecycle.ledger import approval_incidents, delivery_incidents, incidents
from lifecycle.ledger.ledger import Ledger
from lifecycle.models import Turn

# One source's turns that have the same one of these reasons most likely have one cause.
_SHARED_REASONS = (Reason.STALLED, Reason.OVERDUE, Reason.INTERRUPTED, Reason.ABANDONED)


def review(ledger: Ledger, turn: Turn, judged: Verdict) -> datetime | None:
    """Open and resolve the turn's incidents. Return when a wait for approval will become one."""
    approval_due = approval_incidents.review(ledger, turn)
    before, current = turn.record.troubles, _troubles(ledger, turn, judged)
    for kind in before.keys() - current.keys():
        _end(ledger, turn, IncidentKind(kind))
    for kind, fault in current.items():
        if before.get(kind) == fault:
            continue
        if kind in before and Reason.LOOPING in (before[kind], fault):
            # A loop is alerted on and other timeouts are not, so they do not share an incident.
            incidents.resolve(ledger, Resolution.SUPERSEDED, kind=kind, subject=_subject(turn))
        _begin(ledger, turn, IncidentKind(kind), judged)
    turn.record.troubles = current
    return approval_due


def subagent_stalled(ledger: Ledger, turn: Turn, subagent: SubAgentFacts, headline: str) -> None:
    """Open an incident for a quiet sub-agent. All those of one turn share it."""
    kind = IncidentKind.SUBAGENT_STALLED
    turn.record.troubles[kind] = ""
    incidents.open_incident(ledger, kind, _subject(turn), headline, subagent.task or "", turn=turn)


def _troubles(ledger: Ledger, turn: Turn, judged: Verdict) -> dict[str, str]:
    """The kinds of incident that the turn's state calls for, each with its `_fault`."""
    before, troubles = turn.record.troubles, dict[str, str]()
    if kind := TURN_FAULTS.get(turn.state):
        # A turn that a dead source has cut off is listed under the source's incident, and gets none of its own.
        is_cut_off = turn.reason == Reason.SOURCE_DOWN and ledger.source.down_since
        if kind in before or not is_cut_off:
            troubles[kind] = _fault(turn, judged)
    # A further request reopens a turn that failed, but does not show that the agent works again.
    if IncidentKind.TURN_ERROR in before and turn.record.last_at == turn.record.asked_again_at:
        troubles.setdefault(IncidentKind.TURN_ERROR, before[IncidentKind.TURN_ERROR])
    # A retry or a new request is no proof that the asker has an answer.
    if IncidentKind.TURN_UNDELIVERED in before and turn.state != TurnState.RESPONDED:
        troubles.setdefault(IncidentKind.TURN_UNDELIVERED, before[IncidentKind.TURN_UNDELIVERED])
    if IncidentKind.SUBAGENT_STALLED in before and turn.state in WORKING and _has_quiet_subagent(ledger, turn):
        troubles[IncidentKind.SUBAGENT_STALLED] = ""
    if IncidentKind.TURN_APPROVAL in before:  # `approval_incidents` keeps this one
        troubles[IncidentKind.TURN_APPROVAL] = before[IncidentKind.TURN_APPROVAL]
    return troubles


def _fault(turn: Turn, judged: Verdict) -> str:
    """What tells the turn's present fault from an earlier one of the same kind."""
    if judged.reply:
        return str(judged.reply.id)
    if turn.state == TurnState.ERROR and turn.record.reopened_at:
        return f"{turn.reason} {turn.record.reopened_at.timestamp()}"
    return turn.reason


def _has_quiet_subagent(ledger: Ledger, turn: Turn) -> bool:
    return any(subagent.quiet for subagent in ledger.facts.of(turn).running_subagents)


def _begin(ledger: Ledger, turn: Turn, kind: IncidentKind, judged: Verdict) -> None:
    if judged.reply:
        delivery_incidents.answer_lost(ledger, ledger.find_deliveries(id=judged.reply.id)[0])
    elif not (turn.record.interrupted and ledger.source.retired_at):  # retiring its source has dealt with it
        ledger.facts.load_for_display([turn])
        detail = wording.cause(ledger.facts.of(turn), turn.state, turn.reason)
        headline, cause = wording.headline(turn.state, turn.reason), _cause(ledger, turn, kind)
        advice = _how_to_stop(turn) if turn.reason == Reason.LOOPING else ""
        incidents.open_incident(
            ledger,
            kind,
            _subject(turn),
            headline,
            detail,
            advice=advice,
            cause=cause,
            reason=turn.reason,
            turn=turn,
        )


def _how_to_stop(turn: Turn) -> str:
    if turn.agent == "claude-code":
        return "To stop the run, press Esc in Claude Code."
    return "To stop the run, use the agent's own controls. In OpenClaw, its owner sends a bare /stop in that chat."


def _cause(ledger: Ledger, turn: Turn, kind: IncidentKind) -> str:
    if turn.reason in (Reason.SOURCE_DOWN, Reason.INTERRUPTED) and ledger.source.down_since:
        return incidents.outage(ledger)
    if turn.reason == Reason.SOURCE_DOWN:
        return incidents.AFTER + incidents.outage(ledger)
    if kind == IncidentKind.TURN_ERROR or turn.reason in _SHARED_REASONS:
        return f"{turn.reason} source {turn.source_id}"
    return ""


def _end(ledger: Ledger, turn: Turn, kind: IncidentKind) -> None:
    if kind == IncidentKind.TURN_UNDELIVERED:
        delivery_incidents.turn_answered(ledger, turn)
    else:
        resolution = Resolution.SUPERSEDED if turn.state in TURN_FAULTS else Resolution.RECOVERED
        incidents.resolve(ledger, resolution, kind=kind, subject=_subject(turn))


def _subject(turn: Turn) -> str:
    return f"turn {turn.pk}"
