"""Slack, through slack_sdk."""

import re
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import Any

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from lifecycle.core.events import DIRECT, Chat
from lifecycle.work.proxies import Proxy
from narration.core import emoji_names
from narration.core.calls import Budget, Call, PlatformError, Posted
from narration.core.reconciling import Style
from narration.core.splitting import utf16_length
from narration.platforms.base import DIRECT_CHAT, ChatInfo, Outgoing, Platform
from narration.platforms.errors import NETWORK_ERRORS
from narration.platforms.markdown.slack import from_slack, to_slack

EVENT_TYPE = "openclaw_web_message"
HISTORY_PAGES = 5

_ALREADY_DONE = {"already_reacted", "no_reaction"}
_BAD_TOKEN = {"invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive"}
_FAULTS = {"fatal_error", "internal_error", "service_unavailable", "request_timeout"}
_FIXES = {
    "channel_not_found": "Check the channel's id, and invite the bot to it.",
    "not_in_channel": "Invite the bot to the channel.",
    "is_archived": "Unarchive the channel.",
    "missing_scope": "Give the app chat:write, reactions:write and the history scopes, then reinstall it.",
    "invalid_name": "The workspace has no such emoji.",
}


class Slack(Platform):
    title = "Slack"
    public_api = AsyncWebClient.BASE_URL
    limit = 4000
    style = Style()
    budgets = (
        Budget((Call.SEND,), 1, 1),
        # Each of these is shared by all the channels of a workspace.
        *(Budget((call,), 50, 60, per_chat=False) for call in (Call.EDIT, Call.DELETE, Call.REACT)),
        Budget((Call.UNREACT,), 20, 60, per_chat=False),
        Budget((Call.READ,), 50, 60, per_chat=False, reserved=20),
    )

    def __init__(self, token: str, api_url: str, token_variable: str, proxy: Proxy) -> None:
        super().__init__(token, api_url, token_variable, proxy)
        self._direct: dict[str, str] = {}

    def size(self, markdown: str) -> int:
        forms = (to_slack(markdown, quiet=True, escaped=escaped) for escaped in (False, True))
        return max(map(utf16_length, forms))

    async def send(self, chat: Chat, message: Outgoing) -> str:
        previews: dict[str, Any] = {"unfurl_links": False, "unfurl_media": False} if message.quiet else {}
        sent = await self._call(
            AsyncWebClient.chat_postMessage,
            chat,
            text=message.after_mentions(to_slack(message.body, quiet=message.quiet, escaped=message.escaped)),
            thread_ts=chat.thread or None,
            metadata={"event_type": EVENT_TYPE, "event_payload": {"nonce": message.nonce}},
            **previews,
        )
        return str(sent["ts"])

    async def edit(self, chat: Chat, message_id: str, text: str) -> None:
        mrkdwn = to_slack(text, quiet=True, escaped=True)
        await self._call(AsyncWebClient.chat_update, chat, Call.EDIT, ts=message_id, text=mrkdwn, parse="none")

    async def delete(self, chat: Chat, message_id: str) -> None:
        await self._call(AsyncWebClient.chat_delete, chat, Call.DELETE, ts=message_id)

    async def react(self, chat: Chat, message_id: str, emoji: str) -> None:
        name = emoji_names.name_of(emoji)
        await self._call(AsyncWebClient.reactions_add, chat, Call.REACT, timestamp=message_id, name=name)

    async def unreact(self, chat: Chat, message_id: str, emoji: str) -> None:
        name = emoji_names.name_of(emoji)
        await self._call(AsyncWebClient.reactions_remove, chat, Call.UNREACT, timestamp=message_id, name=name)

    async def history(self, chat: Chat, since: datetime) -> list[Posted] | None:
        read = AsyncWebClient.conversations_replies if chat.thread else AsyncWebClient.conversations_history
        query = {"oldest": f"{since.timestamp():.6f}", "limit": 200, "include_all_metadata": True}
        if chat.thread:
            query["ts"] = chat.thread
        found: list[dict[str, Any]] = []
        for _ in range(HISTORY_PAGES):
            page = await self._call(read, chat, Call.READ, **query)
            found += [message for message in page["messages"] or [] if message["ts"] != chat.thread]
            if not (cursor := (page["response_metadata"] or {}).get("next_cursor")):
                return None if page["has_more"] else await self._own(found)
            query["cursor"] = cursor
        return None

    async def written_at(self, message_id: str) -> datetime | None:
        return datetime.fromtimestamp(float(message_id), UTC) if re.fullmatch(r"\d{10}\.\d+", message_id) else None

    async def describe(self, chat: Chat) -> ChatInfo:
        if chat.channel.startswith((DIRECT, "D")):
            return DIRECT_CHAT
        name = ((await self._call(AsyncWebClient.conversations_info, chat, Call.READ))["channel"] or {}).get("name")
        return ChatInfo(f"#{name}" if name else "")

    async def identify(self) -> str:
        return str((await self._call(AsyncWebClient.auth_test))["user"] or "a bot")

    async def missing_permissions(self, chat: Chat) -> list[str]:
        scopes = (await self._call(AsyncWebClient.auth_test)).headers.get("X-OAuth-Scopes")
        needed = ("chat:write", "reactions:write") if scopes else ()
        missing = [f"the {scope} scope" for scope in needed if scope not in scopes.replace(" ", "").split(",")]
        try:
            await self._call(AsyncWebClient.conversations_history, chat, limit=1)
        except PlatformError as error:
            if "missing_scope" not in str(error):
                raise
            missing.append("the history scope for this kind of channel")
        return missing

    async def _own(self, messages: list[dict[str, Any]]) -> list[Posted]:
        """The bot's messages, oldest first: ours have a nonce, and the agent's are known by their author."""
        me = await self._call(AsyncWebClient.auth_test) if not all(map(_nonce, messages)) else None
        authors = {me["user_id"], me["bot_id"]} - {None} if me else set()
        return [
            Posted(message["ts"], from_slack(message.get("text", "")), nonce)
            for message in sorted(messages, key=lambda message: float(message["ts"]))
            if (nonce := _nonce(message)) or authors & {message.get("user"), message.get("bot_id")}
        ]

    async def _channel(self, chat: Chat) -> str:
        if chat.channel.startswith(DIRECT) and chat.channel not in self._direct:
            opened = await self._call(AsyncWebClient.conversations_open, users=chat.channel.removeprefix(DIRECT))
            self._direct[chat.channel] = opened["channel"]["id"]
        return self._direct.get(chat.channel, chat.channel)

    def _client(self, session: aiohttp.ClientSession) -> AsyncWebClient:
        # Its default retry handler sends again after a broken connection, which can post twice.
        client = AsyncWebClient(self.token, self.api_url or self.public_api, session=session, retry_handlers=[])
        client.proxy = self.proxy.http_url  # the constructor would take None to mean the environment's proxy
        return client

    async def _call(
        self,
        method: Callable[..., Awaitable[AsyncSlackResponse]],
        chat: Chat | None = None,
        budget: Call | None = None,
        **arguments: Any,
    ) -> Any:
        """Make one request. A 429 stops the calls of `budget` in the whole workspace, or else one channel's."""
        self.errors.check()
        try:
            if chat:
                arguments["channel"] = await self._channel(chat)
            async with aiohttp.ClientSession(connector=self.proxy.connector()) as session:
                return await method(self._client(session), **arguments)
        except NETWORK_ERRORS as error:
            raise self.errors.lost(error) from None
        except SlackApiError as error:
            response = error.response
        status = getattr(response, "status_code", None) or response.status  # aiohttp's own, if the JSON was broken
        data = getattr(response, "data", None)
        code = str(data.get("error") or "") if isinstance(data, dict) else ""
        if code in _ALREADY_DONE:
            return response
        if status == 429 or code in ("ratelimited", "rate_limited"):
            limited = self.errors.limited(response.headers.get("Retry-After"))
            limited.whole_account, limited.only = bool(budget), budget
            raise limited
        if status == 401 or code in _BAD_TOKEN:
            raise self.errors.revoked()
        if status >= 500 or code in _FAULTS or (status == 200 and not code):
            raise self.errors.fault(code or status)
        raise self.errors.refused(code or f"HTTP {status}", _FIXES.get(code, ""), gone=code == "message_not_found")


def _nonce(message: dict[str, Any]) -> str:
    metadata = message.get("metadata") or {}
    return str(metadata.get("event_payload", {}).get("nonce", "")) if metadata.get("event_type") == EVENT_TYPE else ""


PLATFORM = Slack
