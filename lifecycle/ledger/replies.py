"""An agent's messages: those that it hands to us to send, and those that it reports having sent itself."""

from datetime import datetime, timedelta
from typing import Any

from lifecycle import sql
from lifecycle.core import events
from lifecycle.core.delivery import Phase, Step, Trigger
from lifecycle.core.events import DEFAULT_AGENT, Chat
from lifecycle.core.moments import is_after
from lifecycle.core.note import News
from lifecycle.core.states import DeliveryKind
from lifecycle.core.text import is_silence
from lifecycle.ledger import deliveries, routing
from lifecycle.ledger.ledger import Ledger, digest_of
from lifecycle.models import Delivery, Turn

NO_PROOF = "It was reported as delivered, but without the platform's message id."
KEPT_BACK = "The agent did not send it, and gave no reason."
SHARED_KEY = "Two chats were using this turn's key at once, and the reply did not say which it was for."
# More than any mistake about a time zone could account for.
_STALE_AFTER = timedelta(hours=13)


def record(ledger: Ledger, turn: Turn | None, event: events.Outgoing) -> None:
    if turn and turn.record.shares_key and not event.chat:
        _record_without_chat(ledger, turn, event)
    elif isinstance(event, events.ReplyReported):
        _record_report(ledger, turn, event)
    elif not is_silence(event.text):
        delivery = _add(ledger, turn, event)
        if turn is None and ledger.now - delivery.said_at > _STALE_AFTER:
            deliveries.give_up(ledger, delivery, "It reached us too long after it was written.")
        else:
            routing.route(ledger, delivery)


def follow_turn(ledger: Ledger, turn: Turn) -> None:
    """Bring a turn's messages along once it has learnt its chat, its agent or its conversation."""
    for delivery in ledger.find_deliveries(turn_id=turn.pk) if turn.record.has_deliveries else ():
        if delivery.reason == SHARED_KEY:
            continue
        if turn.is_asked:
            delivery.agent = delivery.agent or turn.agent
        if delivery.proactive:
            continue
        delivery.conversation = turn.conversation
        if not delivery.platform and turn.is_asked:
            _place(ledger, delivery, turn.chat)
        elif turn.platform and delivery.place != turn.place:
            delivery.proactive, delivery.conversation = True, ""
            if delivery.phase == Phase.DELIVERED:
                delivery.news = News.PROACTIVE
    if turn.platform and turn.conversation:
        # Whoever wrote here unasked could not know which conversation would come next.
        here = {"platform": turn.platform, "channel": turn.channel, "thread": turn.thread, "agent": turn.agent}
        for delivery in ledger.find_deliveries(news=sql.NOT_EMPTY, conversation="", proactive=True, **here):
            delivery.conversation = turn.conversation


def conclude(ledger: Ledger, delivery: Delivery, message_id: str = "") -> None:
    """Take the latest report as final, and begin a rescue if it asked for one."""
    if delivery.reported == "delivered" and (message_id or not delivery.platform):
        ids = (message_id,) if message_id else ()
        deliveries.take_step(ledger, delivery, Step(Trigger.ARRIVED, "", ids, len(delivery.text)))
        return
    if delivery.reported == "withheld":
        is_tool_only = ledger.settings(delivery).visible_replies == "message_tool_only"
        reason = delivery.reason or (routing.WITHHELD if is_tool_only else KEPT_BACK)
        deliveries.take_step(ledger, delivery, Step(Trigger.REPORTED_WITHHELD, reason))
        return
    if delivery.kind == DeliveryKind.FINAL and delivery.text.strip() and routing.drop_if_repeat(ledger, delivery):
        return
    may_rescue = routing.may_rescue(ledger, delivery) if delivery.rescue else False
    if may_rescue is None:
        deadline = ledger.now + routing.LOOK_AGAIN
        deliveries.take_step(ledger, delivery, Step(Trigger.PRESUMED, delivery.reason, deadline=deadline))
        return
    trigger = Trigger.REPORTED_FAILED if delivery.reported == "failed" else Trigger.REPORTED_UNKNOWN
    reason = NO_PROOF if delivery.reported == "delivered" else delivery.reason
    # Its sender may have got it through after all, at any time since it was asked.
    turn = ledger.turn_of(delivery)
    asked_at = turn.opened_at if turn else min(delivery.said_at, delivery.created_at) - routing.REPORT_LAG
    rescue = may_rescue and bool(delivery.platform) and bool(delivery.text.strip())
    deliveries.take_step(ledger, delivery, Step(trigger, reason, sent_at=asked_at, rescue=rescue))


def _record_without_chat(ledger: Ledger, turn: Turn, event: events.Outgoing) -> None:
    """Keep a reply that could be for either of two chats where only an admin sees it."""
    if not is_silence(event.text):
        delivery = _add(ledger, turn, event)
        delivery.platform, delivery.channel, delivery.thread, delivery.agent = "", "", "", None
        trigger = Trigger.REPORTED_UNKNOWN if isinstance(event, events.ReplyReported) else Trigger.GIVE_UP
        deliveries.take_step(ledger, delivery, Step(trigger, SHARED_KEY))


def _add(ledger: Ledger, turn: Turn | None, event: events.Outgoing) -> Delivery:
    said_at = event.at or (turn.record.last_at if turn else ledger.now)
    delivery = ledger.add_delivery(event.wording, kind=event.kind, said_at=said_at, **_address(turn, event))
    if turn:
        turn.record.replies += 1
        turn.record.has_deliveries = True
    if chat := _destination(turn, event):
        delivery.move_to(chat)
    return delivery


