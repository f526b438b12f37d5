"""Turns news from the ledger into tasks, and sweeps up whatever a lost nudge left behind."""

import contextlib
from datetime import datetime, timedelta
from typing import Any

from django.dispatch import receiver

from lifecycle import signals
from lifecycle.background.nudges import nudge
from lifecycle.background.sweeps import sweep
from lifecycle.models import Channel, Delivery, Turn
from narration import platforms
from narration.channels import describe_channels
from narration.core.calls import PlatformError
from narration.models import Draft
from narration.narrator import narrate
from narration.reconciler import reconcile
from narration.sender import deliver
from narration.utility_model import UtilityModel

# A stream of tool calls is looked at this often, however fast it comes.
GATHER_SECONDS = 0.2
# By then, a nudge that has not been acted on was lost.
OVERLOOKED = timedelta(seconds=0.3)


@receiver(signals.changed)
def on_change(change: signals.Change, **_: Any) -> None:
    if change.sendable:
        nudge(deliver)
    if change.narrated or (change.moved and not change.sendable):
        nudge(reconcile)
    elif change.turns:
        nudge(reconcile, after=GATHER_SECONDS)
    if change.undescribed:
        nudge(describe_channels, after=GATHER_SECONDS)
    if change.narrated:
        nudge(narrate)


@sweep(every=1)
def find_overlooked(now: datetime) -> None:
    overlooked = now - OVERLOOKED
    if Delivery.objects.filter(due_at__lte=overlooked).exists():
        nudge(deliver)
    if Draft.objects.filter(due_at__lte=overlooked).exists():
        nudge(reconcile)
    elif Turn.objects.filter(unseen=True).exists():
        nudge(reconcile, after=GATHER_SECONDS)
    if Draft.objects.filter(narrate_at__lte=overlooked).exists():
        nudge(narrate)


@sweep(every=5)
def find_undescribed(now: datetime) -> None:
    if Channel.objects.filter(ask_at__lte=now - OVERLOOKED).exists():
        nudge(describe_channels)


def warm_up() -> None:
    """Load the client libraries and log the bots in, so that the first turn need not wait for that."""
    for account in platforms.accounts():
        if bot := platforms.bot(*account):
            with contextlib.suppress(PlatformError):
                platforms.call(bot.identify())
    with contextlib.suppress(LookupError, ValueError):
        UtilityModel("").client()
