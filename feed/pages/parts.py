"""The smallest parts of a page, which templates and drawings share."""

from datetime import datetime, timedelta
from functools import cache
from typing import Protocol

from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

from feed.pages.marks import Mark
from lifecycle.core.text import dollars, duration


@cache
def icon(name: str) -> SafeString:
    return format_html('<svg class="icon {0}" aria-hidden="true"><use href="#i-{0}"/></svg>', name)


@cache
def mark(state: Mark | None) -> SafeString:
    if state is None:
        return mark_safe("<span></span>")
    return format_html('<span class="mark {}">{}{}</span>', state.tone, icon(state.icon), state.label)


def when(moment: datetime, style: str = "date") -> SafeString:
    """A time in UTC, which the browser rewrites in its own zone. The styles are date, exact, relative and elapsed."""
    written = moment.isoformat(timespec="milliseconds")
    return mark_safe(f'<time datetime="{written}" data-style="{style}">{written[11:16]} UTC</time>')


def span(length: timedelta) -> str:
    seconds = length.total_seconds()
    if 0 < seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    return f"{seconds:.1f}".removesuffix(".0") + "s" if 0 < seconds < 10 else duration(length)


def took(start: datetime, end: datetime | None) -> str:
    """The time from `start` to `end`, or a running clock if there is no end yet."""
    return span(end - start) if end else when(start, "elapsed")


class Priced(Protocol):
    cost: float | None
    unpriced_calls: int


def cost(usage: Priced) -> str:
    """The cost in dollars, or an empty string if no model call was reported."""
    if usage.cost is None:
        return "Unpriced" if usage.unpriced_calls else ""
    return f"{dollars(usage.cost)} + unpriced" if usage.unpriced_calls else dollars(usage.cost)
