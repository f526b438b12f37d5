"""Tells someone who mentions a bot while its agent is down, since the agent cannot."""

import logging
from concurrent.futures import Future
from dataclasses import astuple
from datetime import datetime, timedelta
from functools import partial

from celery import shared_task
from django.db.models import Exists, OuterRef, Q

from lifecycle import clock, db
from lifecycle.background import network
from lifecycle.background.nudges import nudge
from lifecycle.background.sweeps import sweep
from lifecycle.core.events import Chat
from lifecycle.core.states import DeliveryKind, TurnState
from lifecycle.ledger import deliveries
from lifecycle.models import Delivery, Message, Source, Turn
from narration import platforms
from narration.core.calls import Call
from narration.pacing import pacing
from narration.platforms.base import DIRECT, Mention, Platform

log = logging.getLogger(__name__)

NOTICE = "⚠️ The agent is offline and has not seen your message. Please ask again when it is back."
RECONNECT_AFTER = timedelta(minutes=5)
# An agent that has only just died is not yet known to be down.
SECOND_LOOK_SECONDS = 6

_listening: dict[Platform, tuple[Future[None], datetime]] = {}


@sweep(every=2, needs_ears=True)
def keep_listening(now: datetime) -> None:
    """Connect each bot, once a source whose death we could detect has answered someone whom we could tell."""
    answered = Turn.objects.filter(source=OuterRef("pk"), state=TurnState.RESPONDED)
    if not Source.objects.filter(Exists(answered), beat_seconds__isnull=False).exists():
        return
    bots = {bot: account for account in platforms.accounts() if (bot := platforms.bot(*account)) and bot.listens}
    for bot, (listening, since) in list(_listening.items()):
        if bot not in bots or (listening.done() and now - since > RECONNECT_AFTER):
            listening.cancel()
            del _listening[bot]
    for bot in bots.keys() - _listening.keys():
        platform, _ = bots[bot]
        with db.transaction(), pacing(now) as pacer:
            too_often = pacer.take(bot, Chat(platform=platform, channel="gateway"), Call.LISTEN)
        if not too_often:
            _listening[bot] = network.start(_listen(bot, platform)), now


def stop_listening() -> None:
    while _listening:
        _listening.popitem()[1][0].cancel()


@shared_task
def answer_for_the_absent(platform: str, variable: str, heard: tuple[str, str, str, bool], look: int) -> None:
    """Who may talk to the agent is its gateway's decision, so we speak only where it has answered this person."""
    channel, message, sender, direct = heard
    here = Q(channel=DIRECT + sender) | Q(channel=channel) if direct else Q(channel=channel) | Q(thread=channel)
    answered = Turn.objects.filter(here, platform=platform, state=TurnState.RESPONDED, messages__sender=sender)
    latest = answered.select_related("source").order_by("-pk")[:20]
    turn = next((turn for turn in latest if platforms.token_variable(platform, turn.account) == variable), None)
    if turn is None or Message.objects.filter(key=message, turn__platform=platform).exists():
        return
    if not (down_since := turn.source.down_since):
        if look == 1:
            nudge(answer_for_the_absent, platform, variable, tuple(heard), 2, after=SECOND_LOOK_SECONDS)
        return
    key = f"absent {turn.source_id} {down_since:%Y%m%d%H%M%S%f} {channel} {sender}"
    with db.transaction(key):
        if not Delivery.objects.filter(key=key, source=None).exists():
            chat = Chat(platform=platform, channel=channel, account=turn.account)
            deliveries.post(chat, DeliveryKind.NOTICE, NOTICE, clock.now(), key=key, reply_to=message)


async def _listen(bot: Platform, platform: str) -> None:
    try:
        await bot.listen(partial(_heard, platform, bot.token_variable))
    except Exception as error:
        log.warning("Cannot listen for mentions on %s: %s", bot.title, error)


def _heard(platform: str, variable: str, mention: Mention) -> None:
    nudge(answer_for_the_absent, platform, variable, astuple(mention), 1, after=0.2)
