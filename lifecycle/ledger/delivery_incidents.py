"""The incidents of messages that are held up or lost.

A lost message is one incident. Its kind is `turn.undelivered` for as long as it leaves its turn without an answer, and
`delivery.failed` otherwise.
"""

from datetime import timedelta

from lifecycle.core import wording
from lifecycle.core.delivery import LOST, Phase, Trigger
from lifecycle.core.states import DeliveryKind, IncidentKind, Reason, Resolution, TurnState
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
    """The cause that is shared by all that one platform fails to do for one reason."""
    return f"refusal {platform} {digest(reason)}"


def follow(ledger: Ledger, delivery: Delivery, before: Phase, trigger: Trigger) -> None:
    """Open or resolve incidents after a step, and set the time at which the message will count as held up."""
    phase = Phase(delivery.phase)
    is_starting = delivery.late_at is None and not before.is_sending
    if phase.is_settled or phase == Phase.AWAITING_REPORT:
        delivery.late_at = None
    elif delivery.from_agent and delivery.platform and (is_starting or trigger == Trigger.PART_ARRIVED):
        delivery.late_at = ledger.now + LATE_AFTER
    if phase == before or not phase.is_settled:
        return
    if phase != Phase.DELIVERED:
        _not_delivered(ledger, delivery)
    elif delivery.has_incidents or delivery.kind == DeliveryKind.ACTIVITY:
        incidents.resolve(ledger, subject=_subject(delivery))


def held_up(ledger: Ledger, delivery: Delivery) -> None:
    """Open an incident for a delivery whose `late_at` has passed, unless it has one from an earlier loss."""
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
            turn=ledger.turn_of(delivery),
            delivery=delivery,
        )


def answer_lost(ledger: Ledger, delivery: Delivery) -> None:
    """Record that this message has left its turn without an answer.

    A lost one has had an incident since it failed, which a person may have handled. A withheld one gets its first.
    """
    kind = IncidentKind.TURN_UNDELIVERED
    incidents.amend(ledger, incidents.unresolved(subject=_subject(delivery), kind__in=_LOSSES), kind=kind)
    if delivery.phase == Phase.WITHHELD or _is_missing_answer(delivery):
        _open_for_answer(ledger, delivery)


def turn_answered(ledger: Ledger, turn: Turn) -> None:
    """Resolve the incidents of withheld answers to the same request. Any other earlier answer is still missing."""
    missing = {"turn": turn, "kind": IncidentKind.TURN_UNDELIVERED}
    same_request = {"delivery__said_at__gte": turn.record.asked_again_at} if turn.record.was_asked_afresh else {}
    incidents.resolve(ledger, Resolution.RECOVERED, reason=Reason.WITHHELD, **missing, **same_request)
    earlier = incidents.unresolved(**missing)
    incidents.amend(ledger, earlier, kind=IncidentKind.DELIVERY_FAILED, headline="An earlier answer is still missing.")


def _not_delivered(ledger: Ledger, delivery: Delivery) -> None:
    if delivery.has_incidents:
        ended = [IncidentKind.DELIVERY_DELAYED]
        if delivery.phase == Phase.WITHHELD:
            ended.append(IncidentKind.DELIVERY_FAILED)
        incidents.resolve(ledger, Resolution.SUPERSEDED, subject=_subject(delivery), kind__in=ended)
    if _is_missing_answer(delivery):  # a retry has failed, or a later report gives another outcome
        _open_for_answer(ledger, delivery)
    elif delivery.phase in LOST:
        headline = f"{_name(delivery)} {_HOW_LOST[delivery.phase]}."
        _open(ledger, delivery, IncidentKind.DELIVERY_FAILED, headline, delivery.kind)


def _is_missing_answer(delivery: Delivery) -> bool:
    kind = IncidentKind.TURN_UNDELIVERED
    return delivery.has_incidents and incidents.unresolved(subject=_subject(delivery), kind=kind).exists()


def _name(delivery: Delivery) -> str:
    if delivery.kind == DeliveryKind.ACTIVITY:
        return "A post to the activity channel"
    return "A message from the agent" if delivery.from_agent else "A notice"


def _open_for_answer(ledger: Ledger, delivery: Delivery) -> None:
    headline = wording.headline(TurnState.UNDELIVERED, delivery.state)
    _open(ledger, delivery, IncidentKind.TURN_UNDELIVERED, headline, delivery.state)


def _open(ledger: Ledger, delivery: Delivery, kind: IncidentKind, headline: str, reason: str) -> None:
    ledger.save_deliveries()  # a new one needs its id
    incidents.open_incident(
        ledger,
        kind,
        _subject(delivery),
        headline,
        delivery.reason,
        cause=refusal(delivery.platform, delivery.reason),
        reason=reason,
        turn=ledger.turn_of(delivery),
        delivery=delivery,
    )


def _subject(delivery: Delivery) -> str:
    """All posts to one activity channel are one subject, so the next one that arrives resolves the incident."""
    if delivery.kind == DeliveryKind.ACTIVITY:
        return f"activity channel {' '.join(delivery.place)}".strip()
    return f"delivery {delivery.pk}"
