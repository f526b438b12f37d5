"""The line under an answer that says what went into it."""

import re
from datetime import timedelta

from lifecycle.core.facts import TurnRecord
from lifecycle.core.text import count, duration

# A receipt's whole line, in any platform's small print.
LINE = r"(?:-# )?_?(?:🧠|🛠\ufe0f?) \d[^\n]{0,80}⏱\ufe0f? \d[^\n]{0,20}"
_AT_THE_END = re.compile(rf"\n\n?{LINE}\Z")
_LONGEST = 120


def receipt(record: TurnRecord, later: timedelta = timedelta(0)) -> str:
    """Empty for a turn that neither thought nor used a tool. `later` is how long after its last event it ends."""
    counts = []
    if record.thoughts:
        counts.append(f"🧠 {count(record.thoughts, 'thought')}")
    if record.tool_calls:
        counts.append(f"🛠️ {count(record.tool_calls, 'tool call')}")
    if not counts:
        return ""
    return " · ".join([*counts, f"⏱️ {duration(record.last_at + later - record.first_at)}"])


def without_receipt(text: str) -> str:
    found = _AT_THE_END.search(text, max(0, len(text) - _LONGEST))
    return text[: found.start()] if found else text
