"""Prometheus metrics. They are read from the database, so every web process gives the same, but for its sockets."""

from collections.abc import Iterator
from datetime import UTC, timedelta
from typing import Any

from django.db.models import Count, Sum
from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, PROCESS_COLLECTOR, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from rest_framework.request import Request
from rest_framework.views import APIView

from feed.access import Viewer
from feed.alerts.models import Alert, AlertTarget
from feed.api.overview import status_for
from feed.live.hub import hub
from feed.models import Webhook, WebhookCall, newest_item
from feed.percentiles import percentile
from lifecycle import clock
from lifecycle.api.auth import ReadsOrAdministers
from lifecycle.core.states import IncidentKind, IncidentState, TurnState
from lifecycle.models import DailyUsage, Delivery, Incident, Turn
from lifecycle.models.incidents import in_state

PREFIX = "openclaw_web"
PERCENTILES = (50, 95, 99)
# Answer times are those of the turns opened within this long, up to this many of the latest.
WINDOW, SAMPLE = timedelta(hours=1), 1000


class Readings(Collector):
    def collect(self) -> Iterator[Metric]:
        now, status = clock.now(), status_for(Viewer(grants=None))
        for name in ("turns", "subagents", "deliveries", "jobs"):
            yield _gauges(name, f"Stored {name}, by state.", "state", getattr(status, name))
        up = {source.name: source.health == "up" for source in status.sources if source.health != "unknown"}
        yield _gauges("source_up", "1 while a source that sends heartbeats is alive.", "source", up)
        silence = {source.name: (now - source.heard_at).total_seconds() for source in status.sources if source.heard_at}
        yield _gauges("source_silence_seconds", "Time since a source was last heard.", "source", silence)
        yield _gauges("answer_seconds", "Time to answer, over the last hour.", "percentile", _answer_times())
        oldest = min(Delivery.objects.filter(due_at__isnull=False).values_list("created_at", flat=True), default=now)
        yield _gauge("oldest_unsent_seconds", "Age of the oldest unsent message.", (now - oldest).total_seconds())
        waiting = WebhookCall.objects.filter(due_at__isnull=False).count()
        yield _gauge("webhook_calls_pending", "Webhook calls that have yet to succeed.", waiting)
        failing = Webhook.objects.exclude(failing_since=None).count()
        yield _gauge("webhooks_failing", "Webhooks whose last call failed.", failing)
        yield _incidents()
        unsent = Alert.objects.filter(due_at__isnull=False).count()
        yield _gauge("alerts_pending", "Alerts that have yet to get through.", unsent)
        unreachable = AlertTarget.objects.filter(enabled=True).exclude(last_error="").count()
        yield _gauge("alert_targets_failing", "Alert targets whose last send failed.", unreachable)
        yield _gauge("sockets", "Dashboard and feed sockets open in this process.", len(hub))
        yield CounterMetricFamily(f"{PREFIX}_activity_items", "Activity items ever made.", newest_item())
        yield from _usage_today()
        yield from PROCESS_COLLECTOR.collect()


class MetricsView(APIView):
    permission_classes = (ReadsOrAdministers,)

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        return super().perform_content_negotiation(request, force=True)  # a scraper need not accept our JSON errors

    @extend_schema(responses={(200, "text/plain"): str}, tags=["status"])
    def get(self, request: Request) -> HttpResponse:
        """Metrics in Prometheus's text format."""
        return HttpResponse(generate_latest(Readings()), content_type=CONTENT_TYPE_PLAIN_0_0_4)


def _incidents() -> Metric:
    family = GaugeMetricFamily(f"{PREFIX}_incidents", "Incidents that are not resolved.", labels=["kind", "state"])
    for state in (IncidentState.OPEN, IncidentState.ACKNOWLEDGED):
        counts = dict(Incident.objects.filter(in_state(state)).values_list("kind").annotate(Count("pk")))
        for kind in IncidentKind:
            family.add_metric([kind.value, state.value], counts.get(kind, 0))
    return family


def _answer_times() -> dict[str, float | None]:
    recent = Turn.objects.filter(opened_at__gte=clock.now() - WINDOW).order_by("-opened_at")[:SAMPLE]
    times = sorted(
        (answered - opened).total_seconds()
        for state, opened, answered in recent.values_list("state", "opened_at", "answered_at")
        if state == TurnState.RESPONDED and answered
    )
    return {str(rank): percentile(times, rank) for rank in PERCENTILES if times}


def _usage_today() -> Iterator[Metric]:
    today = DailyUsage.objects.filter(day=clock.now().astimezone(UTC).date()).values("agent", "model", "is_narration")
    meanings = {
        "cost": ("cost_today_dollars", "Cost of the model calls that have a price"),
        "input_tokens": ("input_tokens_today", "Tokens sent to models, with the cached ones"),
        "output_tokens": ("output_tokens_today", "Tokens that models wrote"),
        "unpriced_calls": ("unpriced_calls_today", "Model calls that have no price"),
    }
    groups: list[Any] = list(today.annotate(**{f"total_{field}": Sum(field) for field in meanings}))
    for field, (name, meaning) in meanings.items():
        family = GaugeMetricFamily(f"{PREFIX}_{name}", f"{meaning}, this UTC day.", labels=["agent", "model", "use"])
        for group in groups:
            if (total := group[f"total_{field}"]) is not None:
                use = "narration" if group["is_narration"] else "agent"
                family.add_metric([group["agent"] or "", group["model"], use], total)
        yield family


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"{PREFIX}_{name}", meaning, value)


def _gauges(name: str, meaning: str, label: str, values: dict[str, Any]) -> Metric:
    family = GaugeMetricFamily(f"{PREFIX}_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([str(key)], value)
    return family
