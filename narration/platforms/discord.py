"""Discord, through discord.py."""

import asyncio
import contextlib
import json
import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextvars import ContextVar
from datetime import datetime, timedelta

import aiohttp
import discord

from lifecycle import clock
from lifecycle.core.events import DIRECT, Chat
from lifecycle.work.proxies import Proxy
from narration.core.calls import Budget, Call, Failure, PlatformError, Posted
from narration.core.reconciling import Style
from narration.platforms import discord_patches
from narration.platforms.base import DIRECT_CHAT, ChatInfo, Exhausted, Mention, Outgoing, Platform
from narration.platforms.errors import NETWORK_ERRORS

HISTORY_READ = 1000
PRESENCE_SECONDS = 0.5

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
_INVALID_BODY = 50035
_REACTION_SECONDS = 0.25

# What the current task is doing. Discord limits each kind of call in each channel apart from the others.
_route = ContextVar[tuple[Chat, Call] | None]("route", default=None)


class Discord(Platform):
    title = "Discord"
    public_api = discord_patches.PUBLIC_API
    limit = 2000
    style = Style(small_print="-# {}", repeat_safe_for=timedelta(seconds=90))
    budgets = (
        Budget(tuple(Call), 48, 1, per_chat=False, reserved=12),
        Budget((Call.SEND,), 5, 5, reserved=1),
        Budget((Call.EDIT,), 5, 5),
        Budget((Call.DELETE,), 5, 1),
        Budget((Call.REACT, Call.UNREACT), 1, _REACTION_SECONDS),
        Budget((Call.LISTEN,), 12, 3600, per_chat=False),  # 1,000 sessions in a day reset the bot's token
    )
    listens = True

    def __init__(self, token: str, api_url: str, token_variable: str, proxy: Proxy) -> None:
        super().__init__(token.removeprefix("Bot "), api_url, token_variable, proxy)
        self._client: discord.Client | None = None
        self._logging_in = asyncio.Lock()
        self._buckets: dict[Call, str] = {}  # calls with the same bucket share a limit

    def room(self, chat: Chat) -> str:
        return chat.thread or chat.channel

    async def send(self, chat: Chat, message: Outgoing) -> str:
        async with self._in(chat, Call.SEND) as channel:
            reference = None
            if message.reply_to.isdecimal() and int(message.reply_to) != channel.id:
                reference = channel.get_partial_message(int(message.reply_to)).to_reference(fail_if_not_exists=False)
            try:
                return await _post(channel, message, reference)
            except discord.HTTPException as error:
                # A system message takes no replies, and without Read Message History no message does.
                if not reference or error.code not in (_INVALID_BODY, _NEEDS_HISTORY):
                    raise
                return await _post(channel, message, None)

    async def edit(self, chat: Chat, message_id: str, text: str) -> None:
        async with self._in(chat, Call.EDIT) as channel:
            message = channel.get_partial_message(_snowflake(message_id))
            await message.edit(content=text, allowed_mentions=discord.AllowedMentions.none())

    async def delete(self, chat: Chat, message_id: str) -> None:
        async with self._in(chat, Call.DELETE) as channel:
            await channel.get_partial_message(_snowflake(message_id)).delete()

    async def react(self, chat: Chat, message_id: str, emoji: str) -> None:
        async with self._session((chat, Call.REACT)) as client:
            await (await _request(client, chat, message_id)).add_reaction(emoji)

    async def unreact(self, chat: Chat, message_id: str, emoji: str) -> None:
        async with self._session((chat, Call.UNREACT)) as client:
            assert client.user
            await (await _request(client, chat, message_id)).remove_reaction(emoji, client.user)

    async def history(self, chat: Chat, since: datetime) -> list[Posted] | None:
        async with self._session((chat, Call.READ)) as client:
            channel = await _channel(client, chat)
            found = [message async for message in channel.history(after=since, limit=HISTORY_READ)]
            if len(found) == HISTORY_READ or not (found or await _can_read(client, channel)):
                return None
            return [Posted(str(message.id), message.content) for message in found if message.author == client.user]

    async def written_at(self, message_id: str) -> datetime | None:
        return discord.utils.snowflake_time(int(message_id)) if re.fullmatch("[0-9]{17,20}", message_id) else None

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
            if isinstance(channel, discord.abc.PrivateChannel) or not client.user:
                return []
            if isinstance(channel, discord.ForumChannel) and not chat.thread:
                raise PlatformError(Failure.REFUSED, "A forum takes no messages. Name one of its posts as the thread.")
            # A thread has the permissions of its parent.
            guild = await client.fetch_guild(channel.guild.id)
            member = await guild.fetch_member(client.user.id)
            parent = await guild.fetch_channel(channel.parent_id if isinstance(channel, discord.Thread) else channel.id)
        needed = list(_NEEDED)
        if isinstance(channel, discord.Thread | discord.ForumChannel):
            needed.remove("send_messages")
        elif not isinstance(channel, discord.TextChannel):  # the chat of a voice channel has no threads
            needed.remove("send_messages_in_threads")
        if isinstance(channel, discord.Thread) and channel.locked:
            needed.append("manage_threads")
        granted = parent.permissions_for(member)
        return [name.replace("_", " ").title() for name in needed if not getattr(granted, name)]

    async def listen(self, heard: Callable[[Mention], None], agent_is_up: Callable[[], bool]) -> None:
        """It needs no privileged intent, and registers no commands."""
        self.errors.check()
        discord_patches.point_at(self.api_url)
        client = discord_patches.GatewayClient(self.proxy)

        @client.event
        async def on_socket_raw_receive(frame: str) -> None:
            # Read raw, because a parsed message cannot tell a direct chat from a server that is not cached.
            if '"MESSAGE_CREATE"' not in frame or not client.user:
                return
            message = json.loads(frame)["d"]
            direct = "guild_id" not in message
            mentioned = any(user["id"] == str(client.user.id) for user in message["mentions"])
            if (direct or mentioned) and not message["author"].get("bot"):
                author, text = message["author"], message["content"]
                name = author.get("global_name") or author["username"]
                heard(Mention(message["channel_id"], message["id"], author["id"], direct, name, text))

        async with client:
            presence = asyncio.create_task(_show_presence(client, agent_is_up))
            try:
                await client.start(self.token)
            finally:
                presence.cancel()

    @contextlib.asynccontextmanager
    async def _in(self, chat: Chat, call: Call) -> AsyncIterator[discord.PartialMessageable]:
        async with self._session((chat, call)) as client:
            yield await _channel(client, chat)

    @contextlib.asynccontextmanager
    async def _session(self, route: tuple[Chat, Call] | None = None) -> AsyncIterator[discord.Client]:
        client = await self._logged_in()
        earlier = _route.set(route)
        try:
            yield client
        except (discord.DiscordException, *NETWORK_ERRORS) as error:
            if isinstance(error, discord.HTTPException) and error.status == 401 and self._client is client:
                self._client = None  # the next login shows whether the token is really gone
                await client.close()
            raise self._translated(error) from None
        finally:
            _route.reset(earlier)

    async def _logged_in(self) -> discord.Client:
        async with self._logging_in:
            self.errors.check()
            discord_patches.point_at(self.api_url)
            self._client = self._client or await self._log_in()
            return self._client

    async def _log_in(self) -> discord.Client:
        client = discord_patches.rest_client(self.proxy, self._on_response)
        async with contextlib.AsyncExitStack() as unless_logged_in:
            unless_logged_in.push_async_callback(client.close)
            try:
                await client.login(self.token)
            except (discord.DiscordException, PlatformError, *NETWORK_ERRORS) as error:
                raise self._translated(error).before_sending() from None
            unless_logged_in.pop_all()
        return client

    def _translated(self, error: Exception) -> PlatformError:
        if isinstance(error, PlatformError):
            return error
        if isinstance(error, discord.LoginFailure):
            return self.errors.revoked()
        if isinstance(error, discord.HTTPException):
            fix = f"Set {self.token_variable} anew." if error.status == 401 else _FIXES.get(error.code, "")
            said = f"{error.text} ({error.status}, code {error.code})"
            return self.errors.refused(said, fix, gone=error.code == _UNKNOWN_MESSAGE)
        return self.errors.lost(error)

    async def _on_response(self, response: aiohttp.ClientResponse) -> None:
        """Note what the headers say of the route's limit, and raise wherever discord.py would retry."""
        route = _route.get()
        if route:
            self._note_limit(*route, response.headers)
        if response.status >= 500:
            response.release()
            raise self.errors.fault(response.status)
        if response.status == 429:
            # One that is not JSON is Cloudflare's, and covers every route.
            body = await response.json() if response.content_type == "application/json" else {"global": True}
            response.release()
            limit = self.errors.limited(body.get("retry_after") or response.headers.get("Retry-After"))
            limit.whole_account = bool(body.get("global")) or not route
            limit.only = route[1] if route and not limit.whole_account else None
            raise limit

    def _note_limit(self, chat: Chat, call: Call, headers: Mapping[str, str]) -> None:
        bucket = self._buckets[call] = headers.get("X-RateLimit-Bucket") or self._buckets.get(call, call)
        with contextlib.suppress(KeyError, ValueError):
            seconds = float(headers["X-RateLimit-Reset-After"])
            # Each reaction empties its bucket for a moment, which our own budget allows for.
            if float(headers["X-RateLimit-Remaining"]) < 1 and seconds > _REACTION_SECONDS:
                sharing = [other for other, its_bucket in self._buckets.items() if its_bucket == bucket]
                self.exhausted.extend(Exhausted(chat, other, clock.now(), seconds) for other in sharing)


