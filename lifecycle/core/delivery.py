"""The life of one outgoing message, as a state machine.

A delivery is always in one `Phase`. A `Trigger` moves it to another by the table `TRANSITIONS`, and nothing else does.
The API shows a coarser `DeliveryState`, which is read off the phase.

A message is either ours to send, or sent by someone else who reports what became of it. Both begin `UNROUTED`. Ours
becomes `QUEUED` once its chat and that chat's settings are known. A reported one takes the outcome of its report, and
becomes ours if the report asks for a rescue.

The hard case is a send that may have landed without our knowing. The delivery is then `RETRYING` or `UNCONFIRMED`, and
nothing is sent again unless the platform will drop a repeat, or the chat's history has no copy. Where the history
cannot be read, it is `REPEATING`: the message goes again under a label which says that it may be a repeat.

Late and repeated triggers are normal. One that has no row in the table changes nothing.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum, auto
from typing import Protocol

from lifecycle.core.states import DeliveryState

RETRY_FOR = timedelta(hours=1)


class Phase(StrEnum):
    UNROUTED = auto()  # its chat, or that chat's settings, are not known yet
    AWAITING_REPORT = auto()  # someone else is sending it
    QUEUED = auto()  # its next part is certainly not in the chat
    RETRYING = auto()  # its next part is probably not in the chat
    UNCONFIRMED = auto()  # its next part may well be in the chat
    REPEATING = auto()  # nobody can tell whether its next part is in the chat
    DELIVERED = auto()
    PARTIAL = auto()
    WITHHELD = auto()
    FAILED = auto()
    UNKNOWN = auto()

    @property
    def is_sending(self) -> bool:
        return self in SENDING

    @property
    def is_settled(self) -> bool:
        return self in SETTLED

    @property
    def state(self) -> DeliveryState:
        if self.is_settled:
            return DeliveryState(self)
        return DeliveryState.UNKNOWN if self in (Phase.UNCONFIRMED, Phase.REPEATING) else DeliveryState.PENDING


SENDING = (Phase.QUEUED, Phase.RETRYING, Phase.UNCONFIRMED, Phase.REPEATING)
LOST = (Phase.FAILED, Phase.PARTIAL, Phase.UNKNOWN)
SETTLED = (Phase.DELIVERED, Phase.WITHHELD, *LOST)


class Trigger(StrEnum):
    # What we decide
    HOLD = auto()  # wait to learn its chat or its settings
    SEND = auto()
    CHECK = auto()  # send it, unless the chat's history has a copy
    WITHHOLD = auto()
    GIVE_UP = auto()
    # What another sender reports
    PRESUMED = auto()  # a report that stands only if no other follows
    REPORTED_WITHHELD = auto()
    REPORTED_FAILED = auto()
    REPORTED_UNKNOWN = auto()
    # What a call to the platform shows
    PART_ARRIVED = auto()
    ARRIVED = auto()  # all of it, by our own call or by another sender's proof
    NOT_SENT = auto()  # a rate limit, no connection, or a history that could not be fetched this time
    SERVER_ERROR = auto()
    NO_RESPONSE = auto()
    NO_COPY = auto()
    UNVERIFIABLE = auto()


_REPORTS = {
    Trigger.PRESUMED: Phase.AWAITING_REPORT,
    Trigger.REPORTED_WITHHELD: Phase.WITHHELD,
    Trigger.REPORTED_FAILED: Phase.FAILED,
    Trigger.REPORTED_UNKNOWN: Phase.UNKNOWN,
    Trigger.ARRIVED: Phase.DELIVERED,
}
_ARRIVALS = {Trigger.PART_ARRIVED: Phase.QUEUED, Trigger.ARRIVED: Phase.DELIVERED}
_HISTORY = {Trigger.NO_COPY: Phase.QUEUED, Trigger.UNVERIFIABLE: Phase.REPEATING}

TRANSITIONS: dict[Phase, dict[Trigger, Phase]] = {
    Phase.UNROUTED: {
        **_REPORTS,
        Trigger.HOLD: Phase.UNROUTED,
        Trigger.SEND: Phase.QUEUED,
        Trigger.WITHHOLD: Phase.WITHHELD,
        Trigger.GIVE_UP: Phase.FAILED,
    },
    Phase.AWAITING_REPORT: _REPORTS,
    Phase.QUEUED: {
        **_ARRIVALS,
        Trigger.NOT_SENT: Phase.QUEUED,
        Trigger.SERVER_ERROR: Phase.RETRYING,
        Trigger.NO_RESPONSE: Phase.UNCONFIRMED,
        Trigger.GIVE_UP: Phase.FAILED,
    },
    Phase.RETRYING: {
        **_ARRIVALS,
        **_HISTORY,
        Trigger.NOT_SENT: Phase.RETRYING,
        Trigger.SERVER_ERROR: Phase.RETRYING,
        Trigger.NO_RESPONSE: Phase.UNCONFIRMED,
        Trigger.GIVE_UP: Phase.FAILED,
    },
    Phase.UNCONFIRMED: {
        **_ARRIVALS,
        **_HISTORY,
        Trigger.NOT_SENT: Phase.UNCONFIRMED,
        Trigger.SERVER_ERROR: Phase.UNCONFIRMED,
        Trigger.NO_RESPONSE: Phase.UNCONFIRMED,
        Trigger.GIVE_UP: Phase.UNKNOWN,
    },
    Phase.REPEATING: {
        **_ARRIVALS,
        Trigger.NOT_SENT: Phase.REPEATING,
        Trigger.SERVER_ERROR: Phase.REPEATING,
        Trigger.NO_RESPONSE: Phase.REPEATING,
        Trigger.GIVE_UP: Phase.UNKNOWN,
    },
    # A turn with no chat needs no proof of delivery. If it turns out to have one, its reports are taken again.
    Phase.DELIVERED: _REPORTS,
    Phase.WITHHELD: _REPORTS,
    Phase.FAILED: {**_REPORTS, Trigger.HOLD: Phase.UNROUTED, Trigger.SEND: Phase.QUEUED, Trigger.CHECK: Phase.RETRYING},
    Phase.PARTIAL: {Trigger.ARRIVED: Phase.DELIVERED, Trigger.SEND: Phase.QUEUED, Trigger.CHECK: Phase.UNCONFIRMED},
    Phase.UNKNOWN: {**_REPORTS, Trigger.CHECK: Phase.UNCONFIRMED},
}


@dataclass(frozen=True, slots=True)
class Step:
    """A trigger with its particulars."""

    trigger: Trigger
    reason: str = ""  # why the message has not arrived
    message_ids: tuple[str, ...] = ()  # of what has just arrived
    arrived: int = 0  # characters of the text that are now in the chat
    sent_at: datetime | None = None  # since when a send may have landed unseen
    deadline: datetime | None = None  # for HOLD and PRESUMED, when the wait ends
    rescue: bool = False  # for a report of a loss, whether we should now send it


class Progress(Protocol):
    """The columns of a delivery that only `advance` changes."""

    phase: str
    reason: str
    message_ids: list[str]
    arrived: int
    unconfirmed_since: datetime | None
    report_deadline: datetime | None
    expires_at: datetime | None
    settled_at: datetime | None


def advance(delivery: Progress, step: Step, now: datetime) -> bool:
    """Take one step, and return whether the table allows it."""
    before = Phase(delivery.phase)
    after = TRANSITIONS[before].get(step.trigger)
    if after is None:
        return False
    if step.trigger == Trigger.GIVE_UP and delivery.message_ids:
        after = Phase.PARTIAL
    if step.rescue:
        after = TRANSITIONS[after][Trigger.CHECK]

    if step.trigger in _ARRIVALS:
        delivery.message_ids = list(dict.fromkeys([*delivery.message_ids, *step.message_ids]))
        delivery.arrived, delivery.unconfirmed_since = step.arrived, None
    elif step.trigger == Trigger.NO_COPY:
        delivery.unconfirmed_since = None
    else:
        delivery.unconfirmed_since = delivery.unconfirmed_since or step.sent_at

    if step.trigger not in (Trigger.SEND, Trigger.CHECK, Trigger.NO_COPY):  # these leave the last obstacle in view
        delivery.reason = step.reason
    if after.is_sending and not before.is_sending:
        delivery.expires_at = now + RETRY_FOR
    delivery.phase, delivery.report_deadline = after, step.deadline
    delivery.settled_at = now if after.is_settled else None
    return True


class Outcome(StrEnum):
    """How one call to a platform went. Each attempt at a delivery records one."""

    LANDED = auto()
    FOUND = auto()  # the chat's history has a copy
    ABSENT = auto()  # it has none
    UNVERIFIABLE = auto()  # it cannot be read
    LIMITED = auto()  # a 429, so it was not applied
    UNREACHED = auto()  # no connection was made, so it was not applied
    FAULT = auto()  # a 5xx: it was probably not applied
    UNKNOWN = auto()  # no response: it may well have been applied
    GONE = auto()  # the message or the chat no longer exists
    REFUSED = auto()  # trying again would not help