def _destination(turn: Turn | None, event: events.Outgoing) -> Chat | None:
    if turn and turn.platform and not _is_elsewhere(turn, event):
        return turn.chat
    return event.chat


def _is_elsewhere(turn: Turn, event: events.Outgoing) -> bool:
    return event.chat is not None and bool(turn.platform) and event.chat.place != turn.place


def _address(turn: Turn | None, event: events.Outgoing) -> dict[str, Any]:
    """Whose message this is, and in which conversation."""
    if turn is None:
        agent = event.agent or DEFAULT_AGENT
        return {"turn_id": None, "agent": agent, "conversation": event.conversation, "proactive": True}
    elsewhere = _is_elsewhere(turn, event)
    return {
        "turn_id": turn.pk,
        "agent": event.agent or (turn.agent if turn.is_asked else None),
        "conversation": "" if elsewhere else turn.conversation,
        "proactive": elsewhere,
    }


def _place(ledger: Ledger, delivery: Delivery, chat: Chat | None) -> None:
    """Give a chat to a message that came before the request that it answers."""
    if delivery.phase == Phase.DELIVERED and not delivery.reported:
        return  # it answered a request that had no chat
    delivery.created_at = ledger.tick()
    if chat:
        delivery.move_to(chat)
    if not delivery.reported:
        deliveries.take_step(ledger, delivery, Step(Trigger.HOLD))
        routing.route(ledger, delivery)
    elif delivery.phase != Phase.AWAITING_REPORT and not delivery.message_ids:
        conclude(ledger, delivery)


def _record_report(ledger: Ledger, turn: Turn | None, report: events.ReplyReported) -> None:
    earlier = _reported_before(ledger, turn, report)
    if earlier and not _supersedes(report, earlier, ledger.now):
        return
    is_attachment = bool(report.message) and not report.text.strip()
    if is_silence(report.text) and not is_attachment:
        if earlier:  # what was presumed to be a reply turned out to be silence
            ledger.remove_delivery(earlier)
        return
    delivery = earlier or _add(ledger, turn, report)
    if earlier:
        ledger.set_text(delivery, report.wording)
    delivery.key, delivery.kind = report.reply or delivery.key, report.kind
    delivery.reported, delivery.reported_at, delivery.rescue = report.outcome, report.at or ledger.now, report.rescue
    if _is_proof(report):
        conclude(ledger, delivery, report.message)
        return
    deadline = ledger.now + timedelta(seconds=report.after or 0)
    deliveries.take_step(ledger, delivery, Step(Trigger.PRESUMED, report.error, deadline=deadline))
    if not report.after:
        conclude(ledger, delivery)


def _reported_before(ledger: Ledger, turn: Turn | None, report: events.ReplyReported) -> Delivery | None:
    """Find the reply that a report is about. A sender's key counts only within one turn, chat and agent."""
    if turn and not turn.record.replies:
        return None
    address, chat = _address(turn, report), _destination(turn, report)
    places = {("", "", ""), chat.place if chat else ("", "", "")}
    same = {"key": report.reply} if report.reply else {"digest": digest_of(report.wording), "kind": report.kind}
    here = {"turn_id": address["turn_id"], "channel": {channel for _, channel, _ in places}}
    candidates = [
        row
        for row in ledger.find_deliveries(**same, **here, reported=sql.NOT_EMPTY)
        if row.place in places and (row.agent == address["agent"] or not (row.agent and address["agent"]))
    ]
    if turn:
        candidates = [row for row in candidates if not _answered_an_earlier_request(row, report, turn)]
    if not report.reply:
        candidates = [row for row in candidates if _could_be_the_same(row, report, turn, ledger.now)]
    return candidates[-1] if candidates else None


def _answered_an_earlier_request(earlier: Delivery, report: events.ReplyReported, turn: Turn) -> bool:
    """Whether a request came between a settled reply and this report, which is then about a new reply."""
    asked_at = turn.record.asked_again_at
    if earlier.in_progress or not is_after(asked_at, earlier.said_at) or (report.at and is_after(asked_at, report.at)):
        return False
    if report.message and report.message in earlier.message_ids:
        return False
    return earlier.phase == Phase.DELIVERED or earlier.digest != digest_of(report.wording)


def _could_be_the_same(earlier: Delivery, report: events.ReplyReported, turn: Turn | None, now: datetime) -> bool:
    """Without a key, the same words to the same place are the same reply, unless each has an id of its own."""
    if report.message and earlier.message_ids and report.message not in earlier.message_ids:
        return False
    if turn:
        return not is_after(turn.record.reopened_at, earlier.said_at)
    return earlier.conversation == report.conversation and earlier.created_at >= now - routing.REPORT_LAG


def _supersedes(report: events.ReplyReported, delivery: Delivery, now: datetime) -> bool:
    """Proof beats all, a plain report beats a presumption, and otherwise the later one wins."""
    if delivery.phase == Phase.DELIVERED and delivery.message_ids:
        return False
    if _is_proof(report):
        return True
    if delivery.expires_at:
        return False  # our rescue has begun, and knows better
    if delivery.phase == Phase.AWAITING_REPORT and report.after is None:
        return True
    return (report.at or now) >= (delivery.reported_at or now)


def _is_proof(report: events.ReplyReported) -> bool:
    return report.outcome == "delivered" and bool(report.message)
