"""Decides whether a message that is ours to send is sent, withheld, or held until we know enough to decide."""

from datetime import timedelta

from lifecycle.core.delivery import LOST, Phase, Step, Trigger
from lifecycle.core.states import DeliveryKind
from lifecycle.ledger import deliveries, names
from lifecycle.ledger.ledger import Ledger
from lifecycle.models import Delivery, Turn
from lifecycle.models.common import InChat

WITHHELD = "This channel shows only what the agent sends with its message tool."
NO_DESTINATION = "No message.received has said which chat this turn is in."
NO_PARENT = "We could not learn which channel's settings apply in this chat."
# How long an event may come after what it describes, such as a request after its reply.
REPORT_LAG = timedelta(minutes=2)
# A message that waits for a channel lookup is routed when that ends, and this often in case the end is missed.
LOOK_AGAIN = timedelta(seconds=2)
# The key of a notice that is optional, and the setting that asks for it.
_NOTICE_SETTINGS = {"timeout": "notify_timeout", "subagent": "notify_subagents"}


def route(ledger: Ledger, delivery: Delivery) -> None:
    """Move an unrouted delivery on, if we can yet."""
    turn = ledger.turn_of(delivery)
    if not delivery.platform and turn and not turn.is_asked:
        deliveries.take_step(ledger, delivery, Step(Trigger.HOLD, deadline=delivery.created_at + REPORT_LAG))
    elif delivery.kind == DeliveryKind.NOTICE:
        _route_notice(ledger, delivery)
    elif turn and delivery.kind == DeliveryKind.FINAL:
        _route_final(ledger, delivery, turn)
    elif turn and delivery.kind == DeliveryKind.ERROR and turn.record.error_told and not delivery.proactive:
        deliveries.take_step(ledger, delivery, Step(Trigger.WITHHOLD, "The asker had already been told of the error."))
    else:
        _send(ledger, delivery)


def on_deadline(ledger: Ledger, delivery: Delivery) -> None:
    if delivery.platform:
        route(ledger, delivery)
    else:
        deliveries.give_up(ledger, delivery, NO_DESTINATION)


def retry(ledger: Ledger, delivery_id: int) -> bool:
    """Try a lost message again at an operator's request. Return whether it was lost."""
    [delivery] = ledger.find_deliveries(id=delivery_id)
    if not delivery.can_retry:
        return False
    if delivery.reported or delivery.expires_at:
        deliveries.send_again(ledger, delivery)
        return True
    turn = ledger.turn_of(delivery)
    for chat in (delivery.chat, turn.chat if turn else None):
        names.want_lookup(ledger, chat)
    deliveries.take_step(ledger, delivery, Step(Trigger.HOLD))
    route(ledger, delivery)
    return True


def _route_final(ledger: Ledger, delivery: Delivery, turn: Turn) -> None:
    """Send or withhold a final. The turn's own chat is checked first, so naming another does not bypass its setting."""
    for row in [turn, delivery] if delivery.proactive else [delivery]:
        policies = _reply_policies(ledger, row)
        if len(policies) > 1:
            _await_parent(ledger, delivery, row)
            return
        if policies == {"message_tool_only"}:
            if row is turn and (home := turn.chat):  # so that no other chat's delivery note quotes it
                delivery.move_to(home)
                delivery.proactive, delivery.conversation = False, turn.conversation
            _withhold(ledger, delivery)
            return
    if not drop_if_repeat(ledger, delivery):
        _send(ledger, delivery)


def may_rescue(ledger: Ledger, delivery: Delivery) -> bool | None:
    """Whether we may post what someone else failed to. None while we wait to learn its channel's settings."""
    if delivery.kind != DeliveryKind.FINAL or delivery.turn_id is None:
        return True
    policies = _reply_policies(ledger, delivery)
    channel = ledger.levels.channel(delivery.platform, delivery.channel)
    if len(policies) > 1 and not (channel and channel.lookup_error):
        names.want_lookup(ledger, delivery.chat)
        return None
    return policies == {"automatic"}


def drop_if_repeat(ledger: Ledger, delivery: Delivery) -> bool:
    """Drop a final that the turn has sent before, as after a model failover. If that one was lost, it is retried."""
    for earlier in deliveries.same_words_in_turn(ledger, delivery):
        if earlier.kind != delivery.kind and not delivery.reported:
            continue
        is_ours = earlier.expires_at is not None
        if earlier.phase == Phase.DELIVERED or is_ours:
            ledger.remove_delivery(delivery)
            if earlier.phase in LOST:
                deliveries.send_again(ledger, earlier)
            return True
    return False


def notice_policies(ledger: Ledger, row: InChat, key: str) -> set[bool]:
    """Each answer that this chat's settings could give to whether a notice with this key is wanted."""
    if key not in _NOTICE_SETTINGS:
        return {True}
    return {getattr(each, _NOTICE_SETTINGS[key]) for each in ledger.levels.possible(row.platform, row.channel)}


def _reply_policies(ledger: Ledger, row: InChat) -> set[str]:
    """Each value that `visible_replies` could have in this chat."""
    return {settings.visible_replies for settings in ledger.levels.possible(row.platform, row.channel)}


def _route_notice(ledger: Ledger, delivery: Delivery) -> None:
    wanted = notice_policies(ledger, delivery, delivery.key)
    if not delivery.platform or wanted == {False}:
        ledger.remove_delivery(delivery)
    elif wanted == {True}:
        _send(ledger, delivery)
    else:
        _await_parent(ledger, delivery, delivery)


def _withhold(ledger: Ledger, delivery: Delivery) -> None:
    if any(earlier.phase == Phase.WITHHELD for earlier in deliveries.same_words_in_turn(ledger, delivery)):
        ledger.remove_delivery(delivery)
    else:
        deliveries.take_step(ledger, delivery, Step(Trigger.WITHHOLD, WITHHELD))


def _send(ledger: Ledger, delivery: Delivery) -> None:
    if delivery.platform:
        deliveries.take_step(ledger, delivery, Step(Trigger.SEND))
    else:  # the dashboard is its only destination
        deliveries.take_step(ledger, delivery, Step(Trigger.ARRIVED, arrived=len(delivery.text)))


def _await_parent(ledger: Ledger, delivery: Delivery, row: InChat) -> None:
    channel = ledger.levels.channel(row.platform, row.channel)
    if channel and channel.lookup_error:
        deliveries.give_up(ledger, delivery, f"{NO_PARENT} {channel.lookup_error}")
    else:
        names.want_lookup(ledger, row.chat)
        deliveries.take_step(ledger, delivery, Step(Trigger.HOLD, deadline=ledger.now + LOOK_AGAIN))
