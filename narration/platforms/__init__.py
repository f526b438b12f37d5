"""One module for each chat platform, named after it, whose `PLATFORM` is a subclass of `base.Platform`.

A module is imported only once one of its bots is needed.
"""

import asyncio
import contextlib
import logging
from collections.abc import Coroutine
from importlib import import_module
from typing import Any, TypeVar

from lifecycle import environment
from lifecycle.work import network, proxies
from narration.core.calls import Failure, PlatformError
from narration.platforms.base import Platform

log = logging.getLogger(__name__)

T = TypeVar("T")

CALL_SECONDS = 15
NAMES = ("discord", "mattermost", "slack", "telegram")

stand_ins: dict[str, Platform] = {}  # the demo's, which post nowhere
_bots: dict[tuple[str, str, str, proxies.Proxy], Platform] = {}


def kind(name: str) -> type[Platform] | None:
    return import_module(f"{__name__}.{name}").PLATFORM if name in NAMES else None


def token_variable(name: str, account: str) -> str:
    return environment.variable(f"{name.upper()}_BOT_TOKEN", account)


def bot(name: str, account: str) -> Platform | None:
    """None for an account that we only observe."""
    variable = token_variable(name, account)
    if not (name in NAMES and (token := environment.get(variable)) and (platform := kind(name))):
        return stand_ins.get(name)
    api_url, own_proxy = environment.get(f"{name.upper()}_API_URL"), f"{name.upper()}_PROXY"
    proxy = proxies.choose(api_url or platform.public_api, environment.variable(own_proxy, account), own_proxy)
    identity = token, api_url, variable, proxy
    return _bots.get(identity) or _bots.setdefault(identity, platform(*identity))


def bots_in_use() -> list[Platform]:
    """Those that this process has made so far."""
    return list(_bots.values())


def accounts() -> list[tuple[str, str]]:
    """Each platform and account that has a token."""
    prefixes = {token_variable(name, ""): name for name in NAMES}
    return [
        (name, variable.removeprefix(prefix).removeprefix("_").lower())
        for variable in sorted(environment.names())
        for prefix, name in prefixes.items()
        if (variable == prefix or variable.startswith(f"{prefix}_")) and environment.get(variable)
    ]


def log_in_all() -> None:
    """Load the client libraries and log the bots in, so that the first turn need not wait for that."""
    for account in accounts():
        if found := bot(*account):
            with contextlib.suppress(PlatformError):
                call(found.identify())


def call(request: Coroutine[Any, Any, T]) -> T:
    """Make one call and wait for it."""
    return network.wait(bounded(request))


async def result_of(request: Coroutine[Any, Any, T]) -> T | PlatformError:
    """`bounded`, with the error as a value."""
    try:
        return await bounded(request)
    except PlatformError as error:
        return error


async def bounded(request: Coroutine[Any, Any, T]) -> T:
    """Within the time limit, and failing with nothing but `PlatformError`."""
    try:
        async with asyncio.timeout(CALL_SECONDS):
            return await request
    except PlatformError:
        raise
    except TimeoutError:
        raise PlatformError(Failure.UNKNOWN, f"There was no response within {CALL_SECONDS} seconds.") from None
    except Exception as error:
        log.exception("A platform call failed in a way that its module does not know")
        raise PlatformError(Failure.UNKNOWN, f"The call failed with {type(error).__name__}.") from None
