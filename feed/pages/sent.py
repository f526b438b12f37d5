"""A delivery as the pages show it: what was meant to be said, what arrived, and each attempt."""

from dataclasses import dataclass
from datetime import datetime

from feed.pages import marks
from feed.pages.names import Names
from lifecycle.core.states import DeliveryKind
from lifecycle.models import Delivery
from lifecycle.models.deliveries import load_details

ATTEMPTS_SHOWN = 12

_KINDS: dict[str, str] = {
    DeliveryKind.FINAL: "Answer",
    DeliveryKind.TOOL: "Sent with the message tool",
    DeliveryKind.ERROR: "Error message",
    DeliveryKind.NOTICE: "Notice from openclaw-web",
    DeliveryKind.ACTIVITY: "Activity post",
}


@dataclass(frozen=True, slots=True)
class Sent:
    delivery: Delivery
    mark: marks.Mark
    kind: str
    where: str
    attempts: list[tuple[datetime, marks.Mark, str]]
    earlier_attempts: int

    @property
    def reason(self) -> str:
        """Why it is in its state. Empty if its last attempt shows the same words."""
        said = self.attempts[-1][2] if self.attempts else ""
        return "" if self.delivery.reason == said else self.delivery.reason

    @property
    def missing(self) -> str:
        """The rest of a message that has arrived only in part."""
        received = self.delivery.received
        return self.delivery.text[len(received) :].strip() if received else ""


def sent(deliveries: list[Delivery]) -> list[Sent]:
    names, items = Names(deliveries), []
    load_details(deliveries)
    for delivery in deliveries:
        attempts = [(row.at, marks.ATTEMPTS[row.outcome], row.detail) for row in delivery.attempts.all() if row.outcome]
        items.append(
            Sent(
                delivery,
                marks.DELIVERIES[delivery.state],
                "Sent unasked" if delivery.proactive else _KINDS[delivery.kind],
                names.of(delivery),
                attempts[-ATTEMPTS_SHOWN:],
                max(0, len(attempts) - ATTEMPTS_SHOWN),
            )
        )
    return items
