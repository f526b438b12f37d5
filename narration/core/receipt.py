"""The line under an answer that says what went into it."""

from datetime import timedelta

from lifecycle.core.facts import Facts
from lifecycle.core.text import count, duration


def receipt(facts: Facts, later: timedelta = timedelta(0)) -> str:
    """Empty for a turn that neither thought nor used a tool. `later` is how long after its last event it ends."""
    counts = [
        f"{icon} {count(number, noun)}"
        for icon, number, noun in (("🧠", facts.thoughts, "thought"), ("🛠️", facts.tool_calls, "tool call"))
        if number
    ]
    return " · ".join([*counts, f"⏱️ {duration(facts.last_at + later - facts.first_at)}"]) if counts else ""
