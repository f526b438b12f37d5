"""What a chat platform must provide: some data, and a few calls that raise nothing but `PlatformError`."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar

from lifecycle.core.events import Chat
from lifecycle.work.proxies import Proxy
from narration.core.calls import Budget, Call, Posted
from narration.core.reconciling import Style
from narration.core.splitting import utf16_length
from narration.platforms.errors import PlatformErrors


@dataclass(frozen=True, slots=True)
class Outgoing:
    text: str  # Markdown
    nonce: str
    reply_to: str = ""  # a message to answer, if it still exists
    quiet: bool = True  # no notification, preview or ping; otherwise it may ping users, but never a crowd
    escaped: bool = True  # we wrote it, so its backslashes are escapes. An agent's are part of its text.
    is_warning: bool = False  # it notifies, even if it is quiet in every other way
    mentions: str = ""  # the start of a warning's text, in the platform's own syntax. These do ping.

    @property
    def is_silent(self) -> bool:
        return self.quiet and not self.is_warning

    @property
    def body(self) -> str:
        """The text after the mentions."""
        return self.text.removeprefix(self.mentions).lstrip("\n") if self.mentions else self.text

    def after_mentions(self, converted_body: str) -> str:
        return f"{self.mentions}\n{converted_body}" if self.mentions else converted_body


@dataclass(frozen=True, slots=True)
class ChatInfo:
    name: str = ""
    parent: str = ""  # for a thread that has an id of its own
    direct: bool = False


DIRECT_CHAT = ChatInfo("Direct message", direct=True)


@dataclass(frozen=True, slots=True)
class Mention:
    channel: str
    message: str
    sender: str
    direct: bool
    sender_name: str = ""
    text: str = ""


@dataclass(frozen=True, slots=True)
class Exhausted:
    """The platform has said, with a call that worked, that it takes no more of these for now."""

    chat: Chat
    call: Call
    at: datetime
    seconds: float


class Platform(ABC):
    """One bot account. A call makes one request, and never waits or retries: the caller does both, by the database."""

    title: ClassVar[str]
    public_api: ClassVar[str] = ""
    limit: ClassVar[int]
    style: ClassVar[Style]
    budgets: ClassVar[tuple[Budget, ...]]
    listens: ClassVar[bool] = False

    def __init__(self, token: str, api_url: str, token_variable: str, proxy: Proxy) -> None:
        self.token = token
        self.api_url = api_url.rstrip("/")  # empty for the public one
        self.token_variable = token_variable
        self.proxy = proxy
        self.exhausted = deque[Exhausted]()  # until the rate limiter has stored them
        self.errors = PlatformErrors(self.title, token_variable, proxy)

    def size(self, markdown: str) -> int:
        """How much of `limit` this takes once it is in the platform's own markup."""
        return utf16_length(markdown)

    def room(self, chat: Chat) -> str:
        """What the platform's per-chat limits are counted by."""
        return chat.channel

    def budgets_in(self, chat: Chat) -> tuple[Budget, ...]:
        """`budgets`, followed by any that hold only in some chats."""
        return self.budgets

    @abstractmethod
    async def send(self, chat: Chat, message: Outgoing) -> str:
        """Return the new message's id."""

    @abstractmethod
    async def edit(self, chat: Chat, message_id: str, text: str) -> None:
        """Quietly. `text` is Markdown of our own, with escapes."""

    @abstractmethod
    async def delete(self, chat: Chat, message_id: str) -> None: ...

    @abstractmethod
    async def react(self, chat: Chat, message_id: str, emoji: str) -> None: ...

    @abstractmethod
    async def unreact(self, chat: Chat, message_id: str, emoji: str) -> None: ...

    @abstractmethod
    async def history(self, chat: Chat, since: datetime) -> list[Posted] | None:
        """All of the bot's own messages since then, oldest first. None if that cannot be known."""

    async def written_at(self, message_id: str) -> datetime | None:
        """When someone's message was posted. None if that cannot be known."""
        return None

    @abstractmethod
    async def describe(self, chat: Chat) -> ChatInfo: ...

    @abstractmethod
    async def identify(self) -> str:
        """Return the bot's name, which proves the token."""

    async def missing_permissions(self, chat: Chat) -> list[str]:
        """For `doctor`, as far as the platform will say."""
        await self.describe(chat)
        return []

    async def listen(self, heard: Callable[[Mention], None], agent_is_up: Callable[[], bool]) -> None:
        """Report each mention of the bot, for one session. Only called where `listens` is set."""
        raise NotImplementedError
