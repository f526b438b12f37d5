"""Brings chats up to date at once, for a command that is about to take the bot's token away."""

import time

from django.db.models import Q

from lifecycle.models import Turn
from narration.progress.reconciler import reconciler

PATIENCE_SECONDS = 30
POLL_SECONDS = 0.2


def tidy_now(turn_ids: list[int]) -> None:
    """Return once these turns' drafts and reactions match their states, or the platform has taken too long.

    The service may be down, so this process does the work too. Leases keep the two from doing it twice.
    """
    untidy = Turn.objects.filter(Q(needs_reconcile=True) | Q(draft__due_at__isnull=False), pk__in=turn_ids)
    for _ in range(round(PATIENCE_SECONDS / POLL_SECONDS)):
        reconciler.run()
        if not untidy.exists():
            return
        time.sleep(POLL_SECONDS)
