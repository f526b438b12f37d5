"""Messages in our own words, which the agent has no memory of."""

from lifecycle.core.delivery import Phase
from lifecycle.core.events import Chat
from lifecycle.core.states import DeliveryKind
from lifecycle.ledger import routing
from lifecycle.ledger.ledger import Ledger
from lifecycle.models import Delivery, Turn

# The key of an activity post that should notify. The mentions with which its text begins follow, after spaces.
WARNING = "warning"


def notify(ledger: Ledger, turn: Turn, text: str, key: str = "") -> None:
    """Say something in the turn's chat. An optional notice has a `key`, and a setting that asks for it."""
    if (turn.is_asked and not turn.platform) or not any(routing.notice_policies(ledger, turn, key)):
        return
    agent = turn.agent if turn.is_asked else None
    notice = ledger.add_delivery(text, turn=turn, kind=DeliveryKind.NOTICE, key=key, agent=agent, said_at=ledger.now)
    turn.record.has_deliveries = True
    if chat := turn.chat:
        notice.move_to(chat)
    routing.route(ledger, notice)


def withdraw(ledger: Ledger, turn: Turn, key: str) -> None:
    """Drop a notice that is no longer true, unless it may be in the chat already."""
    unsent = [Phase.UNROUTED, Phase.QUEUED]
    for notice in ledger.find_deliveries(key=key, turn_id=turn.pk, kind=DeliveryKind.NOTICE, phase=unsent, holder=""):
        ledger.remove_delivery(notice)


def post(ledger: Ledger, chat: Chat, kind: DeliveryKind, text: str, *, key: str = "", reply_to: str = "") -> None:
    """Queue a message that belongs to no turn. An activity post is Markdown, and a notice is plain text."""
    delivery = ledger.add_delivery(text, kind=kind, key=key, reply_to=reply_to, said_at=ledger.now)
    delivery.move_to(chat)
    routing.route(ledger, delivery)


def mentions_in_warning(delivery: Delivery) -> str | None:
    """Whom a warning in an activity channel mentions, which may be nobody. None for any other message."""
    word, _, mentions = delivery.key.partition(" ")
    return mentions if delivery.kind == DeliveryKind.ACTIVITY and word == WARNING else None
