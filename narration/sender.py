"""The one sender. It takes a delivery a call at a time, and writes down each call before making it."""

import logging
from dataclasses import dataclass
from datetime import datetime, timedelta

from celery import shared_task
from django.db.models import QuerySet

from lifecycle import clock, ledger
from lifecycle.background.nudges import nudge
from lifecycle.core.events import Chat
from lifecycle.core.states import SPOKEN_BY_AGENT, DeliveryKind, DeliveryState
from lifecycle.ledger import Ledger, deliveries
from lifecycle.models import Delivery
from lifecycle.models.deliveries import RETRY_FOR
from narration import leases, lookup, pacing, platforms
from narration.core import copies, markup, splitting
from narration.core.calls import Call, Failure, PlatformError, Posted, backoff
from narration.platforms.base import Outgoing, Platform
from narration.receipts import receipt_for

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


@shared_task
def deliver(delivery_id: int) -> None:
    for source_id in Delivery.objects.filter(pk=delivery_id, due_at__lte=clock.now()).values_list("source", flat=True):
        while attempt := _begin(source_id, delivery_id):
            result = _make(attempt)
            with ledger.writing(source_id, clock.now()) as book:
                # Without the lease, whoever has it now will find out for themselves what we did.
                if not (delivery := Delivery.objects.filter(pk=delivery_id, holder=attempt.delivery.holder).first()):
                    return
                _record(book, delivery, attempt, result)
                _release(book, delivery)
            if delivery.due_at != book.now:
                return


def _begin(source_id: int | None, delivery_id: int) -> Attempt | None:
    with ledger.writing(source_id, clock.now()) as book:
        now = book.now
        delivery = Delivery.objects.select_related("turn").filter(pk=delivery_id, due_at__lte=now).first()
        if delivery is None or (chat := delivery.chat) is None:
            return None
        if delivery.holder:
            delivery.log_attempt(now, Failure.UNKNOWN, "The worker stopped during the call.")
        bot = platforms.bot(chat.platform, chat.account)
        if bot is None:
            _give_up(delivery, now, _why_unwritable(chat))
        elif delivery.expires_at and now >= delivery.expires_at:
            _give_up(delivery, now, f"It could not be delivered within an hour. {delivery.reason}".strip())
        elif ahead := _in_line_with(delivery).filter(pk__lt=delivery.pk).order_by("due_at").last():
            delivery.due_at = max(ahead.due_at or now, now + timedelta(seconds=1))
        else:
            call = Call.READ if _needs_lookup(delivery, bot, now) else Call.SEND
            delivery.due_at = pacing.take(bot, chat, call, now, answer=delivery.from_agent)
            if delivery.due_at is None:
                attempt = Attempt(delivery, bot, chat, call, delivery.doubt_since)
                if call == Call.SEND:
                    _prepare(book, delivery, bot)
                    delivery.doubt_since = delivery.doubt_since or now
                leases.hold(delivery, now)
                delivery.save(update_fields=["holder", "due_at", "doubt_since", "parts", "reply_to", "attempts"])
                return attempt
        _release(book, delivery)
        return None


def _make(attempt: Attempt) -> str | list[Posted] | PlatformError | None:
    delivery, keepalive = attempt.delivery, leases.renewal(attempt.delivery)
    try:
        if attempt.call == Call.READ:
            assert delivery.doubt_since
            return lookup.unexplained_messages(attempt.bot, attempt.chat, delivery.doubt_since, keepalive)
        reply_to = "" if delivery.message_ids else delivery.reply_to
        quiet = delivery.kind not in (DeliveryKind.FINAL, DeliveryKind.TOOL)
        message = Outgoing(delivery.parts[0][0], _nonce(delivery), reply_to, quiet)
        return platforms.call(attempt.bot.send(attempt.chat, message), keepalive)
    except PlatformError as error:
        return error


def _record(
    book: Ledger, delivery: Delivery, attempt: Attempt, result: str | list[Posted] | PlatformError | None
) -> None:
    now = delivery.due_at = book.now
    if isinstance(result, str):
        delivery.log_attempt(now, "landed")
        _advance(delivery, [result], delivery.parts.pop(0)[1], now)
    elif isinstance(result, list):
        _compare(delivery, result, now)
    elif result is None or (attempt.call == Call.READ and not result.failure.passes):
        _proceed_blind(book, delivery, attempt.bot)
    else:
        _fail(delivery, attempt, result, now)


