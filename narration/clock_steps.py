"""Keeps calls going when the clock is set back.

A call that waits for a rate limit or a retry has a time, and a step back of an hour would add that hour to its wait.
"""

from datetime import datetime

from django.db.models import F

from lifecycle import db
from lifecycle.core.delivery import RETRY_FOR
from lifecycle.models import Channel, Delivery
from narration.models import Draft
from narration.platforms import rate_limits


def recover(now: datetime) -> None:
    """If the clock was set back, move the times of all waiting calls back by as much.

    A call that this makes due too early only asks the rate limiter again.
    """
    if not (step := rate_limits.clock_step(now)):
        return
    unsent = Delivery.objects.filter(due_at__isnull=False)
    with db.transaction():
        unsent.filter(unconfirmed_since__gt=now + step / 2).update(unconfirmed_since=F("unconfirmed_since") - step)
        unsent.filter(expires_at__gt=now + RETRY_FOR).update(expires_at=now + RETRY_FOR)
    for model in Delivery, Draft, Channel:
        with db.transaction():
            # A time that is nearer than this, such as a lease's end, was set after the step.
            model.objects.filter(due_at__gt=now + step / 2).update(due_at=F("due_at") - step)
    rate_limits.move_back(now)
