"""Telegram, through python-telegram-bot."""

import warnings
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import httpx
import telegram
from telegram import error as errors
from telegram.constants import ReactionEmoji
from telegram.request import HTTPXRequest

from lifecycle.core.events import DIRECT, Chat
from lifecycle.work.proxies import Proxy
from narration.core.calls import Budget, Call, Failure, PlatformError
from narration.core.reconciling import Style
from narration.core.splitting import utf16_length
from narration.platforms.base import DIRECT_CHAT, ChatInfo, Outgoing, Platform
from narration.platforms.markdown.telegram import to_telegram

GENERAL_TOPIC = "1"  # a send that names it is refused
MOST_ENTITIES = 100  # in one message; Telegram ignores any more

_WRITES = (Call.SEND, Call.EDIT, Call.DELETE, Call.REACT, Call.UNREACT)
_IN_A_GROUP = Budget(_WRITES, 20, 60, reserved=4)
_REACTIONS = {emoji.replace("\ufe0f", "") for emoji in ReactionEmoji}
_NO_PREVIEW = {"link_preview_options": {"is_disabled": True}}
_GONE = ("to edit not found", "to delete not found", "to react not found", "message_id_invalid")
_FIXES = {
    "chat not found": "Check the chat's id, and add the bot to it.",
    "kicked": "Add the bot to the chat again.",
    "blocked": "The user must unblock the bot.",
    "rights": "Allow the bot to send messages there.",
    "thread not found": "The topic was deleted, or its id is wrong.",
    "topic_closed": "Reopen the topic.",
    "reaction_invalid": "Allow 👀, 👍, 🥱 and 😱 as reactions in the chat.",
}

# We use `do_api_request`, because the typed methods fail if a response lacks a field, even one that we never read.
warnings.filterwarnings("ignore", r"Please use 'Bot\.\w+' instead|.*`retry_after` will be of type")


class _MovedError(PlatformError):
    def __init__(self, to: int) -> None:
        super().__init__(Failure.GONE, f"The group has become the supergroup {to}.")
        self.to = str(to)


