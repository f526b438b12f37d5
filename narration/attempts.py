"""One call on behalf of a delivery: what to send, and what each result means for it."""

import logging
from dataclasses import dataclass
from datetime import datetime

from lifecycle import db
from lifecycle.core.events import Chat
from lifecycle.core.states import DeliveryKind, DeliveryState
from lifecycle.ledger import Ledger
from lifecycle.models import Delivery, Message
from lifecycle.models.deliveries import RETRY_FOR
from narration import lookup
from narration.core import copies, markup, splitting
from narration.core.calls import Call, Failure, PlatformError, Posted, backoff
from narration.pacing import Pacer
from narration.platforms.base import Outgoing, Platform
from narration.receipts import receipt_for
from narration.rounds import Result

log = logging.getLogger(__name__)

REPEAT_LABEL = "(This may be a repeat.)\n"
# Where nothing can be looked up, each unanswered send may be one more copy in the chat.
MOST_BLIND_SENDS = 3


@dataclass(frozen=True, slots=True)
class Attempt:
    delivery: Delivery
    bot: Platform
    chat: Chat
    call: Call
    earlier_doubt: datetime | None


def next_call(delivery: Delivery, bot: Platform, now: datetime) -> Call:
    """Our own nonce makes a repeat harmless for a while. Someone else's send has no nonce of ours."""
    if delivery.doubt_since is None or _is_labelled(delivery):
        return Call.SEND
    return Call.SEND if delivery.parts and now - delivery.doubt_since < bot.style.repeat_safe_for else Call.READ


def begin(book: Ledger, delivery: Delivery, bot: Platform, chat: Chat, call: Call) -> Attempt:
    """From here until its result is recorded, a send may have landed."""
    attempt = Attempt(delivery, bot, chat, call, delivery.doubt_since)
    if call == Call.SEND:
        _prepare(book, delivery, bot)
        delivery.doubt_since = delivery.doubt_since or book.now
    return attempt


async def make(attempt: Attempt) -> Result:
    delivery = attempt.delivery
    if attempt.call == Call.READ:
        return await lookup.history(attempt.bot, attempt.chat, delivery.doubt_since)
    reply_to = "" if delivery.message_ids else delivery.reply_to
    quiet = delivery.kind not in (DeliveryKind.FINAL, DeliveryKind.TOOL)
    return await attempt.bot.send(attempt.chat, Outgoing(delivery.parts[0][0], _nonce(delivery), reply_to, quiet))


def record(book: Ledger, delivery: Delivery, attempt: Attempt, result: Result, pacer: Pacer) -> None:
    now = book.now
    delivery.holder, delivery.due_at = "", now
    if isinstance(result, str):
        delivery.log_attempt(now, "landed")
        _advance(delivery, [result], delivery.parts.pop(0)[1], now)
    elif isinstance(result, list):
        _compare(delivery, lookup.unexplained(result, attempt.chat, delivery.doubt_since or now), now)
    elif result is None or (attempt.call == Call.READ and not result.failure.passes):
        _proceed_blind(book, delivery, attempt.bot)
    else:
        _fail(delivery, attempt, result, pacer, now)


def give_up(delivery: Delivery, now: datetime, reason: str) -> None:
    if delivery.message_ids:
        state = DeliveryState.PARTIAL
    elif delivery.doubt_since and not delivery.parts:  # a rescue that never got to look
        state = DeliveryState(delivery.reported) if delivery.reported == "failed" else DeliveryState.UNKNOWN
    else:
        unanswered = any(entry["outcome"] == Failure.UNKNOWN for entry in delivery.attempts)
        state = DeliveryState.UNKNOWN if delivery.doubt_since and unanswered else DeliveryState.FAILED
    log.warning("A message for %s %s is %s: %s", delivery.platform, delivery.channel, state, reason)
    delivery.settle(state, now, reason)


def _is_labelled(delivery: Delivery) -> bool:
    return bool(delivery.parts) and delivery.parts[0][0].startswith(REPEAT_LABEL)


def _nonce(delivery: Delivery) -> str:
    return f"{delivery.nonce}{delivery.arrived:x}"


