"""One call on behalf of a delivery: what to send, and which step of the state machine each result is."""

from dataclasses import dataclass, replace
from datetime import datetime

from lifecycle import sql
from lifecycle.core.delivery import RETRY_FOR, Outcome, Phase, Step, Trigger
from lifecycle.core.events import Chat
from lifecycle.core.states import DeliveryKind
from lifecycle.ledger import Ledger, deliveries, notices
from lifecycle.models import Delivery, DeliveryAttempt, DeliveryPart
from narration.core import copies, markup, splitting
from narration.core.calls import Call, CallResult, Failure, History, PlatformError, Posted, Sent, backoff
from narration.delivery import history
from narration.platforms.base import Outgoing, Platform
from narration.platforms.rate_limits import RateLimiter
from narration.progress.receipts import receipt_for

REPEAT_LABEL = "(This may be a repeat.)\n"
# Where nothing can be looked up, each unanswered send may be one more copy in the chat.
MOST_BLIND_SENDS = 3

_AFTER_A_SEND = {Failure.FAULT: Trigger.SERVER_ERROR, Failure.UNKNOWN: Trigger.NO_RESPONSE}


@dataclass(frozen=True, slots=True)
class DeliveryCall:
    bot: Platform
    chat: Chat
    attempt: DeliveryAttempt
    part: DeliveryPart | None  # the next; None for a rescue that has yet to look in the chat
    message: Outgoing | None  # None for a read of the chat's history
    read_since: datetime
    answers: str  # for a rescue's look in the chat, the id of the request


def next_call(delivery: Delivery, bot: Platform, now: datetime) -> Call:
    """Our own nonce makes a repeat harmless for a while. Someone else's send has no nonce of ours."""
    if delivery.phase in (Phase.QUEUED, Phase.REPEATING) or delivery.unconfirmed_since is None:
        return Call.SEND
    if now - delivery.unconfirmed_since < bot.style.repeat_safe_for and _next_part(delivery):
        return Call.SEND
    return Call.READ


def begin(ledger: Ledger, delivery: Delivery, bot: Platform, chat: Chat, call: Call) -> DeliveryCall:
    """Write the attempt down. From here until its result is recorded, a send may have landed."""
    attempt = DeliveryAttempt(delivery_id=delivery.pk, at=ledger.now, is_send=call == Call.SEND)
    sql.insert([attempt])
    part, message = _next_part(delivery), None
    if attempt.is_send:
        part = part or _split(ledger, delivery, bot)
        reply_to = "" if delivery.message_ids else delivery.reply_to
        quiet = delivery.kind not in (DeliveryKind.FINAL, DeliveryKind.TOOL)
        message = Outgoing(part.text, _nonce(delivery), reply_to, quiet, escaped=not delivery.from_agent)
        if not delivery.message_ids and (mentions := notices.mentions_in_warning(delivery)) is not None:
            message = replace(message, is_warning=True, mentions=mentions if part.text.startswith(mentions) else "")
    answers = "" if part else history.request_of(deliveries.answered_turn(ledger, delivery))
    return DeliveryCall(bot, chat, attempt, part, message, delivery.unconfirmed_since or ledger.now, answers)


async def call_platform(request: DeliveryCall) -> CallResult:
    if request.message:
        return Sent(await request.bot.send(request.chat, request.message))
    return await history.read(request.bot, request.chat, request.read_since, request.answers)


def record_result(
    ledger: Ledger, delivery: Delivery, request: DeliveryCall, result: CallResult, limiter: RateLimiter
) -> None:
    match result:
        case Sent(message_id):
            _log(request.attempt, Outcome.LANDED)
            _part_arrived(ledger, delivery, request, [message_id])
        case History(None):
            _proceed_blind(ledger, delivery, request)
        case History(posted) if posted is not None:
            _compare(ledger, delivery, request, history.unexplained(posted, request.chat, request.read_since))
        case PlatformError() if not (request.message or result.failure.passes):
            _proceed_blind(ledger, delivery, request)
        case PlatformError():
            _fail(ledger, delivery, request, result, limiter)


def record_interruption(ledger: Ledger, delivery: Delivery) -> None:
    """Note that a worker died during its call, which may have landed."""
    delivery.release(ledger.now)
    for attempt in sql.fetch(DeliveryAttempt, delivery_id=delivery.pk, outcome=""):
        _log(attempt, Outcome.UNKNOWN, "The worker stopped during the call.")
        if attempt.is_send:
            deliveries.take_step(ledger, delivery, Step(Trigger.NO_RESPONSE, attempt.detail, sent_at=attempt.at))


def _nonce(delivery: Delivery) -> str:
    return f"{delivery.nonce}{delivery.arrived:x}"


def _next_part(delivery: Delivery) -> DeliveryPart | None:
    return delivery.parts.order_by("pk").first()


