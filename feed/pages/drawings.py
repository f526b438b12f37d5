"""Charts, strips and the timeline. They have hundreds of small shapes each, too many for a template to be quick."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, tzinfo
from html import escape

from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

from feed.pages import marks, parts
from feed.pages.charts import Chart
from feed.pages.waterfall import Step, Waterfall
from lifecycle.core.text import one_line

TICKS = 4
DEEPEST_INDENT = 3


def plot(chart: Chart, title: str) -> SafeString:
    shapes = [
        *(
            f'<line class="grid" x2="100%" y1="{y}%" y2="{y}%"/><text x="-10" y="{y}%" dy="4" text-anchor="end">'
            f"{escape(chart.show(chart.top * (100 - y) / 100))}</text>"
            for y in (0, 50, 100)
        ),
        *(_bar(*bar) for bar in chart.bars),
        *(
            f'<line class="series {tone}" x1="{x1:.2f}%" y1="{y1:.2f}%" x2="{x2:.2f}%" y2="{y2:.2f}%"/>'
            for tone, x1, y1, x2, y2 in chart.lines
        ),
        *(f'<circle class="series {tone}" cx="{x:.2f}%" cy="{y:.2f}%" r="2.5"/>' for tone, x, y in chart.dots),
    ]
    labelled = {len(chart.labels) * (2 * tick + 1) // (2 * TICKS) for tick in range(TICKS)}  # none is at an edge
    for place, (label, values) in enumerate(chart.table):
        if place in labelled:
            middle = f"{chart.middle(place):.2f}%"
            shapes.append(f'<text x="{middle}" y="100%" dy="19" text-anchor="middle">{escape(label)}</text>')
        hint = "".join(f"\n{series.name}: {value}" for series, value in zip(chart.series, values, strict=True))
        shapes.append(
            f'<g><title>{escape(label + hint)}</title><rect class="slot" x="{place * chart.slot:.2f}%" '
            f'width="{chart.slot:.2f}%" height="100%"/></g>'
        )
    return format_html('<svg class="plot" role="img" aria-label="{}">{}</svg>', title, mark_safe("".join(shapes)))


def spark(values: Sequence[int], top: int) -> SafeString:
    slot = 100 / len(values)
    heights = [(place, max(value / top * 100, 10)) for place, value in enumerate(values) if value]
    bars = "".join(_bar("bad", slot * (place + 0.18), 100 - height, slot * 0.64, height) for place, height in heights)
    return mark_safe(f'<svg aria-hidden="true">{bars}</svg>')


def table(chart: Chart) -> SafeString:
    """The same numbers, for whoever cannot see or point at the chart."""
    head = "".join(f"<th>{escape(series.name)}</th>" for series in chart.series)
    body = "".join(f"<tr><th>{label}</th><td>{'</td><td>'.join(values)}</td></tr>" for label, values in chart.table)
    return mark_safe(f"<table><thead><tr><th>From</th>{head}</tr></thead><tbody>{body}</tbody></table>")


def strip(runs: Sequence[tuple[marks.Mark, datetime]], zone: tzinfo) -> SafeString:
    """A job's runs, oldest first. Each state has a height or an outline of its own."""
    named = [(mark, at.astimezone(zone)) for mark, at in runs]
    cells = "".join(f'<i class="{mark.tone}" title="{mark.label}, {at:%b %d %H:%M}"></i>' for mark, at in named)
    tally = Counter(mark.label.lower() for mark, _ in named)
    label = ", ".join(f"{number} {state}" for state, number in tally.items()) or "none"
    return mark_safe(f'<span class="runs" role="img" aria-label="Recent runs: {label}">{cells}</span>')


def timeline(waterfall: Waterfall) -> SafeString:
    anchors = {0: "start", 100: "end"}
    ticks = "".join(
        f'<text x="{x}%" y="20" text-anchor="{anchors.get(x, "middle")}">{parts.span(offset)}</text>'
        for x, offset in waterfall.ticks
    )
    labels = f'<span>Step</span><svg>{ticks}</svg><span class="end">Took</span>'
    axis = f'<li class="step axis" aria-hidden="true">{labels}</li>'
    return mark_safe(f'<ol class="card">{axis}{"".join(map(_step, waterfall.steps))}</ol>')


def _step(step: Step) -> str:
    if step.end == step.start:
        shape, length = f'<circle cx="{step.x}%" cy="50%" r="3.5"/>', ""
    else:
        unfinished = "" if step.end else ' class="unfinished"'
        shape = f'<rect{unfinished} x="{step.x}%" y="50%" width="{step.width}%" height="10" rx="2.5"/>'
        start = step.running_since or step.start
        length = parts.took(start, step.end) if step.end or step.running_since else "no end"
    label = escape(one_line(step.label, 200))
    detail = f"<p>{escape(one_line(step.detail, 400))}</p>" if step.detail else ""
    return (
        f'<li class="step {step.tone} depth-{min(step.depth, DEEPEST_INDENT)}">'
        f'<span>{parts.icon(step.icon)}<span class="cut" title="{label}">{label}</span></span>'
        f'<svg class="track" aria-hidden="true">{shape}</svg><span class="number">{length}</span>{detail}</li>'
    )


def _bar(tone: str, x: float, y: float, width: float, height: float) -> str:
    return f'<rect class="series {tone}" x="{x:.2f}%" y="{y:.2f}%" width="{width:.2f}%" height="{height:.2f}%"/>'
