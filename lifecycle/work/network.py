"""One event loop for each process, on which every outgoing call runs. Client libraries are tied to their loop."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent import futures
from typing import Any, TypeVar

from channels.db import database_sync_to_async
from django.db import close_old_connections, connection

from lifecycle.work.threads import SupervisedThread

T = TypeVar("T")

_unfinished: set[asyncio.Future[object]] = set()  # the loop keeps only weak references

_loop = asyncio.new_event_loop()
_starting = threading.Lock()

thread = SupervisedThread("network", _loop.run_forever, stop=threading.Event())


def start_thread() -> None:
    """Start the loop's thread, unless it has been. A command that has no runtime does so with its first call."""
    with _starting:
        if thread.ident is None:
            thread.start()


def start(call: Coroutine[Any, Any, T]) -> futures.Future[T]:
    """Begin a call without waiting for it. It must not use the database."""
    start_thread()
    return asyncio.run_coroutine_threadsafe(call, _loop)


def wait(call: Coroutine[Any, Any, T]) -> T:
    """Make a call, and meanwhile give this thread's database connection back to the pool."""
    future = start(call)
    if not connection.in_atomic_block:
        close_old_connections()
    return future.result()


def in_thread(work: Callable[[], object]) -> None:
    """From the loop, begin something that uses the database, without waiting for it."""
    task = asyncio.ensure_future(database_sync_to_async(work, thread_sensitive=False)())
    _unfinished.add(task)
    task.add_done_callback(_unfinished.discard)
