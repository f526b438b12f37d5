"""Mattermost, through its REST API."""

import asyncio
import json
import re
from datetime import UTC, datetime, timedelta
from typing import Any

import aiohttp

from lifecycle.core.events import DIRECT, Chat
from lifecycle.work.proxies import Proxy
from narration.core import emoji_names
from narration.core.calls import Budget, Call, Failure, PlatformError, Posted
from narration.core.reconciling import Style
from narration.core.splitting import utf16_length
from narration.platforms.base import DIRECT_CHAT, ChatInfo, Outgoing, Platform
from narration.platforms.errors import NETWORK_ERRORS
from narration.platforms.markdown.mattermost import mattermost_names, to_mattermost

NONCE_PROP = "openclaw_web_nonce"
HISTORY_READ = 1000  # the most posts that the server returns
LOOK_UP_SECONDS = 3

_GRANT = "Add the bot to the team and the channel, and let it create and edit posts there."


class Mattermost(Platform):
    title = "Mattermost"
    limit = 16383
    # The server remembers a nonce for 30 s, and a repeat may take 15 s to reach it.
    style = Style(collapses=True, repeat_safe_for=timedelta(seconds=14))
    budgets = (Budget(tuple(Call), 50, 5, per_chat=False, reserved=10),)

    def __init__(self, token: str, api_url: str, token_variable: str, proxy: Proxy) -> None:
        super().__init__(token, api_url.rstrip("/").removesuffix("/api/v4"), token_variable, proxy)
        self._user = ""
        self._direct: dict[str, str] = {}

    def size(self, markdown: str) -> int:
        return utf16_length(markdown) + markdown.count("@")  # each @ may get a zero-width space

    async def send(self, chat: Chat, message: Outgoing) -> str:
        # This stops previews, but also makes links unclickable.
        no_previews = {"unsafe_links": "true"} if message.quiet and "](" not in message.text else {}
        users = () if message.quiet else await self._users(message.text)
        post = {
            "channel_id": await self._channel(chat),
            "root_id": chat.thread,
            "message": message.after_mentions(to_mattermost(message.body, users=users)),
            "pending_post_id": message.nonce,
            "props": {NONCE_PROP: message.nonce, **no_previews},
        }
        path = "/posts?silent=true" if message.is_silent else "/posts"
        try:
            return str((await self._call("POST", path, post))["id"])
        except PlatformError as error:
            if error.failure == Failure.REFUSED and "silent" in str(error).lower():  # only bots may post silently
                return str((await self._call("POST", "/posts", post))["id"])
            if error.failure != Failure.REFUSED or (root := await self._root(chat)) == chat.thread:
                raise
            return str((await self._call("POST", path, post | {"root_id": root}))["id"])

    async def edit(self, chat: Chat, message_id: str, text: str) -> None:
        patch = {"message": to_mattermost(text)}
        await self._call("PUT", f"/posts/{_id(message_id)}/patch", patch, post=message_id)

    async def delete(self, chat: Chat, message_id: str) -> None:
        await self._call("DELETE", f"/posts/{_id(message_id)}", post=message_id)

    async def react(self, chat: Chat, message_id: str, emoji: str) -> None:
        reaction = {"user_id": await self._me(), "post_id": message_id, "emoji_name": emoji_names.name_of(emoji)}
        await self._call("POST", "/reactions", reaction, post=message_id)

    async def unreact(self, chat: Chat, message_id: str, emoji: str) -> None:
        path = f"/users/{await self._me()}/posts/{_id(message_id)}/reactions/{_id(emoji_names.name_of(emoji))}"
        await self._call("DELETE", path, post=message_id)

    async def history(self, chat: Chat, since: datetime) -> list[Posted] | None:
        start = int(since.timestamp() * 1000)
        posts = (await self._call("GET", f"/channels/{await self._channel(chat)}/posts?since={start}"))["posts"] or {}
        if len(posts) >= HISTORY_READ:
            return None
        me, root = await self._me(), await self._root(chat)
        return [
            Posted(post["id"], post["message"], (post.get("props") or {}).get(NONCE_PROP, ""))
            for post in sorted(posts.values(), key=lambda post: post.get("create_at", 0))
            # `since` also brings older posts that changed, deleted ones, and the earlier versions of edited ones.
            if post.get("create_at", start) >= start and not post.get("delete_at")
            if post.get("user_id") == me and (post.get("root_id") or "") == root
        ]

    async def written_at(self, message_id: str) -> datetime | None:
        milliseconds = (await self._post(message_id)).get("create_at")
        return datetime.fromtimestamp(milliseconds / 1000, UTC) if milliseconds else None

    async def describe(self, chat: Chat) -> ChatInfo:
        channel = await self._call("GET", f"/channels/{await self._channel(chat)}")
        return DIRECT_CHAT if channel.get("type") in ("D", "G") else ChatInfo(channel.get("display_name", ""))

    async def identify(self) -> str:
        return f"@{(await self._call('GET', '/users/me')).get('username')}"

    async def _me(self) -> str:
        self._user = self._user or (await self._call("GET", "/users/me"))["id"]
        return self._user

    async def _users(self, markdown: str) -> set[str]:
        """Which of the names in this text are users'. Any other may be a group's, which looks the same."""
        if not (names := mattermost_names(markdown)):
            return set()
        try:
            async with asyncio.timeout(LOOK_UP_SECONDS):
                users = await self._call("POST", "/users/usernames", sorted(names))
        except (PlatformError, TimeoutError):
            return set()  # the answer matters more than its pings
        return {user["username"] for user in users} & names if isinstance(users, list) else set()

    async def _channel(self, chat: Chat) -> str:
        if chat.channel.startswith(DIRECT) and chat.channel not in self._direct:
            pair = [await self._me(), chat.channel.removeprefix(DIRECT)]
            self._direct[chat.channel] = (await self._call("POST", "/channels/direct", pair))["id"]
        return _id(self._direct.get(chat.channel, chat.channel))

    async def _root(self, chat: Chat) -> str:
        """The thread's first post, which the server requires. An agent may name a thread by any post in it."""
        return (await self._post(chat.thread)).get("root_id") or chat.thread

    async def _post(self, post_id: str) -> dict[str, Any]:
        """Fetch a post, or return an empty one if the server refuses."""
        try:
            return await self._call("GET", f"/posts/{_id(post_id)}") if post_id else {}
        except PlatformError as error:
            if error.failure.passes:
                raise
            return {}

    async def _check_exists(self, post: str) -> None:
        """Raise if the post is gone. The server answers a change to a deleted post as if a permission were missing."""
        try:
            await self._call("GET", f"/posts/{_id(post)}", post=post)
        except PlatformError as error:
            if error.failure != Failure.REFUSED:
                raise

    async def _call(self, method: str, path: str, body: object = None, *, post: str = "") -> Any:
        """Make one request. `post` is the post that it acts on, which may have been deleted."""
        self.errors.check()
        if not self.api_url.startswith(("http://", "https://")):
            raise PlatformError(Failure.REFUSED, "Set MATTERMOST_API_URL to the server's address, with its https://.")
        url, headers = f"{self.api_url}/api/v4{path}", {"Authorization": f"Bearer {self.token}"}
        try:
            async with (
                aiohttp.ClientSession(connector=self.proxy.connector(), proxy=self.proxy.http_url) as session,
                session.request(method, url, json=body, headers=headers, allow_redirects=False) as response,
            ):
                status, content = response.status, await response.read()
        except NETWORK_ERRORS as error:
            raise self.errors.lost(error) from None
        if status == 429:
            raise self.errors.limited(response.headers.get("Retry-After") or response.headers.get("X-RateLimit-Reset"))
        if status == 401:
            raise self.errors.revoked()
        if status >= 500:
            raise self.errors.fault(status)
        try:
            data = json.loads(content or "{}")
        except ValueError:
            raise self.errors.refused(f"HTTP {status}, and not its API", "Check MATTERMOST_API_URL.") from None
        if status >= 300:
            reason = f"{data.get('message', '')} ({status}, {data.get('id', 'no reason given')})".strip()
            if post and status == 403 and method != "GET":
                await self._check_exists(post)
            gone = bool(post) and status == 404 and "emoji" not in reason
            raise self.errors.refused(reason, _GRANT if status == 403 else "", gone=gone)
        return data


def _id(text: str) -> str:
    if not re.fullmatch(r"[\w+-]+", text, re.ASCII):
        raise PlatformError(Failure.REFUSED, f"{text!r} is not a Mattermost id.")
    return text


PLATFORM = Mattermost