async def _show_presence(client: discord.Client, agent_is_up: Callable[[], bool]) -> None:
    """Look online only while the agent is up, since Discord may show either session's status as the bot's."""
    shown = discord.Status.invisible
    while True:
        wanted = discord.Status.online if agent_is_up() else discord.Status.invisible
        if wanted != shown and client.is_ready():
            with contextlib.suppress(*NETWORK_ERRORS):  # it is tried again once the session has been resumed
                await client.change_presence(status=wanted)
                shown = wanted
        await asyncio.sleep(PRESENCE_SECONDS)


async def _post(channel: discord.PartialMessageable, message: Outgoing, to: discord.MessageReference | None) -> str:
    sent = await channel.send(
        message.text,
        nonce=message.nonce,
        reference=to,  # type: ignore[arg-type]
        silent=message.is_silent,
        suppress_embeds=message.quiet,
        allowed_mentions=_only(message.mentions) if message.quiet else _USERS_ONLY,
    )
    return str(sent.id)


def _only(mentions: str) -> discord.AllowedMentions:
    users, roles = (
        [discord.Object(int(key)) for key in re.findall(rf"<{mark}(\d+)>", mentions)] for mark in ("@", "@&")
    )
    return discord.AllowedMentions(everyone=False, users=users or False, roles=roles or False, replied_user=False)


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
