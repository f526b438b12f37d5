"""How `lifecycle` tells the packages above it that something was committed."""

from dataclasses import dataclass, field

from django.db.transaction import on_commit
from django.dispatch import Signal


@dataclass(slots=True)
class Change:
    """Ids of what one transaction touched. Only a hint: the rows say what is true."""

    turns: set[int] = field(default_factory=set)
    moved: set[int] = field(default_factory=set)  # turns where more happened than another step of work
    restyled: set[int] = field(default_factory=set)  # turns whose narration, draft or reactions changed
    sendable: set[int] = field(default_factory=set)  # deliveries that became due
    channels: set[int] = field(default_factory=set)  # seen for the first time
    activity: bool = False


# Sent with `change`, on the writer's thread and inside its request: receivers only nudge.
changed = Signal()


def announce(change: Change) -> None:
    if change != Change():
        on_commit(lambda: changed.send_robust(Change, change=change))
