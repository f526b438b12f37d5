"""All that changes how discord.py behaves, or relies on what it does not document.

`tests/narration/test_discord.py` has a test for each patch, which fails if an upgrade undoes it.
"""

from collections.abc import Awaitable, Callable

import aiohttp
import discord
import discord.gateway
import discord.http
from yarl import URL

from lifecycle.work.proxies import Proxy

PUBLIC_API = discord.http.Route.BASE
_PUBLIC_GATEWAY = discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY


class SessionEndedError(Exception):
    """The gateway has ended the session, and a new one must be counted against the bot's budget."""


def point_at(api_url: str) -> None:
    """Set the address of the API and its gateway, for the whole process. An empty one means Discord's own."""
    api = URL(api_url)
    gateway = api.origin().with_scheme("wss" if api.scheme == "https" else "ws") if api.host else _PUBLIC_GATEWAY
    discord.http.Route.BASE = api_url or PUBLIC_API
    discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = gateway


def rest_client(proxy: Proxy, on_response: Callable[[aiohttp.ClientResponse], Awaitable[None]]) -> discord.Client:
    """Return a client that never waits for a rate limit, and that does not retry if `on_response` raises.

    discord.py would do both by itself, where other workers cannot see it.
    """

    async def on_request_end(session: object, context: object, ended: aiohttp.TraceRequestEndParams) -> None:
        await on_response(ended.response)

    trace = aiohttp.TraceConfig()
    trace.on_request_end.append(on_request_end)
    client = discord.Client(
        intents=discord.Intents.none(),
        max_messages=None,
        http_trace=trace,
        proxy=proxy.http_url,
        connector=proxy.connector(limit=0),
    )
    client.http.get_ratelimit = lambda key: _NoLimit(None)  # type: ignore[method-assign]
    return client


class GatewayClient(discord.Client):
    """Resumes its session as often as it must, but never begins a second one.

    discord.py would identify again every five seconds, and at 1,000 in a day Discord resets the bot's token.
    """

    def __init__(self, proxy: Proxy) -> None:
        super().__init__(
            intents=discord.Intents(guild_messages=True, dm_messages=True),
            status=discord.Status.invisible,
            max_messages=None,
            enable_debug_events=True,  # for `on_socket_raw_receive`
            proxy=proxy.http_url,
            connector=proxy.connector(limit=0),
        )
        self._has_identified = False

    async def before_identify_hook(self, shard_id: int | None, *, initial: bool = False) -> None:
        if self._has_identified:
            raise SessionEndedError("Discord ended the session.")
        self._has_identified = True


class _NoLimit(discord.http.Ratelimit):
    def update(self, response: aiohttp.ClientResponse, *, use_clock: bool = False) -> None:
        """Ignore the response. A call that emptied its bucket would sleep until the bucket refilled."""
