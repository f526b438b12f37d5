"""Plays what the plugin once sent from a real gateway through today's pipeline."""

import json
import re
import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from lifecycle import clock
from lifecycle.models import Token
from lifecycle.sources.openclaw import intake

RECORDINGS = Path(__file__).parent / "recordings"

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def read(path: Path, swaps: Mapping[str, str] | None = None) -> list[dict[str, Any]]:
    """Its runs get new ids each time, so that it can be played again. `swaps` replaces other ids wherever they are."""
    salt = uuid.uuid4()
    text = _UUID.sub(lambda found: str(uuid.uuid5(salt, found[0])), path.read_text(encoding="utf-8"))
    for old, new in (swaps or {}).items():
        text = text.replace(old, new)
    return [json.loads(line) for line in text.splitlines()]


def replay(
    name: str,
    source_id: int,
    *,
    channel: str,
    chat_name: str = "",
    start: datetime | None = None,
    sleep: Callable[[float], object] = time.sleep,
) -> None:
    """Play the turn `tools` or `subagent` in a Discord channel of that id, at its own pace.

    With `start`, it is instead written at once, as if it had begun then.
    """
    path = RECORDINGS / f"{name}.jsonl"
    request = read(path)[0]
    swaps = {request["to"].removeprefix("channel:"): channel, request["message"]: str(uuid.uuid4().int >> 66)}
    records = read(path, swaps)
    records[0]["chat_name"] = chat_name
    for record, at in _shifted(records, start or clock.now()):
        if not start:
            sleep(max(0, (at - clock.now()).total_seconds()))
        intake.take(Token(source_id=source_id), record["boot"], [record], at if start else None)


def _shifted(records: list[dict[str, Any]], start: datetime) -> Iterable[tuple[dict[str, Any], datetime]]:
    for record in records:
        at = start + timedelta(milliseconds=record["at"] - records[0]["at"])
        yield {**record, "at": round(at.timestamp() * 1000)}, at
