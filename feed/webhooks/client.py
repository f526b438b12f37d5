"""Makes one signed call, on the network loop."""

import asyncio
import atexit
import time
from functools import cache
from typing import NamedTuple

import aiohttp
from standardwebhooks import Webhook as Signer

from feed.webhooks import addresses
from lifecycle import clock
from lifecycle.core.redaction import redacted_excerpt
from lifecycle.core.text import storable
from lifecycle.work import network
from narration.core.calls import retry_after_seconds

CALL_SECONDS = 10
BYTES_READ = 500


class Outcome(NamedTuple):
    status: int | None  # None if there was no response
    detail: str
    milliseconds: int
    retry_after: float | None = None  # in seconds, if a refusal asked for a wait


async def post(url: str, secret: str, key: str, body: str) -> Outcome:
    started, now = time.monotonic(), clock.now()
    status, detail, retry_after = None, "", None
    try:
        headers = {
            "webhook-id": key,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": Signer(secret).sign(key, now, body),
        }
        async with (
            asyncio.timeout(CALL_SECONDS),
            _session().post(url, data=body.encode(), headers=headers, allow_redirects=False) as response,
        ):
            status = response.status
            if 300 <= status < 400:
                detail = "Redirects are not followed."
            elif status >= 400:
                retry_after = retry_after_seconds(response.headers.get("Retry-After"), clock.now())
                detail = (await response.content.read(BYTES_READ)).decode(errors="replace")
    except TimeoutError:
        detail = "" if status else f"There was no response within {CALL_SECONDS} seconds."
    except aiohttp.ClientConnectorError as error:
        detail = f"Cannot connect: {error.os_error.strerror or error.os_error}"
    except Exception as error:  # only its type is kept, because its message could quote the URL
        detail = f"The call failed with {type(error).__name__}."
    milliseconds = round((time.monotonic() - started) * 1000)
    return Outcome(status, redacted_excerpt(storable(detail), BYTES_READ), milliseconds, retry_after)


@cache
def _session() -> aiohttp.ClientSession:
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, socket_factory=addresses.open_socket),  # the caller sets the limit
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"Content-Type": "application/json", "Accept-Encoding": "identity", "User-Agent": "openclaw-web"},
        auto_decompress=False,
    )
    atexit.register(lambda: network.start(session.close()).result())
    return session
