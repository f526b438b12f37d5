"""Tells someone who mentions a bot while its agent is down, since the agent cannot."""

from dataclasses import asdict, replace
from datetime import datetime, timedelta

from django.db.models import Q

from lifecycle import clock, db
from lifecycle.core.events import DIRECT, MAX_TEXT, Chat, MessageReceived
from lifecycle.core.redaction import redacted_excerpt
from lifecycle.core.states import DeliveryKind, TurnState
from lifecycle.core.text import storable
from lifecycle.ledger import Ledger, notices, writing
from lifecycle.ledger.entrance import ingest
from lifecycle.models import Message, Token, Turn
from narration import platforms
from narration.models import PendingMention
from narration.platforms.base import Mention

NOTICE = "⚠️ The agent is offline and has not seen your message. Please ask again when it is back."
# Time for an agent that is up to report the message itself.
FIRST_CHECK = timedelta(seconds=0.2)
# An agent that has only just died is not yet known to be down.
LAST_CHECK = timedelta(seconds=6)
AT_ONCE = 100


def store(platform: str, token_variable: str, mention: Mention) -> datetime:
    """Keep a mention until we know whether the agent has it. Return when it is first checked."""
    now = clock.now()
    mention = replace(mention, text=redacted_excerpt(storable(mention.text), MAX_TEXT))
    with db.transaction():
        PendingMention.objects.create(
            platform=platform, token_variable=token_variable, heard_at=now, due_at=now + FIRST_CHECK, **asdict(mention)
        )
    return now + FIRST_CHECK


def answer_due() -> datetime | None:
    """Check each mention that is due, and return when the next one is."""
    waiting = PendingMention.objects.order_by("due_at")
    with writing(None, clock.now()) as ledger:
        for mention in waiting.filter(due_at__lte=ledger.now)[:AT_ONCE]:
            turn = _last_answered(mention)
            if turn and turn.source.down_since:
                _tell(ledger, mention, turn, turn.source.down_since)
                _record(mention, turn)
            elif turn and ledger.now < mention.heard_at + LAST_CHECK:
                mention.due_at = mention.heard_at + LAST_CHECK
                mention.save()
                continue
            mention.delete()
    return waiting.values_list("due_at", flat=True).first()


def _last_answered(mention: PendingMention) -> Turn | None:
    """The sender's last answered turn with this bot in this chat, unless the agent has taken the mention up.

    Who may talk to the agent is its gateway's decision, so we speak only where it has answered this person.
    """
    platform, channel = mention.platform, mention.channel
    if Message.objects.filter(key=mention.message, turn__platform=platform).exists():
        return None
    here = Q(channel=channel) | (Q(channel=DIRECT + mention.sender) if mention.direct else Q(thread=channel))
    answered = Turn.objects.filter(here, platform=platform, state=TurnState.RESPONDED, messages__sender=mention.sender)
    for turn in answered.select_related("source").order_by("-pk")[:20]:
        if platforms.token_variable(platform, turn.account) == mention.token_variable:
            return turn
    return None


def _tell(ledger: Ledger, mention: PendingMention, turn: Turn, down_since: datetime) -> None:
    """Each person is told once in each chat and outage."""
    key = f"absent {turn.source_id} {down_since:%Y%m%d%H%M%S%f} {mention.channel} {mention.sender}"
    if not ledger.find_deliveries(key=key, turn_id=None):
        chat = Chat(platform=mention.platform, channel=mention.channel, account=turn.account)
        notices.post(ledger, chat, DeliveryKind.NOTICE, NOTICE, key=key, reply_to=mention.message)


def _record(mention: PendingMention, last: Turn) -> None:
    """Give the mention a turn, in the chat and with the agent of the sender's last one."""
    key = f"offline:{mention.platform}:{mention.channel}:{mention.message}"
    request = MessageReceived(
        id=key,
        type="message.received",
        turn=key,
        at=mention.heard_at,
        held="offline",
        chat=last.chat,
        agent=last.agent or "",
        message=mention.message,
        sender=mention.sender,
        sender_name=mention.sender_name,
        text=mention.text,
    )
    ingest(Token(source_id=last.source_id), [request])
