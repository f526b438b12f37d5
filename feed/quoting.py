"""What an activity channel, a webhook or an alert may quote. People outside the chat read them."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from lifecycle.core.events import DIRECT
from lifecycle.levels import Levels
from lifecycle.models import Activity, Incident
from lifecycle.models.common import InChat

# A turn's request can come after its first events, and a chat is looked up after it is first seen.
PATIENCE = timedelta(seconds=2.5)

Item = Activity | Incident


class Quoting:
    """For some items, read with `select_related("turn", "delivery")`."""

    def __init__(self, items: Sequence[Item]) -> None:
        self.levels = Levels((row.platform, row.channel) for item in items for row in _chats_of(item))

    def is_ready(self, item: Activity, now: datetime) -> bool:
        """Whether to pass the item on now. If we have waited in vain to learn of its chat, it goes unquoted."""
        return self.is_placed(item) or abs(now - item.at) >= PATIENCE

    def is_placed(self, item: Item) -> bool:
        """Whether we know all that we will about the item's chats."""
        if item.turn and not item.turn.is_asked:
            return False
        channels = [self.levels.channel(row.platform, row.channel) for row in _chats_of(item) if row.platform]
        return not any(channel and channel.due_at for channel in channels)

    def may_quote(self, item: Item) -> bool:
        if not (chats := _chats_of(item)):
            return self.levels.of().share_text
        return self.is_placed(item) and all(map(self._is_shared, chats))

    def _is_shared(self, row: InChat) -> bool:
        """A turn with no chat is as private as a direct one."""
        channel = self.levels.channel(row.platform, row.channel)
        if not row.platform or row.direct or row.channel.startswith(DIRECT) or (channel and channel.direct):
            return False
        return self.levels.of(row.platform, row.channel).share_text


def _chats_of(item: Item) -> list[InChat]:
    return [row for row in (item.turn, item.delivery) if row]
