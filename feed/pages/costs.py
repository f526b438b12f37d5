"""What the models cost: for one turn or run, and over some days."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from django.db.models import Count, Q, QuerySet, Sum

from feed.access import Viewer
from feed.pages import charts, jobs, parts
from feed.pages.charts import Series
from feed.pages.names import of_places
from feed.pages.page import Context
from lifecycle.core.text import dollars
from lifecycle.models import Job, ModelCall

MOST_LISTED = 6

_SUMS = {"input": Sum("input_tokens"), "output": Sum("output_tokens"), "dollars": Sum("cost")}


@dataclass(slots=True)
class Share:
    """The usage of one agent, model or other part of the whole."""

    name: str = ""
    note: str = ""
    url: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    unpriced_calls: int = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def add(self, sums: Mapping[str, Any]) -> None:
        self.input_tokens += sums["input"]
        self.output_tokens += sums["output"]
        self.unpriced_calls += sums["unpriced"]
        if sums["dollars"] is not None:
            self.cost = (self.cost or 0) + sums["dollars"]


def of_calls(calls: QuerySet[ModelCall], subagent_names: Callable[[set[str]], Mapping[str, str | None]]) -> list[Share]:
    """The dearest parts of one turn or run, each being one model as used by the agent, a sub-agent or us."""
    users = calls.values("model", "subagent", "is_narration")
    groups = list(users.annotate(**_SUMS, unpriced=Count("pk", filter=Q(cost=None))))
    shares = _dearest(groups, "model", "subagent", "is_narration", most=2 * MOST_LISTED)
    names = subagent_names({subagent for _, subagent, _ in shares if subagent})
    for (model, subagent, is_narration), share in shares.items():
        user = (names.get(subagent) or "A sub-agent") if subagent else "The agent"
        share.name, share.note = "Narration" if is_narration else user, model
    return list(shares.values())


def over_days(viewer: Viewer, today: date, days: int) -> Context:
    """The `days` UTC days that end with `today`."""
    dates = [today - timedelta(days=back) for back in reversed(range(days))]
    rows = viewer.daily_usage().filter(day__gte=dates[0], day__lte=today)

    def sums(*fields: str) -> list[dict[str, Any]]:
        return list(rows.values(*fields).annotate(**_SUMS, unpriced=Sum("unpriced_calls")))

    by_day = sums("day", "is_narration")
    if not by_day:
        return {}
    groups = sums("channel", "sender", "platform", "agent", "model", "job")  # one pass serves all five lists
    return {
        "spending_note": f"{parts.cost(_dearest(by_day)[()])} since {dates[0]:%b} {dates[0].day}, in UTC days",
        "spending": _chart(by_day, dates),
        "cost_lists": [
            ("model", _named(_dearest(groups, "model"))),
            ("agent", _named(_dearest([group for group in groups if group["agent"]], "agent"))),
            ("channel", _channels([group for group in groups if group["channel"]])),
            ("person", _people(viewer, [group for group in groups if group["sender"]])),
            ("job", _jobs([group for group in groups if group["job"]])),
        ],
    }


def _dearest(
    groups: Iterable[Mapping[str, Any]], *fields: str, most: int = MOST_LISTED
) -> dict[tuple[Any, ...], Share]:
    shares: dict[tuple[Any, ...], Share] = defaultdict(Share)
    for group in groups:
        shares[tuple(group[field] for field in fields)].add(group)
    return dict(sorted(shares.items(), key=lambda item: (item[1].cost or 0, item[1].tokens), reverse=True)[:most])


def _chart(by_day: list[dict[str, Any]], dates: list[date]) -> charts.Chart:
    costs = {(group["day"], group["is_narration"]): group["dollars"] for group in by_day}
    series = [
        Series("Agents", "busy", [costs.get((day, False)) for day in dates]),
        Series("Narration", "idle", [costs.get((day, True)) for day in dates]),
    ]
    highest = max((costs.get((day, False)) or 0) + (costs.get((day, True)) or 0) for day in dates)
    top = charts.round_up(highest * 100) / 100  # in cents, since a day can cost less than a dollar
    return charts.stacked([f"{day:%b} {day.day}" for day in dates], series, dollars, top)


def _named(shares: dict[tuple[Any, ...], Share]) -> list[Share]:
    for (name,), share in shares.items():
        share.name = name
    return list(shares.values())


def _channels(groups: list[dict[str, Any]]) -> list[Share]:
    shares = _dearest(groups, "platform", "channel")
    names = of_places({(platform, key) for platform, key in shares})
    for (platform, key), share in shares.items():
        share.name, share.note = names.get((platform, key)) or key, platform.capitalize()
    return list(shares.values())


def _people(viewer: Viewer, groups: list[dict[str, Any]]) -> list[Share]:
    shares = _dearest(groups, "platform", "sender")
    for (platform, sender), share in shares.items():
        # Naming one of their channels lets an index find their latest turn.
        channel = next(
            group["channel"] for group in groups if (group["platform"], group["sender"]) == (platform, sender)
        )
        own = viewer.turns().filter(platform=platform, channel=channel, sender=sender)
        share.name = own.order_by("-pk").values_list("sender_name", flat=True).first() or sender
        share.note = platform.capitalize()
    return list(shares.values())


def _jobs(groups: list[dict[str, Any]]) -> list[Share]:
    shares = _dearest(groups, "job")
    for job in Job.objects.filter(pk__in=[pk for (pk,) in shares]):
        shares[job.pk,].name, shares[job.pk,].url = job.name, jobs.link(job.pk)
    return list(shares.values())
