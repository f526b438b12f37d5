"""Which chats a token may use. One that is limited to some channels may use their threads too."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from lifecycle import signals
from lifecycle.core.events import Chat, may_be_thread
from lifecycle.levels import Levels
from lifecycle.models import Token

T = TypeVar("T")


class BarredError(Exception):
    """The token may not use a chat."""


class UnknownParentError(Exception):
    """Only the platform can say whether these chats are threads of a channel that the token may use."""

    def __init__(self, chats: list[Chat]) -> None:
        super().__init__("The platform has not said which channel this chat belongs to. Try again.")
        self.chats = chats


class Reach:
    def __init__(self, token: Token, levels: Levels, *, has_looked_up: bool) -> None:
        self.token = token
        self._channels = set(map(str, token.channels))
        self._levels = levels
        self._has_looked_up = has_looked_up

    def for_token(self, token: Token) -> "Reach":
        return Reach(token, self._levels, has_looked_up=self._has_looked_up)

    def expect(self, chats: Iterable[Chat]) -> None:
        """Raise UnknownParentError for all of these chats at once, if `covers` would for any."""
        unknown: dict[str, Chat] = {}
        for chat in chats:
            try:
                self.covers(chat)
            except UnknownParentError as error:
                unknown.update({other.channel: other for other in error.chats})
        if unknown:
            raise UnknownParentError(list(unknown.values()))

    def covers(self, chat: Chat | None) -> bool:
        """Anyone may use a turn that has no chat. Raises UnknownParentError."""
        if chat is None:
            return True
        if not (self.covers_account(chat.account) and self.covers_channel(chat, chat.channel)):
            return False
        # On Discord a message goes to the thread's id, whichever channel is named beside it.
        return not may_be_thread(chat.platform, chat.thread) or self.covers_channel(chat, chat.thread)

    def covers_account(self, account: str) -> bool:
        return not self.token.accounts or (account or "default") in self.token.accounts

    def covers_channel(self, chat: Chat, channel: str) -> bool:
        if not self._channels or channel in self._channels:
            return True
        parent = self._levels.parent(chat.platform, channel)
        if parent is not None:
            return parent in self._channels
        row = self._levels.channel(chat.platform, channel)
        if self._has_looked_up and row and row.lookup_error:
            return False
        raise UnknownParentError([Chat(platform=chat.platform, channel=channel, account=chat.account)])


def with_lookups(work: Callable[[bool], T]) -> T:
    """Call `work(False)`. If it needs a chat's parent, ask the platform outside any lock and call `work(True)`."""
    try:
        return work(False)
    except UnknownParentError as error:
        signals.lookup_wanted.send(Reach, chats=error.chats)
    return work(True)
