"""How `lifecycle` tells the packages above it that something was committed."""

from dataclasses import dataclass, field
from datetime import datetime

from django.db.transaction import on_commit
from django.dispatch import Signal


@dataclass(slots=True)
class Change:
    """Ids of what one transaction touched. Only a hint: the rows say what is true."""

    turns: set[int] = field(default_factory=set)
    urgent: set[int] = field(default_factory=set)  # turns where more happened than another step of work
    restyled: set[int] = field(default_factory=set)  # turns whose narration, draft or reactions changed
    lookups: bool = False  # a channel is due to be looked up
    chat_checks: bool = False  # a turn's chat is due to be looked at
    activity: bool = False
    incidents: bool = False
    narrated: bool = False  # a draft has new words to show
    narrate_at: datetime | None = None  # when the utility model is next to be asked
    sendable: bool = False  # a delivery became due


# Sent with `change`, on the writer's thread and inside its request: receivers only enqueue tasks.
changed = Signal()
# Sent with `chats`, outside any transaction. The receiver asks their platforms about them before it returns.
lookup_wanted = Signal()
# Sent with `turn_ids`, outside any transaction. The receiver brings their chats up to date before it returns.
tidy_wanted = Signal()


def announce(change: Change) -> None:
    if change != Change():
        on_commit(lambda: changed.send_robust(Change, change=change))
