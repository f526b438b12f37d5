"""Turns the plugin's records into events. It is pure: what it remembers is passed in, and comes back changed."""

import logging
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pydantic import ValidationError

from lifecycle.sources.openclaw.translation import jobs, records, requests, runs, sends
from lifecycle.sources.openclaw.translation.memory import Cursor, Gateway, Memory
from lifecycle.sources.openclaw.translation.scribe import Scribe

log = logging.getLogger(__name__)


def translate(boot: str, batch: Iterable[Mapping[str, Any]], memory: Memory) -> Scribe:
    """A record that was seen before is skipped. So is one that makes no sense, or it would hold up all the rest."""
    scribe, cursor = Scribe(boot, memory), memory.get(Cursor, boot)
    for fields in batch:
        try:
            record = records.RECORD.validate_python(fields)
            if record.seq > cursor.seq:
                cursor.seq = record.seq
                scribe.turn_to(record.seq, record.at)
                _HANDLERS[record.hook](scribe, record)
        except ValidationError as error:
            fault = error.errors(include_input=False)[0]
            log.warning("Skipped a record from OpenClaw: %s: %s", ".".join(map(str, fault["loc"])), fault["msg"][:200])
    return scribe


def _heartbeat(scribe: Scribe, record: records.Heartbeat) -> None:
    scribe.memory.get(Gateway).version = record.version
    scribe.write("heartbeat", every=record.every, boot=scribe.boot)
    sends.let_time_pass(scribe, record.every)


_HANDLERS: dict[str, Callable[[Scribe, Any], None]] = {
    "received": requests.receive,
    "prompt": requests.prompt,
    "session_ended": requests.end_session,
    "lifecycle": runs.lifecycle,
    "tool": runs.tool,
    "pulse": runs.pulse,
    "retrying": runs.retrying,
    "spawned": runs.spawned,
    "child_ended": runs.child_ended,
    "payload": sends.payload,
    "sending": sends.sending,
    "sent": sends.sent,
    "jobs": jobs.listed,
    "job": jobs.changed,
    "heartbeat": _heartbeat,
    "stopping": lambda scribe, record: None,
}
