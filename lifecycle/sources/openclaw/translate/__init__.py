"""Turns the plugin's records into events. It is pure: what it remembers is passed in, and comes back changed."""

import logging
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pydantic import ValidationError

from lifecycle.sources.openclaw.translate import jobs, progress, records, requests, runs, sends
from lifecycle.sources.openclaw.translate.memory import Gateway, Memory
from lifecycle.sources.openclaw.translate.translator import Translator

log = logging.getLogger(__name__)


def translate(boot: str, batch: Iterable[Mapping[str, Any]], memory: Memory) -> Translator:
    """Translate a batch. A record that was seen before is skipped, and so is an invalid one."""
    translator = Translator(boot, memory)
    for fields in batch:
        try:
            record = records.RECORD.validate_python(fields)
            if translator.start_record(record.seq, record.at):
                _HANDLERS[record.hook](translator, record)
        except ValidationError as error:
            fault = error.errors(include_input=False)[0]
            log.warning("Skipped a record from OpenClaw: %s: %s", ".".join(map(str, fault["loc"])), fault["msg"][:200])
    return translator


def _heartbeat(translator: Translator, record: records.Heartbeat) -> None:
    gateway = translator.memory.get(Gateway)
    gateway.version, gateway.bridge = record.version, record.bridge
    translator.emit("heartbeat", every=record.every, boot=translator.boot)
    sends.let_time_pass(translator, record.every)


_HANDLERS: dict[str, Callable[[Translator, Any], None]] = {
    "received": requests.receive,
    "pairing": requests.hold_for_pairing,
    "prompt": requests.prompt,
    "session_ended": requests.end_session,
    "lifecycle": runs.lifecycle,
    "tool": runs.tool,
    "usage": runs.usage,
    "progress_command": progress.command,
    "progress_tool": progress.tool,
    "pulse": runs.pulse,
    "retrying": runs.retrying,
    "compaction": runs.compaction,
    "spawned": runs.spawned,
    "child_ended": runs.child_ended,
    "payload": sends.payload,
    "sending": sends.sending,
    "sent": sends.sent,
    "jobs": jobs.listed,
    "job": jobs.changed,
    "heartbeat": _heartbeat,
    "stopping": lambda translator, record: None,
}
