"""How things have gone over a day, a week or a month."""

import math
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, timedelta

from django.db.models import F, QuerySet

from feed.access import Viewer
from feed.pages import charts, costs
from feed.pages.buckets import Buckets, SecondsBetween
from feed.pages.charts import Series
from feed.pages.page import Context, Visit
from feed.percentiles import percentile
from lifecycle.core.delivery import LOST, Phase
from lifecycle.core.states import SPOKEN_BY_AGENT, WORKING, ToolCallState, TurnState
from lifecycle.core.text import duration
from lifecycle.models import ToolCall, Turn

# Past this many answers, percentiles are read from an even sample of them.
MOST_TIMED = 3000
TOOLS_SHOWN = 5


@dataclass(frozen=True, slots=True)
class Period:
    title: str
    width: timedelta
    buckets: int
    label: str
    days: int  # of cost, which is summed by UTC day


PERIODS = {
    "24h": Period("24 hours", timedelta(hours=1), 24, "{0:%H:%M}", 2),
    "7d": Period("7 days", timedelta(hours=6), 28, "{0:%a %H:%M}", 7),
    "30d": Period("30 days", timedelta(days=1), 30, "{0:%b} {0.day}", 30),
}

_OUTCOMES = (
    ("Answered", "good", [TurnState.RESPONDED]),
    ("Silent or stopped", "idle", [TurnState.SILENT, TurnState.CANCELLED]),
    ("Undelivered", "warn", [TurnState.UNDELIVERED]),
    ("Failed or stuck", "bad", [TurnState.ERROR, TurnState.TIMEOUT]),
    ("In progress", "busy", sorted(WORKING)),
)
_MISSING = (*LOST, Phase.WITHHELD)


def load(visit: Visit) -> Context:
    chosen = visit.asks("period") if visit.asks("period") in PERIODS else "7d"
    period, turns = PERIODS[chosen], visit.viewer.turns()
    buckets = Buckets.ending(visit.now.astimezone(visit.zone), period.width, period.buckets)
    labels = [period.label.format(start) for start in buckets.starts]
    counts = [buckets.count(turns.filter(state__in=states), "opened_at") for *_, states in _OUTCOMES]
    outcomes = [Series(name, tone, values) for (name, tone, _), values in zip(_OUTCOMES, counts, strict=True)]
    return {
        "periods": PERIODS,
        "chosen": chosen,
        "total": sum(map(sum, counts)),
        "outcomes": charts.stacked(labels, outcomes, "{:,.0f}".format),
        **_answer_times(turns, buckets, labels, answered=sum(counts[0])),
        **_delivery_rate(visit.viewer, buckets, labels),
        **_failing_tools(visit.viewer, buckets),
        **costs.over_days(visit.viewer, visit.now.astimezone(UTC).date(), period.days),
    }


def _answer_times(turns: QuerySet[Turn], buckets: Buckets, labels: list[str], answered: int) -> Context:
    stride = max(1, math.ceil(answered / MOST_TIMED))
    sample = turns.filter(state=TurnState.RESPONDED).alias(lot=F("pk") % stride).filter(lot=0)
    tallies = buckets.tally(sample, "opened_at", SecondsBetween("answered_at", "opened_at"))
    times = [sorted(tally.elements()) for tally in tallies]
    overall = sorted(seconds for bucket in times for seconds in bucket)
    series = [
        Series("Median (p50)", "busy", [percentile(bucket, 50) for bucket in times], "line"),
        Series("Slowest 5% (p95)", "warn", [percentile(bucket, 95) for bucket in times], "line"),
    ]
    p50, p95 = (_seconds(percentile(overall, rank) or 0) if overall else "–" for rank in (50, 95))
    sampling = f"from one answer in {stride}" if stride > 1 else ""
    return {"times": charts.lines(labels, series, _seconds), "sampling": sampling, "p50": p50, "p95": p95}


def _delivery_rate(viewer: Viewer, buckets: Buckets, labels: list[str]) -> Context:
    """Of the agents' messages whose fate is settled, by when each was written."""
    replies = viewer.deliveries().filter(kind__in=SPOKEN_BY_AGENT)
    arrived = buckets.count(replies.filter(phase=Phase.DELIVERED), "written_at")
    missing = buckets.count(replies.filter(phase__in=_MISSING), "written_at")
    pairs = list(zip(arrived, missing, strict=True))
    series = [
        Series("Delivered", "good", [_share(yes, no) for yes, no in pairs]),
        Series("Withheld, refused or unconfirmed", "warn", [_share(no, yes) for yes, no in pairs]),
    ]
    rate = _share(sum(arrived), sum(missing))
    chart = charts.stacked(labels, series, _percent, top=100)
    return {"delivery": chart, "rate": "–" if rate is None else _percent(rate), "has_messages": rate is not None}


def _failing_tools(viewer: Viewer, buckets: Buckets) -> Context:
    failures = ToolCall.objects.filter(state=ToolCallState.FAILED, name__isnull=False)
    if not viewer.sees_all:
        # Adding zero keeps SQLite from starting at the turns, and reading every call of each.
        failures = failures.alias(owner=F("turn") + 0).filter(owner__in=viewer.turns().values("pk"))
    tallies = buckets.tally(failures, "ended_at", F("name"))
    totals = sum(tallies, Counter[str]())
    worst = [(name, total, [tally[name] for tally in tallies]) for name, total in totals.most_common(TOOLS_SHOWN)]
    return {"tools": worst, "tool_peak": max((max(row[2]) for row in worst), default=0), "failures": totals.total()}


def _share(part: int, rest: int) -> float | None:
    return 100 * part / (part + rest) if part + rest else None


def _percent(value: float) -> str:
    """One lost answer in thousands must not round away."""
    return f"{min(max(value, 0.1), 99.9) if 0 < value < 100 else value:.1f}".removesuffix(".0") + "%"


def _seconds(value: float) -> str:
    return duration(timedelta(seconds=value))
