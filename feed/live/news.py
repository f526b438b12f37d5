"""What has changed, in a form that any number of changes merge into without growing."""

import asyncio
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

from channels.db import DatabaseSyncToAsync

T = TypeVar("T")

MOST_TURNS = 1000

# Channels' own single thread also waits for the write lock, on behalf of presence sockets.
_readers = ThreadPoolExecutor(3, "live")


async def read(function: Callable[..., T], *args: Any) -> T:
    """Use the database from a socket."""
    result: T = await DatabaseSyncToAsync(function, thread_sensitive=False, executor=_readers)(*args)
    return result


@dataclass(frozen=True, slots=True)
class News:
    turns: frozenset[int] = frozenset()  # their rows, narration or drafts changed
    activity: bool = False
    access: bool = False  # some token, login or grant changed
    everything: bool = False  # assume that anything may have changed
    _reads: dict[Hashable, asyncio.Task[Any]] = field(default_factory=dict, init=False, compare=False, repr=False)

    def __or__(self, other: "News") -> "News":
        turns = self.turns | other.turns
        everything = self.everything or other.everything or len(turns) > MOST_TURNS
        activity, access = self.activity or other.activity, self.access or other.access
        return News(frozenset() if everything else turns, activity, access, everything)

    def touches(self, turn: int) -> bool:
        return self.everything or turn in self.turns

    async def once(self, function: Callable[..., T], *args: Hashable) -> T:
        """`read`, but all sockets that ask the same of this news share one call. Pass a plain function."""
        if not (shared := self._reads.get((function, args))):
            shared = self._reads[function, args] = asyncio.create_task(read(function, *args))
        result: T = shared.result() if shared.done() else await asyncio.shield(shared)
        return result

    async def reads_done(self, within: float) -> None:
        """Wait for the reads that have been asked for so far."""
        if self._reads:
            await asyncio.wait(self._reads.values(), timeout=within)
