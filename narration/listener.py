"""Keeps each bot listening for mentions, which `offline` answers while the agent is down."""

import logging
from collections.abc import Callable
from concurrent.futures import Future
from datetime import datetime, timedelta
from functools import partial

from django.db.models import Exists, OuterRef

from lifecycle import db
from lifecycle.core.events import Chat
from lifecycle.core.redaction import redact
from lifecycle.core.states import TurnState
from lifecycle.models import Source, Turn
from lifecycle.work import network
from narration import platforms
from narration.core.calls import Call
from narration.platforms.base import Mention, Platform
from narration.platforms.rate_limits import rate_limiter

log = logging.getLogger(__name__)

RECONNECT_AFTER = timedelta(minutes=5)
TURNS_READ = 1000

# Takes the platform, the variable that holds the bot's token, and the mention. It is called on the network loop.
OnMention = Callable[[str, str, Mention], None]

_listening: dict[Platform, tuple[Future[None], datetime]] = {}
_agent_is_up: dict[Platform, bool] = {}


def keep_listening(now: datetime, on_mention: OnMention) -> None:
    """Connect each bot, once a source whose death we could detect has answered someone whom we could tell."""
    answered = Turn.objects.filter(source=OuterRef("pk"), state=TurnState.RESPONDED)
    if not Source.objects.filter(Exists(answered), beat_seconds__isnull=False).exists():
        return
    bots = {bot: account for account in platforms.accounts() if (bot := platforms.bot(*account)) and bot.listens}
    _agent_is_up.update({bot: not _is_down(bot, platform) for bot, (platform, _) in bots.items()})
    for bot, (listening, since) in list(_listening.items()):
        if bot not in bots or (listening.done() and now - since > RECONNECT_AFTER):
            listening.cancel()
            del _listening[bot]
    for bot in bots.keys() - _listening.keys():
        platform, _ = bots[bot]
        with db.transaction(), rate_limiter(now) as limiter:
            too_often = limiter.take(bot, Chat(platform=platform, channel="gateway"), Call.LISTEN)
        if not too_often:
            _listening[bot] = network.start(_listen(bot, platform, on_mention)), now


def stop_listening() -> None:
    while _listening:
        _listening.popitem()[1][0].cancel()


def _is_down(bot: Platform, platform: str) -> bool:
    """Whether the source that last used this bot is down."""
    if not Source.objects.filter(down_since__isnull=False).exists():
        return False
    latest = Turn.objects.filter(platform=platform).order_by("-pk").values_list("account", "source__down_since")
    for account, down_since in latest[:TURNS_READ]:
        if platforms.token_variable(platform, account) == bot.token_variable:
            return down_since is not None
    return True


async def _listen(bot: Platform, platform: str, on_mention: OnMention) -> None:
    try:
        await bot.listen(partial(on_mention, platform, bot.token_variable), lambda: _agent_is_up[bot])
    except Exception as error:
        log.warning("Cannot listen for mentions on %s: %s", bot.title, redact(str(error)))