class Telegram(Platform):
    title = "Telegram"
    public_api = "https://api.telegram.org"
    limit = 4096
    style = Style(working="👀", done="👍", trouble="😱", stalled="🥱", one_reaction=True, collapses=True)
    budgets = (
        Budget(_WRITES, 30, 1, per_chat=False, reserved=8),
        Budget((Call.SEND, Call.EDIT, Call.DELETE), 1, 1),
        Budget((Call.REACT, Call.UNREACT), 1, 1),
    )

    def __init__(self, token: str, api_url: str, token_variable: str, proxy: Proxy) -> None:
        super().__init__(token, api_url, token_variable, proxy)
        # With a transport of ours, httpx reads no proxy variable. The caller sets the time limit.
        transport = httpx.AsyncHTTPTransport(proxy=proxy.url, limits=httpx.Limits(max_connections=256))
        http = HTTPXRequest(read_timeout=None, write_timeout=None, httpx_kwargs={"transport": transport})
        self._bot = telegram.Bot(
            token, f"{self.api_url or self.public_api}/bot", request=http, get_updates_request=http
        )
        self._supergroups: dict[str, str] = {}
        self._is_direct_messages: dict[str, bool] = {}

    def size(self, markdown: str) -> int:
        """Count its length as plain text, which a retry sends, or its share of the entity limit if that is more."""
        length = utf16_length(to_telegram(markdown, quiet=True, formatted=False).text)
        entities = to_telegram(markdown, quiet=False).entities
        return max(length, len(entities) * self.limit // MOST_ENTITIES)

    def budgets_in(self, chat: Chat) -> tuple[Budget, ...]:
        return (*self.budgets, _IN_A_GROUP) if chat.channel.startswith(("-", "@")) else self.budgets

    async def send(self, chat: Chat, message: Outgoing) -> str:
        options: dict[str, Any] = dict(_NO_PREVIEW) if message.quiet else {}
        if message.is_silent:
            options["disable_notification"] = True
        if chat.thread not in ("", GENERAL_TOPIC):
            options[await self._topic_parameter(chat.channel)] = self._number(chat.thread)
        if chat.channel not in self._supergroups:
            # Even a silent reply mentions the asker, so a quiet message is not sent as one.
            replying = {}
            if message.reply_to.isdecimal() and not message.quiet:
                reply = {"message_id": int(message.reply_to), "allow_sending_without_reply": True}
                replying = {"reply_parameters": reply}
            try:
                sent = await self._write("sendMessage", chat.channel, message, options | replying)
                return str(sent["message_id"])
            except _MovedError as moved:
                self._supergroups[chat.channel] = moved.to
        # A supergroup numbers its messages afresh, so the id that we return includes its chat.
        supergroup = self._supergroups[chat.channel]
        sent = await self._write("sendMessage", supergroup, message, options)
        return f"{supergroup}/{sent['message_id']}"

    async def edit(self, chat: Chat, message_id: str, text: str) -> None:
        channel, number = self._locate(chat, message_id)
        await self._write("editMessageText", channel, Outgoing(text, ""), {"message_id": number, **_NO_PREVIEW})

    async def delete(self, chat: Chat, message_id: str) -> None:
        channel, number = self._locate(chat, message_id)
        await self._call("deleteMessage", channel, message_id=number)

    async def react(self, chat: Chat, message_id: str, emoji: str) -> None:
        if (symbol := emoji.replace("\ufe0f", "")) not in _REACTIONS:
            raise PlatformError(Failure.REFUSED, f"Telegram has no {emoji} reaction. Choose another done_reaction.")
        reaction = [{"type": "emoji", "emoji": symbol}]
        await self._call("setMessageReaction", chat.channel, message_id=self._number(message_id), reaction=reaction)

    async def unreact(self, chat: Chat, message_id: str, emoji: str) -> None:
        await self._call("setMessageReaction", chat.channel, message_id=self._number(message_id), reaction=[])

    async def history(self, chat: Chat, since: datetime) -> None:
        """A bot cannot read what it has sent."""

    async def describe(self, chat: Chat) -> ChatInfo:
        found = await self._call("getChat", chat.channel)
        if not isinstance(found, dict):
            return ChatInfo()
        return ChatInfo(found["title"]) if found.get("title") else DIRECT_CHAT

    async def identify(self) -> str:
        return f"@{(await self._call('getMe')).get('username')}"

    async def missing_permissions(self, chat: Chat) -> list[str]:
        found = await self._call("getChat", chat.channel)
        if not isinstance(found, dict) or found.get("type") == "private":
            return []
        member = await self._call("getChatMember", chat.channel, user_id=(await self._call("getMe"))["id"])
        rights = found.get("permissions", {}) if member["status"] == "member" else member
        muted = member["status"] in ("left", "kicked") or rights.get("can_send_messages") is False
        allowed = {entry.get("emoji") for entry in found.get("available_reactions", [])}
        ours = (self.style.working, self.style.done, self.style.stalled, self.style.trouble)
        barred = [f"the {emoji} reaction" for emoji in ours if "available_reactions" in found and emoji not in allowed]
        return ["Send Messages", *barred] if muted else barred

    async def _topic_parameter(self, channel: str) -> str:
        """The parameter that names a topic in this chat. A channel's direct messages use another than a forum."""
        if channel.startswith("-") and channel not in self._is_direct_messages:
            try:
                found = await self._call("getChat", channel)
            except PlatformError as error:
                if error.failure.passes:
                    raise error.before_sending() from None
                return "message_thread_id"  # the send is refused too, or follows the group to its new id
            self._is_direct_messages[channel] = isinstance(found, dict) and bool(found.get("is_direct_messages"))
        return "direct_messages_topic_id" if self._is_direct_messages.get(channel) else "message_thread_id"

    async def _write(self, method: str, channel: str, message: Outgoing, options: dict[str, Any]) -> Any:
        convert = partial(
            to_telegram, message.body, quiet=message.quiet, escaped=message.escaped, lead=message.after_mentions("")
        )
        text, entities = convert()
        try:
            return await self._call(method, channel, text=text, entities=entities or None, **options)
        except PlatformError as error:
            if not (entities and error.failure == Failure.REFUSED and "entit" in str(error).lower()):
                raise
            return await self._call(method, channel, text=convert(formatted=False).text, **options)

    async def _call(self, method: str, channel: str = "", **arguments: Any) -> Any:
        self.errors.check()
        try:
            return await self._bot.do_api_request(
                method, {"chat_id": channel.removeprefix(DIRECT) or None, **arguments}
            )
        except errors.TelegramError as error:
            if "message is not modified" in error.message.lower():
                return None
            raise self._translated(error) from None

    def _translated(self, error: errors.TelegramError) -> PlatformError:
        cause, said = error.__cause__, error.message.replace(self.token, "[redacted]")
        match error:
            case errors.RetryAfter():
                wait = error.retry_after
                return self.errors.limited(wait.total_seconds() if isinstance(wait, timedelta) else wait)
            case errors.ChatMigrated():
                return _MovedError(error.new_chat_id)
            case errors.InvalidToken() if "unauthorized" in str(cause).lower():
                return self.errors.revoked()
            case errors.InvalidToken():  # a 404, which is also what a malformed token gets
                return self.errors.refused("Not Found", f"Check {self.token_variable} and TELEGRAM_API_URL.")
            case errors.BadRequest() | errors.Forbidden():
                fix = next((fix for words, fix in _FIXES.items() if words in said.lower()), "")
                return self.errors.refused(said, fix, gone=any(words in said.lower() for words in _GONE))
        if cause is None or isinstance(cause, errors.TelegramError):
            return self.errors.fault(said.partition(". ")[0][:100])
        never_sent = httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.UnsupportedProtocol
        return self.errors.lost(cause, never_sent=(*never_sent, httpx.InvalidURL, httpx.ProxyError))

    def _locate(self, chat: Chat, message_id: str) -> tuple[str, int]:
        channel, _, number = message_id.rpartition("/")
        return channel or chat.channel, self._number(number)

    @staticmethod
    def _number(text: str) -> int:
        if not (text.isascii() and text.isdecimal()):
            raise PlatformError(Failure.REFUSED, f"{text!r} is not a Telegram id.")
        return int(text)


PLATFORM = Telegram
