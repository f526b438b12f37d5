"""The line under an answer that says what went into it."""

from lifecycle.core.facts import Facts
from lifecycle.core.text import count, duration


def receipt(facts: Facts) -> str:
    """Empty for a turn that neither thought nor used a tool."""
    counts = [
        f"{icon} {count(number, noun)}"
        for icon, number, noun in (("🧠", facts.thoughts, "thought"), ("🛠️", facts.tool_calls, "tool call"))
        if number
    ]
    return " · ".join([*counts, f"⏱️ {duration(facts.last_at - facts.first_at)}"]) if counts else ""