def _prepare(book: Ledger, delivery: Delivery, bot: Platform, label: str = "") -> None:
    """Fix the parts before the first is sent, so that a resend says exactly the same."""
    if delivery.parts and not label:
        return
    footer = ""
    if delivery.turn_id and not delivery.proactive:
        turn = book.turn(delivery.turn_id)
        settings = book.settings(turn)
        answers_by_tool = delivery.kind == DeliveryKind.TOOL and settings.visible_replies == "message_tool_only"
        footer = receipt_for(turn, settings) if delivery.kind == DeliveryKind.FINAL or answers_by_tool else ""
        asked = [] if turn.direct else db.select(Message, "turn_id", [turn.pk])
        delivery.reply_to = max(asked, key=lambda message: message.pk).key if asked else ""
    if delivery.kind == DeliveryKind.NOTICE:  # plain text, of which one message is enough
        first = splitting.split(markup.escape(delivery.text), bot.limit - len(label), size=bot.size)[0]
        parts = [first._replace(end=len(delivery.text))]
    else:
        parts = splitting.split(delivery.text, bot.limit - len(label), footer, bot.size, start=delivery.arrived)
    delivery.parts = [[label * (index == 0) + text, end] for index, (text, end) in enumerate(parts)]


def _advance(delivery: Delivery, ids: list[str], arrived: int, now: datetime) -> None:
    delivery.message_ids += ids
    delivery.arrived, delivery.doubt_since = arrived, None
    delivery.state, delivery.reason = DeliveryState.PENDING, ""
    if not delivery.text[arrived:].strip():
        delivery.settle(DeliveryState.DELIVERED, now)


def _compare(delivery: Delivery, posted: list[Posted], now: datetime) -> None:
    """The history is in: skip whatever the chat already has."""
    ids, arrived = list[str](), delivery.arrived
    if delivery.parts:
        text, end = delivery.parts[0]
        if ids := copies.of_own_send(text, _nonce(delivery), posted):
            arrived = end
            del delivery.parts[0]
    else:
        arrived, ids = copies.find(delivery.text, posted)
    delivery.log_attempt(now, "found" if ids else "absent", f"The chat's history has {'a' if ids else 'no'} copy.")
    if ids:
        _advance(delivery, ids, arrived, now)
    else:
        delivery.doubt_since, delivery.state = None, DeliveryState.PENDING


def _proceed_blind(book: Ledger, delivery: Delivery, bot: Platform) -> None:
    """Nobody can say whether it landed. An answer is worth the risk of a labelled repeat.

    Our own words are worth it only after server errors, which seldom leave a copy.
    """
    reason = f"{bot.title} cannot show whether it arrived."
    delivery.log_attempt(book.now, "unverifiable", reason)
    if delivery.from_agent or all(entry["outcome"] != Failure.UNKNOWN for entry in delivery.attempts):
        _prepare(book, delivery, bot, REPEAT_LABEL)
        delivery.state, delivery.reason = DeliveryState.UNKNOWN, reason
    else:
        delivery.settle(DeliveryState.UNKNOWN, book.now, reason)


def _fail(delivery: Delivery, attempt: Attempt, error: PlatformError, pacer: Pacer, now: datetime) -> None:
    delivery.log_attempt(now, error.failure, str(error))
    delivery.reason = str(error)
    if not error.failure.may_have_landed:
        delivery.doubt_since = attempt.earlier_doubt
    if error.failure == Failure.UNKNOWN and attempt.call == Call.SEND:
        delivery.state = DeliveryState.UNKNOWN
    unanswered = sum(entry["outcome"] == Failure.UNKNOWN for entry in delivery.attempts)
    if not error.failure.passes or (_is_labelled(delivery) and unanswered >= MOST_BLIND_SENDS):
        give_up(delivery, now, str(error))
    elif error.failure == Failure.LIMITED:
        delivery.due_at = pacer.pause(attempt.bot, attempt.chat, error)
    else:
        delivery.due_at = now + backoff(now + RETRY_FOR - (delivery.expires_at or now))
