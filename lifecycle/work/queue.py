"""Hands tasks to Celery from one thread, so that a slow or dead broker never holds up a request.

A task works through every row that is due, so one run can serve many calls to `enqueue`. A call is dropped when a run
that serves it is already on its way.
"""

import logging
import threading
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from celery import Task

from lifecycle import clock

log = logging.getLogger(__name__)

# A worker holds a delayed task in memory. Anything further off is left to the periodic checks.
LONGEST_DELAY = timedelta(seconds=15)


class TaskCall(NamedTuple):
    task: "Task[..., Any]"
    args: tuple[Any, ...]
    eta: datetime | None  # None: at once


class Outbox:
    """The calls that have not reached the broker yet."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._unsent: dict[TaskCall, None] = {}  # a set that keeps its order
        self._delayed: list[TaskCall] = []  # sent or not, until their time comes

    def put(self, call: TaskCall, now: datetime) -> None:
        with self._changed:
            if call.eta:
                self._delayed = [other for other in self._delayed if other.eta and other.eta > now]
                if any(_serves(other, call) for other in self._delayed):
                    return
                self._delayed.append(call)
            self._unsent[call] = None
            self._changed.notify()

    def take(self, timeout: float) -> TaskCall | None:
        """Remove and return the oldest call, waiting up to `timeout` seconds for one."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._unsent, timeout):
                return None
            call = next(iter(self._unsent))
            del self._unsent[call]
            return call


def _serves(waiting: TaskCall, wanted: TaskCall) -> bool:
    assert waiting.eta and wanted.eta
    return waiting.task is wanted.task and waiting.args == wanted.args and waiting.eta <= wanted.eta


outbox = Outbox()


def enqueue(task: "Task[..., Any]", *args: Any, at: datetime | None = None, after: float = 0) -> None:
    """Have a worker run `task(*args)`: now, `at` a time, or `after` some seconds.

    The run may be lost, repeated or early. A task that finds its rows not yet due enqueues itself again.
    """
    now = clock.now()
    due = at or now + timedelta(seconds=after)
    if due <= now + LONGEST_DELAY:
        outbox.put(TaskCall(task, args, due if due > now else None), now)


def publish_until(stop: threading.Event) -> None:
    failing = False
    while not stop.is_set():
        if not (call := outbox.take(timeout=1)):
            continue
        try:
            call.task.apply_async(call.args, eta=call.eta)  # type: ignore[arg-type]  # the stubs leave out None
            failing = False
        except Exception as error:
            if not failing:
                log.warning("The queue is unreachable, so work waits in the database: %s", error)
            failing = True