def _release(book: Ledger, delivery: Delivery) -> None:
    delivery.holder = ""
    deliveries.save(book, delivery)
    book.change.sendable.discard(delivery.pk)
    if delivery.due_at and delivery.due_at > book.now:
        nudge(deliver, delivery.pk, at=delivery.due_at)
    elif not delivery.due_at and (behind := _in_line_with(delivery).filter(pk__gt=delivery.pk, holder="").first()):
        Delivery.objects.filter(pk=behind.pk).update(due_at=book.now)
        book.change.sendable.add(behind.pk)


def _in_line_with(delivery: Delivery) -> QuerySet[Delivery]:
    """A turn's replies arrive in order, and so do a chat's proactive ones. Neither waits for a notice of ours."""
    line = Delivery.objects.filter(due_at__isnull=False, source=delivery.source_id, turn=delivery.turn_id)
    line = line.filter(platform=delivery.platform, channel=delivery.channel, thread=delivery.thread)
    return line.filter(kind__in=SPOKEN_BY_AGENT if delivery.from_agent else [delivery.kind])


def _needs_lookup(delivery: Delivery, bot: Platform, now: datetime) -> bool:
    """Our own nonce makes a repeat harmless for a while. Someone else's send has no nonce of ours."""
    if delivery.doubt_since is None or _is_labelled(delivery):
        return False
    return not delivery.parts or now - delivery.doubt_since >= bot.style.repeat_safe_for


def _is_labelled(delivery: Delivery) -> bool:
    return bool(delivery.parts) and delivery.parts[0][0].startswith(REPEAT_LABEL)


def _nonce(delivery: Delivery) -> str:
    return f"{delivery.nonce}{delivery.arrived:x}"


def _prepare(book: Ledger, delivery: Delivery, bot: Platform, label: str = "") -> None:
    """Fix the parts before the first is sent, so that a resend says exactly the same."""
    if delivery.parts and not label:
        return
    turn, footer = None if delivery.proactive else delivery.turn, ""
    if turn:
        settings = book.settings(turn)
        answers_by_tool = delivery.kind == DeliveryKind.TOOL and settings.visible_replies == "message_tool_only"
        footer = receipt_for(turn, settings) if delivery.kind == DeliveryKind.FINAL or answers_by_tool else ""
        delivery.reply_to = (
            "" if turn.direct else turn.messages.order_by("pk").values_list("key", flat=True).last() or ""
        )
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


def _fail(delivery: Delivery, attempt: Attempt, error: PlatformError, now: datetime) -> None:
    delivery.log_attempt(now, error.failure, str(error))
    delivery.reason = str(error)
    if not error.failure.may_have_landed:
        delivery.doubt_since = attempt.earlier_doubt
    if error.failure == Failure.UNKNOWN and attempt.call == Call.SEND:
        delivery.state = DeliveryState.UNKNOWN
    unanswered = sum(entry["outcome"] == Failure.UNKNOWN for entry in delivery.attempts)
    if not error.failure.passes or (_is_labelled(delivery) and unanswered >= MOST_BLIND_SENDS):
        _give_up(delivery, now, str(error))
    elif error.failure == Failure.LIMITED:
        delivery.due_at = pacing.pause(attempt.bot, attempt.chat, error, now)
    else:
        delivery.due_at = now + backoff(now + RETRY_FOR - (delivery.expires_at or now))


def _give_up(delivery: Delivery, now: datetime, reason: str) -> None:
    if delivery.message_ids:
        state = DeliveryState.PARTIAL
    elif delivery.doubt_since and not delivery.parts:  # a rescue that never got to look
        state = DeliveryState(delivery.reported) if delivery.reported == "failed" else DeliveryState.UNKNOWN
    else:
        unanswered = any(entry["outcome"] == Failure.UNKNOWN for entry in delivery.attempts)
        state = DeliveryState.UNKNOWN if delivery.doubt_since and unanswered else DeliveryState.FAILED
    log.warning("A message for %s %s is %s: %s", delivery.platform, delivery.channel, state, reason)
    delivery.settle(state, now, reason)


def _why_unwritable(chat: Chat) -> str:
    if chat.platform not in platforms.NAMES:
        return f"openclaw-web cannot write to {chat.platform}."
    return f"This bot account has no token. Set {platforms.token_variable(chat.platform, chat.account)}."
