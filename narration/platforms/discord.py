"""Discord, through discord.py."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import datetime, timedelta

import aiohttp
import discord
import discord.gateway
import discord.http
from yarl import URL

from lifecycle.core.events import DIRECT, Chat
from narration.core.calls import Budget, Call, Failure, PlatformError, Posted
from narration.core.reconciling import Style
from narration.platforms.base import DIRECT_CHAT, ChatInfo, Mention, Outgoing, Platform

PUBLIC_API = discord.http.Route.BASE
HISTORY_READ = 1000

_UNKNOWN_MESSAGE = 10008
_USERS_ONLY = discord.AllowedMentions(everyone=False, roles=False, users=True, replied_user=False)
_NEEDED = ("view_channel", "send_messages", "send_messages_in_threads", "read_message_history", "add_reactions")
_GRANT = "Give the bot View Channel, Send Messages (in threads too), Read Message History and Add Reactions there."
_FIXES = {
    10003: "The channel or thread was deleted, or its id is wrong.",
    50001: _GRANT,
    50013: _GRANT,
    50007: "The user does not accept direct messages from this bot.",
    160002: _GRANT,
    160005: "Unlock the thread.",
    200000: "An AutoMod rule blocked the text.",
}
_NEEDS_HISTORY = 160002


class Discord(Platform):
    title = "Discord"
    limit = 2000
    style = Style(small_print="-# {}", repeat_safe_for=timedelta(seconds=90))
    budgets = (
        Budget(tuple(Call), 48, 1, per_chat=False, reserved=12),
        Budget((Call.SEND,), 5, 5, reserved=1),
        Budget((Call.EDIT,), 5, 5),
        Budget((Call.DELETE,), 5, 1),
        Budget((Call.REACT, Call.UNREACT), 1, 0.25),
        Budget((Call.LISTEN,), 30, 3600, per_chat=False),  # 1,000 connections in a day reset the bot's token
    )
    listens = True

    def __init__(self, token: str, api_url: str, token_variable: str) -> None:
        super().__init__(token.removeprefix("Bot "), api_url, token_variable)
        self._client: discord.Client | None = None
        self._logging_in = asyncio.Lock()

    def room(self, chat: Chat) -> str:
        return chat.thread or chat.channel

    async def send(self, chat: Chat, message: Outgoing) -> str:
        async with self._in(chat) as channel:
            reference = None
            if message.reply_to.isdecimal() and int(message.reply_to) != channel.id:
                reference = channel.get_partial_message(int(message.reply_to)).to_reference(fail_if_not_exists=False)
            try:
                return await _post(channel, message, reference)
            except discord.HTTPException as error:
                if error.code != _NEEDS_HISTORY:
                    raise
                return await _post(channel, message, None)

    async def edit(self, chat: Chat, message_id: str, text: str) -> None:
        async with self._in(chat) as channel:
            message = channel.get_partial_message(_snowflake(message_id))
            await message.edit(content=text, allowed_mentions=discord.AllowedMentions.none())

    async def delete(self, chat: Chat, message_id: str) -> None:
        async with self._in(chat) as channel:
            await channel.get_partial_message(_snowflake(message_id)).delete()

    async def react(self, chat: Chat, message_id: str, emoji: str) -> None:
        async with self._session() as client:
            await (await _request(client, chat, message_id)).add_reaction(emoji)

    async def unreact(self, chat: Chat, message_id: str, emoji: str) -> None:
        async with self._session() as client:
            assert client.user
            await (await _request(client, chat, message_id)).remove_reaction(emoji, client.user)

    async def history(self, chat: Chat, since: datetime) -> list[Posted] | None:
        async with self._session() as client:
            channel = await _channel(client, chat)
            found = [message async for message in channel.history(after=since, limit=HISTORY_READ)]
            if len(found) == HISTORY_READ or not (found or await _can_read(client, channel)):
                return None
            return [Posted(str(message.id), message.content) for message in found if message.author == client.user]

    async def describe(self, chat: Chat) -> ChatInfo:
        if chat.channel.startswith(DIRECT):
            return DIRECT_CHAT
        async with self._session() as client:
            channel = await client.fetch_channel(_snowflake(chat.channel))
        if isinstance(channel, discord.Thread):
            return ChatInfo(channel.name, str(channel.parent_id))
        return ChatInfo(f"#{channel.name}") if isinstance(channel, discord.abc.GuildChannel) else DIRECT_CHAT

    async def identify(self) -> str:
        async with self._session() as client:
            return str(client.user)

    async def missing_permissions(self, chat: Chat) -> list[str]:
        if chat.channel.startswith(DIRECT):
            return []
        async with self._session() as client:
            channel = await client.fetch_channel(_snowflake(chat.channel))
            if not isinstance(channel, discord.TextChannel) or not client.user:
                return []
            guild = await client.fetch_guild(channel.guild.id)
            member, channel = await guild.fetch_member(client.user.id), await guild.fetch_channel(channel.id)
        granted = channel.permissions_for(member)
        return [name.replace("_", " ").title() for name in _NEEDED if not getattr(granted, name)]

    async def listen(self, heard: Callable[[Mention], None]) -> None:
        """It needs no privileged intent, and registers no commands."""
        self._point_at_api()
        intents = discord.Intents(guild_messages=True, dm_messages=True)
        client = discord.Client(intents=intents, max_messages=None, enable_debug_events=True)

        @client.event
        async def on_socket_raw_receive(frame: str) -> None:
            # Read raw, because a parsed message cannot tell a direct chat from a server that is not cached.
            if '"MESSAGE_CREATE"' not in frame or not client.user:
                return
            message = json.loads(frame)["d"]
            direct = "guild_id" not in message
            mentioned = any(user["id"] == str(client.user.id) for user in message["mentions"])
            if (direct or mentioned) and not message["author"].get("bot"):
                heard(Mention(message["channel_id"], message["id"], message["author"]["id"], direct))

        async with client:
            await client.start(self.token)

    @contextlib.asynccontextmanager
    async def _in(self, chat: Chat) -> AsyncIterator[discord.PartialMessageable]:
        async with self._session() as client:
            yield await _channel(client, chat)

    @contextlib.asynccontextmanager
    async def _session(self) -> AsyncIterator[discord.Client]:
        client = await self._logged_in()
        try:
            yield client
        except (discord.DiscordException, aiohttp.ClientError, OSError) as error:
            if isinstance(error, discord.HTTPException) and error.status == 401 and self._client is client:
                self._client = None  # the next login shows whether the token is really gone
                await client.close()
            raise self._translated(error) from None

    async def _logged_in(self) -> discord.Client:
        async with self._logging_in:
            self._access.check()
            self._client = self._client or await self._log_in()
            return self._client

    async def _log_in(self) -> discord.Client:
        self._point_at_api()
        client = _client_that_never_waits(self._raise_before_retry)
        async with contextlib.AsyncExitStack() as unless_logged_in:
            unless_logged_in.push_async_callback(client.close)
            try:
                await client.login(self.token)
            except (discord.DiscordException, aiohttp.ClientError, OSError, PlatformError) as error:
                fault = self._translated(error)
                raise PlatformError(Failure.UNREACHED, str(fault)) if fault.failure.may_have_landed else fault from None
            unless_logged_in.pop_all()
        return client

    def _point_at_api(self) -> None:
        discord.http.Route.BASE = self.api_url or PUBLIC_API
        if self.api_url:
            api = URL(self.api_url)
            socket = api.origin().with_scheme("wss" if api.scheme == "https" else "ws")
            discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = socket

    def _translated(self, error: Exception) -> PlatformError:
        if isinstance(error, PlatformError):
            return error
        if isinstance(error, discord.LoginFailure):
            return self._access.revoked()
        if isinstance(error, discord.HTTPException):
            fix = f"Set {self.token_variable} anew." if error.status == 401 else _FIXES.get(error.code, "")
            said = f"{error.text} ({error.status}, code {error.code})"
            return self._access.refused(said, fix, gone=error.code == _UNKNOWN_MESSAGE)
        return self._access.lost(connected=not isinstance(error, aiohttp.ClientConnectorError))

    async def _raise_before_retry(self, session: object, context: object, ended: aiohttp.TraceRequestEndParams) -> None:
        response = ended.response
        if response.status >= 500:
            response.release()
            raise self._access.fault(response.status)
        if response.status == 429:
            body = await response.json() if response.content_type == "application/json" else {"global": True}
            response.release()
            limit = self._access.limited(body.get("retry_after") or response.headers.get("Retry-After"))
            limit.whole_account = bool(body.get("global"))
            raise limit


class _NoLimit(discord.http.Ratelimit):
    def update(self, response: aiohttp.ClientResponse, *, use_clock: bool = False) -> None:
        """Learning that a bucket is empty would have the call sleep until it refills."""


def _client_that_never_waits(on_response: Callable[..., Awaitable[None]]) -> discord.Client:
    """discord.py sleeps through rate limits and retries by itself, unseen by other workers. We do both instead."""
    trace = aiohttp.TraceConfig()
    trace.on_request_end.append(on_response)
    client = discord.Client(intents=discord.Intents.none(), max_messages=None, http_trace=trace)
    client.http.get_ratelimit = lambda key: _NoLimit(None)  # type: ignore[method-assign]
    return client


async def _post(channel: discord.PartialMessageable, message: Outgoing, to: discord.MessageReference | None) -> str:
    sent = await channel.send(
        message.text,
        nonce=message.nonce,
        reference=to,  # type: ignore[arg-type]
        silent=message.quiet,
        suppress_embeds=message.quiet,
        allowed_mentions=discord.AllowedMentions.none() if message.quiet else _USERS_ONLY,
    )
    return str(sent.id)


async def _channel(client: discord.Client, chat: Chat) -> discord.PartialMessageable:
    if chat.channel.startswith(DIRECT):
        direct = await client.create_dm(discord.Object(_snowflake(chat.channel.removeprefix(DIRECT))))
        return client.get_partial_messageable(direct.id)
    return client.get_partial_messageable(_snowflake(chat.thread or chat.channel))


async def _request(client: discord.Client, chat: Chat, message_id: str) -> discord.PartialMessage:
    """A thread has the id of the message that began it, which stays in the parent channel unless that is a forum."""
    channel, message = await _channel(client, chat), _snowflake(message_id)
    if channel.id == message:
        try:
            await channel.fetch_message(message)
        except discord.NotFound:
            parent = _snowflake(chat.channel) if chat.thread else None
            parent = parent or getattr(await client.fetch_channel(channel.id), "parent_id", channel.id)
            channel = client.get_partial_messageable(parent)
    return channel.get_partial_message(message)


async def _can_read(client: discord.Client, channel: discord.PartialMessageable) -> bool:
    """Without Read Message History, Discord answers with an empty list."""
    if [message async for message in channel.history(limit=1)]:
        return True
    return getattr(await client.fetch_channel(channel.id), "last_message_id", None) is None


def _snowflake(text: str) -> int:
    if not (text.isascii() and text.isdecimal()):
        raise PlatformError(Failure.REFUSED, f"{text!r} is not a Discord id.")
    return int(text)


PLATFORM = Discord
