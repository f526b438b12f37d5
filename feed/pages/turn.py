"""One turn: its timeline, what the chat shows, and what became of each message."""

import re
from dataclasses import dataclass
from datetime import datetime

from django.shortcuts import get_object_or_404

from feed.pages import marks, rows, waterfall
from feed.pages.page import Context, Visit
from feed.paging import newest
from lifecycle.context import Conversation
from lifecycle.core.facts import UNANNOUNCED
from lifecycle.core.states import DeliveryKind, DeliveryState
from lifecycle.models import Delivery, Turn
from lifecycle.models.deliveries import load_details
from narration.models import Draft

EVENTS_SHOWN = 200
MOST_LISTED = 20
ATTEMPTS_SHOWN = 12

_ESCAPED = re.compile(r"\\(.)")  # a draft is stored as the Markdown that was sent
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
    received: str
    attempts: list[tuple[datetime, marks.Mark, str]]
    earlier_attempts: int

    @property
    def reason(self) -> str:
        """Unless the last attempt has just said it."""
        said = self.attempts[-1][2] if self.attempts else ""
        return "" if self.delivery.reason == said else self.delivery.reason


def sent(deliveries: list[Delivery]) -> list[Sent]:
    names, items = rows.Names(deliveries), []
    load_details(deliveries)
    for delivery in deliveries:
        attempts = [(row.at, marks.ATTEMPTS[row.outcome], row.detail) for row in delivery.attempts.all() if row.outcome]
        items.append(
            Sent(
                delivery,
                marks.DELIVERIES[delivery.state],
                "Sent unasked" if delivery.proactive else _KINDS[delivery.kind],
                names.of(delivery),
                delivery.text if delivery.state == DeliveryState.DELIVERED else delivery.text[: delivery.arrived],
                attempts[-ATTEMPTS_SHOWN:],
                max(0, len(attempts) - ATTEMPTS_SHOWN),
            )
        )
    return items


def load(visit: Visit, turn_id: int) -> Context:
    turn = get_object_or_404(visit.viewer.turns().select_related("source"), pk=turn_id)
    draft = Draft.objects.filter(pk=turn.pk).first() or Draft()
    shown = draft.chat_state
    # A turn can write to other chats, which its viewer may not have been granted.
    deliveries = sent(newest(visit.viewer.deliveries().filter(turn=turn), MOST_LISTED)[::-1])
    return {
        "turn": turn,
        "row": rows.explained_rows([turn])[0],
        "asked": [
            (message, [emoji for emoji, sure in shown.reactions.get(message.key, {}).items() if sure])
            for message in turn.messages.order_by("pk")[:MOST_LISTED]
        ],
        "draft": _ESCAPED.sub(r"\1", shown.text or shown.gist) if shown.message else "",
        "has_sequel": Conversation.of(turn).turns().filter(pk__gt=turn.pk).exists(),
        "problem": draft.problem,
        "deliveries": deliveries,
        "arrived": [item for item in deliveries if item.received and not item.delivery.proactive],
        "subagents": [
            (subagent, marks.of_subagent(subagent.state, quiet=subagent.quiet))
            for subagent in turn.subagents.exclude(state=UNANNOUNCED).order_by("-state", "pk")[:MOST_LISTED]
        ],
        "more_subagents": max(0, turn.record.subagents - MOST_LISTED),
        **_timeline(visit, turn),
    }


def load_delivery(visit: Visit, delivery_id: int) -> Context:
    return {"item": sent([get_object_or_404(visit.viewer.deliveries(), pk=delivery_id)])[0]}


def _timeline(visit: Visit, turn: Turn) -> Context:
    """A window on the events, the latest unless the address says otherwise, so that any turn opens as fast."""
    total = turn.events.count()
    latest, asked = max(0, total - EVENTS_SHOWN), rows.whole_number(visit.query, "from")
    first = latest if asked is None else min(asked, latest)
    window = turn.events.order_by("at", "pk").values_list("type", "at", "data")[first : first + EVENTS_SHOWN]
    running = turn.is_open and first == latest
    return {
        "waterfall": waterfall.draw(window, turn.opened_at, visit.now if running else None),
        "running": running,
        "window": {"first": first + 1, "last": min(total, first + EVENTS_SHOWN), "total": total},
        "earlier": f"?from={max(0, first - EVENTS_SHOWN)}" if first else "",
        "later": f"?from={first + EVENTS_SHOWN}" if first < latest else "",
    }
