"""Keeps events in order until the service has them, and posts them from a thread of its own."""

import itertools
import json
import logging
import os
import threading
import time
import uuid
from collections import OrderedDict
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from .service import Service

log = logging.getLogger("openclaw_web.client")

BATCH_EVENTS, BATCH_BYTES = 500, 2 << 20
BACKLOG_BYTES = 32 << 20
REQUEST_SECONDS = 15
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.2, 5

# When the backlog is full, these go before any request, answer or ending does.
_DETAILS = {"thought", "turn.alive", "tool.started", "tool.finished"}
_REFUSALS = {400, 403, 413}  # sending the same events again would not help


class Outbox:
    def __init__(self, service: Service, heartbeat: float | None, backlog: int, boot: str | None) -> None:
        self._service, self._heartbeat, self._backlog, self._boot = service, heartbeat, backlog, boot
        self._start()

    def _restart_after_fork(self) -> None:
        """A forked process has no thread, and its parent will send what was waiting."""
        if self._pid != os.getpid():
            self._start()

    def _start(self) -> None:
        self._changed, self._hurry = threading.Condition(), threading.Event()
        self._waiting: OrderedDict[int, bytes] = OrderedDict()
        self._details: OrderedDict[int, None] = OrderedDict()
        self._number = self._bytes = self._dropped = 0
        self._at, self._beat_due = datetime.now(UTC), time.monotonic()
        self._closed = self._failing = False
        self._pid = os.getpid()
        threading.Thread(target=self._run, name="openclaw-web", daemon=True).start()

    def put(self, type_: str, fields: dict[str, object]) -> None:
        self._restart_after_fork()
        with self._changed:
            # The service orders events by their time, so it must rise even if the clock does not.
            self._at = max(datetime.now(UTC), self._at + timedelta(microseconds=1))
            self._number += 1
            event = _encode(type_, **{"at": self._at.isoformat(), **fields})
            self._waiting[self._number] = event
            self._bytes += len(event)
            if type_ in _DETAILS:
                self._details[self._number] = None
            while len(self._waiting) > self._backlog or self._bytes > BACKLOG_BYTES:
                self._forget(next(iter(self._details or self._waiting)))
                self._dropped += 1
            self._changed.notify_all()

    def flush(self, seconds: float) -> bool:
        """Wait until all that was put before now has gone. Return whether it has."""
        return self._wait(seconds, give_up=lambda: False)

    def flush_unless_failing(self, seconds: float) -> bool:
        """Flush for a caller that the agent waits for. After one timeout, it is False at once until a post succeeds."""
        self._restart_after_fork()
        has_gone = self._wait(seconds, give_up=lambda: self._failing)
        if not has_gone:
            self.mark_failing()
        return has_gone and not self._failing

    def mark_failing(self) -> None:
        """Note that the service did not answer in time. The thread then posts until it does, with or without events."""
        with self._changed:
            self._failing = True
            self._changed.notify_all()

    def close(self, seconds: float) -> None:
        if self._closed or self._pid != os.getpid():
            return
        if not self.flush(seconds):
            log.warning("%d events never reached openclaw-web.", len(self._waiting))
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _wait(self, seconds: float, give_up: Callable[[], bool]) -> bool:
        if self._pid != os.getpid():
            return True
        with self._changed:
            last = self._number

            def has_gone() -> bool:
                return next(iter(self._waiting), last + 1) > last

            self._hurry.set()
            self._changed.wait_for(lambda: has_gone() or give_up(), seconds)
            return has_gone()

    def _run(self) -> None:
        most, delay = BATCH_EVENTS, 0.0
        while (batch := self._next_batch(most)) is not None:
            self._hurry.clear()
            events = list(batch.values())
            if self._heartbeat and not events:
                events = [_encode("heartbeat", every=self._heartbeat, boot=self._boot)]
            status, text = self._service.request("/events", b'{"events":[%b]}' % b",".join(events), REQUEST_SECONDS)
            if status in _REFUSALS and len(batch) > 1:
                most = len(batch) // 2  # halve the batch until the refused event is alone
            elif status == 202 or status in _REFUSALS:
                if status != 202:
                    log.warning("openclaw-web refused an event (%d): %.300s", status, text)
                self._settle(batch)
                most, delay = min(most * 2, BATCH_EVENTS), 0
            else:
                if not delay:
                    log.warning("Events are waiting for openclaw-web (%s): %.300s", status or "no answer", text)
                if not batch:  # a new `boot` must arrive first, or it would interrupt this process's own turns
                    self._beat_due = time.monotonic()
                self.mark_failing()
                delay = min(max(delay * 2, FIRST_RETRY_SECONDS), LONGEST_RETRY_SECONDS)
                self._hurry.wait(delay)

    def _next_batch(self, most: int) -> dict[int, bytes] | None:
        """Wait for the events to post next. Empty for a heartbeat or a check of the service, and None once closed."""
        with self._changed:
            until_beat = self._beat_due - time.monotonic() if self._heartbeat else None
            self._changed.wait_for(lambda: self._waiting or self._failing or self._closed, until_beat)
            if self._closed:
                return None
            if self._heartbeat and (not self._waiting or time.monotonic() >= self._beat_due):
                self._beat_due = time.monotonic() + self._heartbeat
                return {}
            batch, size = dict[int, bytes](), 0
            for number, event in itertools.islice(self._waiting.items(), most):
                if (size := size + len(event)) > BATCH_BYTES and batch:
                    break
                batch[number] = event
            return batch

    def _settle(self, batch: dict[int, bytes]) -> None:
        with self._changed:
            for number in batch:
                self._forget(number)
            dropped, self._dropped, self._failing = self._dropped, 0, False
            self._changed.notify_all()
        if dropped:
            log.warning("%d events were dropped because the backlog was full.", dropped)

    def _forget(self, number: int) -> None:
        self._bytes -= len(self._waiting.pop(number, b""))
        self._details.pop(number, None)


def _encode(type_: str, /, **fields: object) -> bytes:
    return json.dumps({"id": uuid.uuid4().hex, "type": type_, **fields}, default=str).encode()
