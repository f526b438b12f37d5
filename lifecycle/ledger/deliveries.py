"""Delivery records: those that events bring, our own notices, and what each means for its turn and its agent."""

from datetime import datetime, timedelta

from lifecycle import db, signals
from lifecycle.core import events
from lifecycle.core.events import Chat
from lifecycle.core.facts import Answer
from lifecycle.core.states import ActivityKind, DeliveryKind, DeliveryState
from lifecycle.core.text import is_silence
from lifecycle.ledger.book import Book
from lifecycle.models import Delivery, Turn
from lifecycle.models.turns import DEFAULT_AGENT

WITHHELD = "This channel shows only what the agent sends with its message tool."
NO_PROOF = "It was reported as delivered, but without the platform's message id."
NO_DESTINATION = "No message.received has said which chat this turn is in."
# An event can come long after what it describes.
_REPORT_LAG = timedelta(minutes=2)
# More than any mistake about a time zone could account for.
_STALE_AFTER = timedelta(hours=13)
_SAME_REPLY = ("agent", "conversation", "platform", "channel", "thread", "kind", "text")


def record(book: Book, turn: Turn | None, event: events.Outgoing) -> None:
    if isinstance(event, events.ReplyReported):
        _record_report(book, turn, event)
    elif not is_silence(event.text):
        delivery = _new(book, turn, event)
        _route(book, delivery, turn)
        save(book, delivery)


def follow_turn(book: Book, turn: Turn) -> None:
    """Bring the turn's replies along once it has learnt its chat, agent or conversation."""
    chat = turn.chat
    if turn.facts.answers or turn.facts.children:
        for delivery in turn.deliveries.filter(proactive=False).order_by("pk"):
            delivery.agent, delivery.conversation = turn.agent, turn.conversation
            if chat and delivery.chat and delivery.chat.place != chat.place:
                delivery.proactive, delivery.conversation = True, ""
                turn.facts.answers.pop(delivery.nonce, None)
            elif not delivery.platform and (chat or turn.facts.asked_at):
                _place(book, delivery, turn, chat)
            save(book, delivery)
    if chat and turn.conversation:
        # Whoever wrote here unasked could not know which conversation would come next.
        unclaimed = Delivery.objects.filter(source=book.source_id, agent=turn.agent, proactive=True, conversation="")
        unclaimed.filter(platform=chat.platform, channel=chat.channel, thread=chat.thread).exclude(fact="").update(
            conversation=turn.conversation
        )


def notify(book: Book, turn: Turn, text: str, key: str = "") -> None:
    """Say something of our own in the turn's chat."""
    if turn.platform or turn.facts.asked_at is None:
        delivery = Delivery(source_id=book.source_id, turn=turn, kind=DeliveryKind.NOTICE, text=text, agent=turn.agent)
        delivery.key, delivery.said_at, delivery.created_at = key, book.now, book.now
        if chat := turn.chat:
            delivery.move_to(chat)
            delivery.queue(book.now)
        save(book, delivery)


def withdraw(turn: Turn, key: str) -> None:
    """Drop a notice that is no longer true, unless it may be in the chat already."""
    unsent = turn.deliveries.filter(kind=DeliveryKind.NOTICE, key=key, state=DeliveryState.PENDING)
    unsent.filter(doubt_since=None).delete()


def post(chat: Chat, kind: DeliveryKind, text: str, now: datetime, *, key: str = "", reply_to: str = "") -> Delivery:
    """Queue a message of our own that belongs to no turn. An activity post is Markdown; a notice is plain text."""
    delivery = Delivery(kind=kind, text=text, said_at=now, created_at=now, key=key, reply_to=reply_to)
    delivery.move_to(chat)
    delivery.queue(now)
    delivery.save()
    signals.announce(signals.Change(sendable=True))
    return delivery


def presume(book: Book, delivery: Delivery) -> None:
    """Nothing more came: the last report stands, or a reply never learnt where to go."""
    if delivery.reported:
        _conclude(book, delivery)
    else:
        delivery.settle(DeliveryState.FAILED, book.now, NO_DESTINATION)
    save(book, delivery)


