"""One event loop for each process, on which every outgoing call runs. Client libraries are tied to their loop."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent import futures
from typing import Any, TypeVar

from django.db import close_old_connections, connection

T = TypeVar("T")

_loop = asyncio.new_event_loop()
threading.Thread(target=_loop.run_forever, name="network", daemon=True).start()


def start(call: Coroutine[Any, Any, T]) -> futures.Future[T]:
    """Begin a call without waiting for it. It must not use the database."""
    return asyncio.run_coroutine_threadsafe(call, _loop)


def wait(call: Coroutine[Any, Any, T]) -> T:
    """Make a call, and meanwhile give this thread's database connection back to the pool."""
    future = start(call)
    if not connection.in_atomic_block:
        close_old_connections()
    return future.result()
