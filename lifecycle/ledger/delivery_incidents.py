"""The incidents of messages that are held up or lost.

A lost message is one incident. Its kind is `turn.undelivered` for as long as it leaves its turn without an answer, and
`delivery.failed` otherwise.
"""

from datetime import timedelta

from lifecycle.core import wording
from lifecycle.core.delivery import LOST, Phase, Trigger
from lifecycle.core.states import DeliveryKind, IncidentKind, Reason, Resolution
from lifecycle.core.text import digest
from lifecycle.ledger import incidents
from lifecycle.ledger.ledger import Ledger
from lifecycle.models import Delivery, Turn

LATE_AFTER = timedelta(seconds=30)

_LOSSES = (IncidentKind.DELIVERY_FAILED, IncidentKind.TURN_UNDELIVERED)
_HOW_LOST: dict[str, str] = {
    Phase.FAILED: "could not be delivered",
    Phase.PARTIAL: "arrived only in part",
    Phase.UNKNOWN: "may not have arrived",
}


def refusal(platform: str, reason: str) -> str:
    """The cause of all that one platform fails to do for one reason."""
    return f"refusal {platform} {digest(reason)}"


def follow(ledger: Ledger, delivery: Delivery, before: Phase, trigger: Trigger) -> None:
    """Open or resolve what a step calls for, and set the time at which the message will count as held up."""
    phase = Phase(delivery.phase)
    has_set_out = delivery.late_at is None and not before.is_sending
    if phase.is_settled or phase == Phase.AWAITING_REPORT:
        delivery.late_at = None
    elif delivery.from_agent and delivery.platform and (has_set_out or trigger == Trigger.PART_ARRIVED):
        delivery.late_at = ledger.now + LATE_AFTER
    if phase == before or not phase.is_settled:
        return
    if phase == Phase.DELIVERED:
        if delivery.has_incidents or delivery.kind == DeliveryKind.ACTIVITY:
            incidents.resolve(ledger, subject=_subject(delivery))
        return
    if delivery.has_incidents:
        over = [IncidentKind.DELIVERY_DELAYED]
        if phase == Phase.WITHHELD:
            over.append(IncidentKind.DELIVERY_FAILED)
        incidents.resolve(ledger, Resolution.SUPERSEDED, subject=_subject(delivery), kind__in=over)
    if phase in LOST:
        _lost(ledger, delivery)


def held_up(ledger: Ledger, delivery: Delivery) -> None:
    """Act on a delivery whose `late_at` has passed."""
    delivery.late_at = None
    if not incidents.unresolved(subject=_subject(delivery)).exists():
        incidents.open_incident(
            ledger,
            IncidentKind.DELIVERY_DELAYED,
            _subject(delivery),
            f"A message is held up on its way to {delivery.platform.capitalize()}.",
            delivery.reason,
            cause=f"delay {delivery.platform}",
            since=ledger.now - LATE_AFTER,
            turn=_turn(ledger, delivery),
            delivery=delivery,
        )


def answer_lost(ledger: Ledger, turn: Turn, delivery: Delivery) -> None:
    kind, headline = IncidentKind.TURN_UNDELIVERED, wording.headline(turn.state, turn.reason)
    known = incidents.unresolved(subject=_subject(delivery), kind__in=_LOSSES)
    if not incidents.amend(ledger, known, kind=kind, headline=headline, reason=turn.reason):
        _open(ledger, delivery, kind, headline, turn.reason)


def answered_after_all(ledger: Ledger, turn: Turn) -> None:
    """The turn has an answer now. One that was withheld is thereby made good, but a lost one is still missing."""
    incidents.resolve(ledger, turn=turn, kind=IncidentKind.TURN_UNDELIVERED, reason=Reason.WITHHELD)
    earlier = incidents.unresolved(turn=turn, kind=IncidentKind.TURN_UNDELIVERED)
    incidents.amend(ledger, earlier, kind=IncidentKind.DELIVERY_FAILED, headline="An earlier answer is still missing.")


def _lost(ledger: Ledger, delivery: Delivery) -> None:
    ledger.save_deliveries()
    if delivery.has_incidents:  # it has failed again after a retry
        known = incidents.unresolved(subject=_subject(delivery), kind=IncidentKind.TURN_UNDELIVERED)
        if answer := known.first():
            _open(ledger, delivery, IncidentKind.TURN_UNDELIVERED, answer.headline, answer.reason)
            return
    if delivery.kind == DeliveryKind.ACTIVITY:
        what = "A post to the activity channel"
    else:
        what = "A message from the agent" if delivery.from_agent else "A notice"
    _open(ledger, delivery, IncidentKind.DELIVERY_FAILED, f"{what} {_HOW_LOST[delivery.phase]}.", delivery.kind)


def _open(ledger: Ledger, delivery: Delivery, kind: IncidentKind, headline: str, reason: str) -> None:
    incidents.open_incident(
        ledger,
        kind,
        _subject(delivery),
        headline,
        delivery.reason,
        cause=refusal(delivery.platform, delivery.reason),
        reason=reason,
        turn=_turn(ledger, delivery),
        delivery=delivery,
    )


def _turn(ledger: Ledger, delivery: Delivery) -> Turn | None:
    return ledger.turn(delivery.turn_id) if delivery.turn_id else None


def _subject(delivery: Delivery) -> str:
    """All posts to one activity channel are one subject, so the next one that arrives ends the trouble."""
    if delivery.kind == DeliveryKind.ACTIVITY:
        return f"activity channel {' '.join(delivery.place)}".strip()
    return f"delivery {delivery.pk}"