def retry(book: Book, delivery_id: int) -> bool:
    """Try again at an operator's request. Whatever may have landed is looked up first."""
    delivery = Delivery.objects.get(pk=delivery_id)
    if not delivery.can_retry:
        return False
    delivery.queue(book.now)
    save(book, delivery)
    return True


def save(book: Book, delivery: Delivery) -> None:
    """Store a changed delivery, and pass the news to its turn and its agent's context."""
    if delivery.from_agent:
        _mark(delivery, book.now)
    if delivery.pk:
        db.update_rows([delivery])
    else:
        delivery.save()
    if delivery.due_at and delivery.due_at <= book.now:
        book.change.sendable = True
    just_settled = delivery.settled_at == book.now
    if turn := _turn_of(book, delivery):
        book.moved(turn)
        if delivery.from_agent and not delivery.proactive:
            state = DeliveryState.PENDING if delivery.in_progress else DeliveryState(delivery.state)
            reason = "" if delivery.presume_at else delivery.reason
            turn.facts.answers[delivery.nonce] = Answer(DeliveryKind(delivery.kind), state, delivery.said_at, reason)
            if state == DeliveryState.DELIVERED and just_settled:
                turn.facts.clock_heard = book.now  # only a reply that arrived restarts the overdue clock
            return
    # No turn's state will speak for this one. An activity post has no source, so its failure causes no other.
    if just_settled and delivery.source_id and delivery.state in (DeliveryState.FAILED, DeliveryState.PARTIAL):
        headline = f"{'A proactive message' if delivery.proactive else 'A notice'} could not be delivered"
        book.note_once(ActivityKind.DELIVERY_FAILED, headline, delivery.reason, turn=turn)


def _turn_of(book: Book, delivery: Delivery) -> Turn | None:
    if delivery.turn_id is None:
        return None
    return book.turn(delivery.turn_id)


def _new(book: Book, turn: Turn | None, event: events.Outgoing) -> Delivery:
    home = turn.chat if turn else None
    elsewhere = bool(event.chat and home and event.chat.place != home.place)
    if turn and event.kind == "final" and book.settings(turn).visible_replies == "message_tool_only":
        elsewhere &= isinstance(event, events.ReplyReported)  # it is withheld, and no other chat may hear of it
    delivery = Delivery(source_id=book.source_id, turn=turn, kind=event.kind, text=event.wording)
    delivery.key = event.reply if isinstance(event, events.ReplyReported) else ""
    delivery.proactive = turn is None or elsewhere
    delivery.agent = turn.agent if turn else event.agent or DEFAULT_AGENT
    delivery.conversation = "" if elsewhere else turn.conversation if turn else event.conversation
    delivery.said_at, delivery.created_at = event.at or (turn.facts.last_at if turn else book.now), book.now
    if chat := event.chat if elsewhere else home or event.chat:
        delivery.move_to(chat)
    return delivery


def _place(book: Book, delivery: Delivery, turn: Turn, chat: Chat | None) -> None:
    """It came before the message that it answers, and has waited to learn where to go."""
    delivery.created_at = book.tick()
    if chat:
        delivery.move_to(chat)
    if not delivery.reported:
        _route(book, delivery, turn)
    elif not delivery.presume_at:
        _conclude(book, delivery)


def _route(book: Book, delivery: Delivery, turn: Turn | None) -> None:
    """Decide the fate of a reply that is ours to deliver."""
    if not delivery.platform and not (turn and turn.facts.asked_at):
        delivery.presume_at = book.now + _REPORT_LAG
        return
    if turn and delivery.kind == DeliveryKind.FINAL and book.settings(delivery).visible_replies == "message_tool_only":
        delivery.settle(DeliveryState.WITHHELD, book.now, WITHHELD)
    elif delivery.kind == DeliveryKind.ERROR and turn and turn.facts.error_told and not delivery.proactive:
        delivery.settle(DeliveryState.WITHHELD, book.now, "The asker had already been told of the error.")
    elif turn is None and book.now - delivery.said_at > _STALE_AFTER:
        delivery.settle(DeliveryState.FAILED, book.now, "It reached us too long after it was written.")
    elif delivery.platform:
        delivery.queue(book.now)
    else:
        delivery.settle(DeliveryState.DELIVERED, book.now)  # the dashboard is its only destination