def _log(attempt: DeliveryAttempt, outcome: Outcome, detail: str = "") -> None:
    attempt.outcome, attempt.detail = outcome, detail
    sql.update([attempt], ("outcome", "detail"))


def _split(ledger: Ledger, delivery: Delivery, bot: Platform, label: str = "") -> DeliveryPart:
    """Store what has not arrived as parts, with `label` before the first, and return that one."""
    footer, room = "", bot.limit - len(label)
    turn = ledger.turn_of(delivery)
    if turn and not delivery.proactive:
        settings = ledger.settings(turn)
        answers_by_tool = delivery.kind == DeliveryKind.TOOL and settings.visible_replies == "message_tool_only"
        if delivery.kind == DeliveryKind.FINAL or answers_by_tool:
            footer = receipt_for(turn, settings)
        if not turn.direct:
            delivery.reply_to = turn.messages.order_by("pk").values_list("key", flat=True).last() or ""
    if delivery.kind == DeliveryKind.NOTICE:  # plain text, of which one message is enough
        first = splitting.split(markup.escape(delivery.text), room, size=bot.size)[0]
        pieces = [first._replace(end=len(delivery.text))]
    else:
        pieces = splitting.split(delivery.text, room, footer, bot.size, start=delivery.arrived)
    parts = [DeliveryPart(delivery_id=delivery.pk, text=text, end=end) for text, end in pieces]
    parts[0].text = label + parts[0].text
    sql.insert(parts)
    return parts[0]


def _part_arrived(ledger: Ledger, delivery: Delivery, request: DeliveryCall, message_ids: list[str]) -> None:
    assert request.part
    request.part.delete()
    trigger = Trigger.PART_ARRIVED if delivery.parts.filter(end__gt=request.part.end).exists() else Trigger.ARRIVED
    deliveries.take_step(ledger, delivery, Step(trigger, "", tuple(message_ids), request.part.end))


def _compare(ledger: Ledger, delivery: Delivery, request: DeliveryCall, posted: list[Posted]) -> None:
    """Skip whatever the chat already has."""
    if request.part:
        arrived, ids = request.part.end, copies.of_own_send(request.part.text, _nonce(delivery), posted)
    else:
        arrived, ids = copies.find(delivery.text, posted)
    if not ids:
        _log(request.attempt, Outcome.ABSENT, "The chat's history has no copy.")
        deliveries.take_step(ledger, delivery, Step(Trigger.NO_COPY))
        return
    _log(request.attempt, Outcome.FOUND, "The chat's history has a copy.")
    if request.part:
        _part_arrived(ledger, delivery, request, ids)
    else:
        trigger = Trigger.PART_ARRIVED if delivery.text[arrived:].strip() else Trigger.ARRIVED
        deliveries.take_step(ledger, delivery, Step(trigger, "", tuple(ids), arrived))


def _proceed_blind(ledger: Ledger, delivery: Delivery, request: DeliveryCall) -> None:
    """Nobody can say whether it landed. An answer is worth the risk of a labelled repeat.

    Our own words are worth it only after server errors, which seldom leave a copy.
    """
    reason = f"{request.bot.title} cannot show whether it arrived."
    _log(request.attempt, Outcome.UNVERIFIABLE, reason)
    if delivery.from_agent or delivery.phase == Phase.RETRYING:
        delivery.parts.all().delete()
        _split(ledger, delivery, request.bot, REPEAT_LABEL)
        deliveries.take_step(ledger, delivery, Step(Trigger.UNVERIFIABLE, reason))
    else:
        deliveries.give_up(ledger, delivery, reason)


def _fail(
    ledger: Ledger, delivery: Delivery, request: DeliveryCall, error: PlatformError, limiter: RateLimiter
) -> None:
    now, reason = ledger.now, str(error)
    _log(request.attempt, Outcome(error.failure), reason)
    if request.message and error.failure.may_have_landed:
        step = Step(_AFTER_A_SEND[error.failure], reason, sent_at=request.attempt.at)
    else:
        step = Step(Trigger.NOT_SENT, reason)
    if not error.failure.passes or _has_repeated_enough(delivery):
        deliveries.give_up(ledger, delivery, reason)
        return
    deliveries.take_step(ledger, delivery, step)
    if error.failure == Failure.LIMITED:
        delivery.release(limiter.pause(request.bot, request.chat, error))
    else:
        delivery.release(now + backoff(now + RETRY_FOR - (delivery.expires_at or now)))


def _has_repeated_enough(delivery: Delivery) -> bool:
    if delivery.phase != Phase.REPEATING:
        return False
    return delivery.attempts.filter(is_send=True, outcome=Outcome.UNKNOWN).count() >= MOST_BLIND_SENDS
