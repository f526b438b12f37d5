"""Moves a delivery from one phase to the next, and passes on what that means for its turn, its agent and the feed."""

import logging

from lifecycle import sql
from lifecycle.core.delivery import Phase, Step, Trigger, advance
from lifecycle.core.note import News
from lifecycle.core.states import ActivityKind
from lifecycle.ledger import delivery_incidents
from lifecycle.ledger.ledger import Ledger
from lifecycle.models import Delivery, Turn

log = logging.getLogger(__name__)


def take_step(ledger: Ledger, delivery: Delivery, step: Step) -> None:
    before = delivery.phase
    if not advance(delivery, step, ledger.now):
        return
    if not Phase(delivery.phase).is_sending:
        delivery.release(None)
    elif delivery.due_at is None:
        delivery.due_at = ledger.now
    if delivery.from_agent:
        _tell_agent(ledger, delivery)
    delivery_incidents.follow(ledger, delivery, Phase(before), step.trigger)
    if delivery.phase == before:
        return
    if delivery.phase == Phase.DELIVERED and delivery.from_agent:
        if turn := answered_turn(ledger, delivery):
            turn.record.overdue_counts_from = ledger.now  # only a reply that arrived restarts the overdue clock
        _make_good_earlier_losses(ledger, delivery)
    elif delivery.phase in (Phase.FAILED, Phase.PARTIAL) and not answered_turn(ledger, delivery):
        _announce_loss(ledger, delivery)


def give_up(ledger: Ledger, delivery: Delivery, reason: str) -> None:
    take_step(ledger, delivery, Step(Trigger.GIVE_UP, reason))
    log.warning("Gave up on a message for %s %s: %s", delivery.platform, delivery.channel, reason)


def send_again(ledger: Ledger, delivery: Delivery) -> None:
    """Queue a lost message. Whatever may have landed is looked up first."""
    take_step(ledger, delivery, Step(Trigger.CHECK if delivery.unconfirmed_since else Trigger.SEND))


def answered_turn(ledger: Ledger, delivery: Delivery) -> Turn | None:
    """The turn whose state depends on this delivery."""
    return ledger.turn_of(delivery) if delivery.from_agent and not delivery.proactive else None


def same_words_in_turn(ledger: Ledger, delivery: Delivery) -> list[Delivery]:
    """The turn's other replies that say the same in the same chat, since its latest request."""
    turn = ledger.turn_of(delivery)
    if turn is None or turn.record.replies < 2:
        return []
    same = {name: getattr(delivery, name) for name in ("digest", "channel", "turn_id", "platform", "thread")}
    since = turn.record.asked_again_at
    others = [other for other in ledger.find_deliveries(**same) if other is not delivery and other.from_agent]
    if since is None:
        return others
    return [other for other in others if (other.said_at >= since) == (delivery.said_at >= since)]


def _tell_agent(ledger: Ledger, delivery: Delivery) -> None:
    """Note what the agent should now be told. A send that is still being retried has not arrived either."""
    phase = Phase(delivery.phase)
    if phase.is_settled and phase != Phase.DELIVERED and _has_arrived_otherwise(ledger, delivery):
        _mark(ledger, delivery, News.DELIVERED)
    elif phase.is_settled:
        _mark(ledger, delivery, News(phase))
    elif phase.is_sending and (delivery.reason or delivery.unconfirmed_since):
        _mark(ledger, delivery, News.UNKNOWN)


def _has_arrived_otherwise(ledger: Ledger, delivery: Delivery) -> bool:
    return any(other.phase == Phase.DELIVERED for other in same_words_in_turn(ledger, delivery))


def _mark(ledger: Ledger, delivery: Delivery, news: News) -> None:
    if news != News.DELIVERED:
        delivery.news = news
    else:
        delivery.news = News.PROACTIVE if delivery.proactive and delivery.phase == Phase.DELIVERED else ""
    arrived = delivery.arrived if news == News.PARTIAL else 0
    last = delivery.marks[-1][1:] if delivery.marks else [News.DELIVERED, 0]
    if [news, arrived] != last:
        delivery.marks.append([ledger.now.isoformat(), news.value, arrived])


def _make_good_earlier_losses(ledger: Ledger, arrived: Delivery) -> None:
    """The user now has these words, so an earlier message that failed to bring them is no longer missing."""
    if not arrived.text.strip():
        return
    for earlier in same_words_in_turn(ledger, arrived):
        if earlier.phase not in (Phase.DELIVERED, Phase.WITHHELD) and not earlier.holder and arrived.message_ids:
            take_step(ledger, earlier, Step(Trigger.ARRIVED, "", tuple(arrived.message_ids), len(earlier.text)))
    same = {name: getattr(arrived, name) for name in ("digest", "channel", "platform", "thread", "agent")}
    for earlier in ledger.find_deliveries(**same, news=sql.NOT_EMPTY):
        if earlier.news != News.PROACTIVE:
            _mark(ledger, earlier, News.DELIVERED)


def _announce_loss(ledger: Ledger, delivery: Delivery) -> None:
    """No turn's state will speak for this one. An activity post has no source, so its loss causes no other post."""
    headline = f"{'A proactive message' if delivery.proactive else 'A notice'} could not be delivered"
    turn = ledger.turn_of(delivery)
    # A hundred messages that are lost for one reason are one piece of news.
    if delivery.source_id and not ledger.has_just_said(headline, delivery.reason, turn):
        ledger.add_activity(ActivityKind.DELIVERY_FAILED, headline, delivery.reason, turn=turn, delivery=delivery)