def _record_report(book: Book, turn: Turn | None, report: events.ReplyReported) -> None:
    earlier = _reported_before(book, turn, report)
    if earlier and not _supersedes(report, earlier, book.now):
        return
    attachment_only = report.message and not report.text.strip()
    if attachment_only or not is_silence(report.text):
        delivery = earlier or _new(book, turn, report)
        _take_report(book, delivery, report)
        save(book, delivery)
    elif earlier:  # what was presumed to be a reply turned out to be silence
        if owner := _turn_of(book, earlier):
            owner.facts.answers.pop(earlier.nonce, None)
        earlier.delete()


def _reported_before(book: Book, turn: Turn | None, report: events.ReplyReported) -> Delivery | None:
    """Without a key, the same words to the same place are the same reply, unless each has an id of its own."""
    reports = Delivery.objects.filter(source=book.source_id).exclude(reported="")
    if report.reply:
        return reports.filter(key=report.reply).first()
    if turn and not (turn.facts.answers or report.chat):
        return None
    new = _new(book, turn, report)
    same = reports.filter(turn=turn, **{name: getattr(new, name) for name in _SAME_REPLY})
    recent = (
        same.filter(said_at__gte=turn.facts.reopened_at)
        if turn
        else same.filter(created_at__gte=book.now - _REPORT_LAG)
    )
    candidates = [
        row for row in recent if not (report.message and row.message_ids) or report.message in row.message_ids
    ]
    return max(candidates, key=lambda row: row.pk, default=None)


def _supersedes(report: events.ReplyReported, delivery: Delivery, now: datetime) -> bool:
    """Proof beats all, a plain report beats a presumption, and otherwise the later one wins."""
    if delivery.state == DeliveryState.DELIVERED and delivery.message_ids:
        return False
    if report.outcome == "delivered" and report.message:
        return True
    if delivery.expires_at:
        return False  # our rescue has begun, and knows better
    later = (report.at or now) >= (delivery.reported_at or now)
    return later or (delivery.presume_at is not None and report.after is None)


def _take_report(book: Book, delivery: Delivery, report: events.ReplyReported) -> None:
    delivery.text, delivery.kind, delivery.reason = report.wording, report.kind, report.error
    delivery.reported, delivery.reported_at, delivery.rescue = report.outcome, report.at or book.now, report.rescue
    delivery.message_ids = [report.message] if report.message and report.outcome == "delivered" else []
    if report.after:
        delivery.state, delivery.settled_at = DeliveryState.PENDING, None
        delivery.presume_at = book.now + timedelta(seconds=report.after)
    else:
        _conclude(book, delivery)


def _conclude(book: Book, delivery: Delivery) -> None:
    outcome, reason = DeliveryState(delivery.reported), delivery.reason
    if outcome == DeliveryState.DELIVERED and delivery.platform and not delivery.message_ids:
        outcome, reason = DeliveryState.UNKNOWN, NO_PROOF
    if outcome == DeliveryState.WITHHELD:
        reason = reason or WITHHELD
    delivery.settle(outcome, book.now, reason)
    if outcome in (DeliveryState.FAILED, DeliveryState.UNKNOWN):
        turn = _turn_of(book, delivery)
        # Its sender may have got it through after all, at any time since it was asked.
        asked = turn.opened_at if turn else min(delivery.said_at, delivery.created_at) - _REPORT_LAG
        delivery.doubt_since = asked
        if delivery.rescue and delivery.platform and delivery.text.strip():
            delivery.queue(book.now)


def _mark(delivery: Delivery, now: datetime) -> None:
    """Note what the agent should now be told. A send that is still being retried has not arrived either."""
    if delivery.state == DeliveryState.DELIVERED:
        kind = "delivered"
    elif delivery.state != DeliveryState.PENDING:
        kind = delivery.state
    elif delivery.reason and not delivery.presume_at:
        kind = "unknown"
    else:
        return
    delivery.fact = kind if kind != "delivered" else "proactive" if delivery.proactive else ""
    if kind != (delivery.marks[-1][1] if delivery.marks else "delivered"):
        delivery.marks.append([now.isoformat(), kind])
