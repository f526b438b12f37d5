"""The feed, sub-agents, jobs, and the counts of everything."""

from enum import StrEnum
from typing import Any, TypeVar

from django.db.models import Case, Count, Q, QuerySet, When
from drf_spectacular.utils import extend_schema
from pydantic import Field
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from feed.access import Viewer
from feed.api import shapes
from feed.api.base import ReadView
from feed.api.lists import Id, Paging, listing, page, page_of
from feed.paging import Row, page_below
from lifecycle import counts
from lifecycle.api.parsing import parameters, query_of
from lifecycle.core.delivery import Phase
from lifecycle.core.facts import UNANNOUNCED
from lifecycle.core.states import ActivityKind, DeliveryState, JobState, SubAgentState, TurnState
from lifecycle.models import Delivery, Job, SubAgent, Turn
from lifecycle.models.jobs import latest_runs, with_state

RUNS_SHOWN = 5
FEW_TURNS = 500

State = TypeVar("State", bound=StrEnum)


class FeedQuery(Paging):
    kind: ActivityKind | None = None
    turn: Id | None = None
    after: Id = Field(0, description="Only items with a higher id.")


class SubAgentQuery(Paging):
    state: SubAgentState | None = None
    turn: Id | None = None


class JobQuery(Paging):
    state: JobState | None = None


class FeedView(ReadView):
    @extend_schema(parameters=parameters(FeedQuery), responses=page_of(shapes.Item))
    def get(self, request: Request) -> Response:
        """Activity items, newest first. `/ws/v1/feed` sends the same items as they happen."""
        query = query_of(request, FeedQuery)
        items = self.viewer.activity().filter(pk__gt=query.after, **_given(query, "kind", "turn"))
        if not self.viewer.sees_all and len(few := self.viewer.turns().values_list("pk")[:FEW_TURNS]) < FEW_TURNS:
            items = items.filter(Q(turn__in=[pk for (pk,) in few]) | Q(turn=None))  # spares a walk of the whole feed
        return page(request, query, items, shapes.Item.of)


class SubAgentsView(ReadView):
    @extend_schema(parameters=parameters(SubAgentQuery), responses=page_of(shapes.SubAgent))
    def get(self, request: Request) -> Response:
        """Sub-agents, newest first."""
        query = query_of(request, SubAgentQuery)
        subagents = _sift(SubAgent, self.viewer.granted("turn__")).exclude(state=UNANNOUNCED)
        return page(request, query, subagents.filter(**_given(query, "state", "turn")), shapes.SubAgent.of)


class JobsView(ReadView):
    @extend_schema(parameters=parameters(JobQuery), responses=page_of(shapes.Job))
    def get(self, request: Request) -> Response:
        """Scheduled jobs, each with its latest runs."""
        query = query_of(request, JobQuery)
        rows = with_state(self.viewer.jobs()).filter(**_given(query, "state"))
        jobs, cursor = page_below(query.cursor, rows, query.limit, with_state(Job.objects.select_related("source")))
        runs = latest_runs(jobs, RUNS_SHOWN)
        return listing(request, (shapes.Job.of(job, runs[job.pk]) for job in jobs), cursor)


class RunsView(ReadView):
    @extend_schema(parameters=parameters(Paging), responses=page_of(shapes.Run))
    def get(self, request: Request, id: int) -> Response:
        """Every run of one job, with how its work went and what became of its message."""
        if not (job := self.viewer.jobs().filter(pk=id).first()):
            raise NotFound("There is no such job.")
        return page(request, query_of(request, Paging), job.runs.all(), shapes.Run.of)


class StatusView(ReadView):
    @extend_schema(responses=shapes.Status)
    def get(self, request: Request) -> Response:
        """Counts by state, and each source's health."""
        return Response(status_for(self.viewer).model_dump(mode="json"))


def status_for(viewer: Viewer) -> shapes.Status:
    deliveries = dict.fromkeys(DeliveryState, 0)
    for phase, count in _totals(viewer, Delivery, Phase).items():
        deliveries[phase.state] += count
    return shapes.Status(
        turns=_totals(viewer, Turn, TurnState),
        subagents=_totals(viewer, SubAgent, SubAgentState, via="turn__"),
        deliveries=deliveries,
        jobs=_count_states(with_state(viewer.jobs()), JobState),
        sources=[shapes.Source.read(source) for source in viewer.sources().order_by("name")],
    )


def _totals(viewer: Viewer, model: type[Row], states: type[State], via: str = "") -> dict[State, int]:
    """The running totals hold for someone who sees everything. For anyone else, their own rows are counted."""
    if not viewer.sees_all:
        return _count_states(_sift(model, viewer.granted(via)), states, counts.STATE_COLUMNS[model])
    totals = counts.totals(model)
    return {state: totals.get(state, 0) for state in states}


def _count_states(rows: QuerySet[Any], states: type[State], column: str = "state") -> dict[State, int]:
    counted = dict(rows.values_list(column).annotate(count=Count("*")))
    return {state: counted.get(state, 0) for state in states}


def _sift(model: type[Row], granted: Q) -> QuerySet[Row]:
    """Test each row against the grants. By their indexes, a busy channel would mean reading every one of its turns."""
    rows: QuerySet[Any] = model._default_manager.all()
    return rows.alias(granted=Case(When(granted, then=1), default=0)).filter(granted=1) if granted else rows


def _given(query: Paging, *names: str) -> dict[str, Any]:
    return query.model_dump(include=set(names), exclude_none=True)
