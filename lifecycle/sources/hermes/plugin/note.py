"""Keeps the note from repeating itself, since Hermes leaves each one in all later prompts."""

import re
from typing import Any

# One item of a note, such as `- 2 minutes ago: Your reply "…" failed to send and was NOT delivered.`
_ITEM = re.compile(r"^- [^:\n]+: (.+)$", re.MULTILINE)
_NOTE = re.compile(r"⟦delivery note⟧.*?⟦end of note⟧", re.DOTALL)


def without_repeats(note: str, history: list[dict[str, Any]]) -> str:
    """Drop the items that the conversation already has. The history outlasts a restart, and loses what is compacted."""
    if not note:
        return ""
    prompts = [str(turn.get("api_content") or turn.get("content")) for turn in history if turn.get("role") == "user"]
    told = [item for prompt in prompts for earlier in _NOTE.findall(prompt) for item in _ITEM.findall(earlier)]
    lines = []
    for line in note.split("\n"):
        item = _ITEM.match(line)
        if item and (same := next((earlier for earlier in told if _say_the_same(earlier, item[1])), None)):
            told.remove(same)  # so that a second failed reply with the same words is still told
        else:
            lines.append(line)
    return "\n".join(lines) if any(map(_ITEM.match, lines)) else ""


def _say_the_same(one: str, other: str) -> bool:
    """Whether two items differ only in where a quotation is cut. A note with more items cuts them shorter."""
    return any(
        re.fullmatch(".*".join(map(re.escape, short.split('…"'))), full) for short, full in ((one, other), (other, one))
    )
