"""The feed, sub-agents, jobs, and the counts of everything."""

from enum import StrEnum
from typing import Any, TypeVar

from django.db.models import Count, Prefetch, QuerySet
from drf_spectacular.utils import extend_schema
from pydantic import Field
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from feed.access import Viewer
from feed.api import shapes
from feed.api.base import ReadView
from feed.api.paging import Id, Paging, page, page_of, parameters
from lifecycle.api.parsing import query_of
from lifecycle.core.states import ActivityKind, DeliveryState, JobState, SubAgentState, TurnState
from lifecycle.models import JobRun

RUNS_SHOWN = 5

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
        return page(request, query, items, shapes.Item.of)


class SubAgentsView(ReadView):
    @extend_schema(parameters=parameters(SubAgentQuery), responses=page_of(shapes.SubAgent))
    def get(self, request: Request) -> Response:
        """Sub-agents, newest first."""
        query = query_of(request, SubAgentQuery)
        children = self.viewer.subagents().filter(**_given(query, "state", "turn"))
        return page(request, query, children, shapes.SubAgent.of)


class JobsView(ReadView):
    @extend_schema(parameters=parameters(JobQuery), responses=page_of(shapes.Job))
    def get(self, request: Request) -> Response:
        """Scheduled jobs, each with its latest runs."""
        query = query_of(request, JobQuery)
        latest = Prefetch("runs", JobRun.objects.order_by("-at", "-pk")[:RUNS_SHOWN], to_attr="latest")
        jobs: QuerySet[Any] = self.viewer.jobs().filter(**_given(query, "state")).select_related("source")
        jobs = jobs.prefetch_related(latest)
        return page(request, query, jobs, lambda job: shapes.Job.of(job, job.latest))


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
    return shapes.Status(
        turns=count_states(viewer.turns(), TurnState),
        subagents=count_states(viewer.subagents(), SubAgentState),
        deliveries=count_states(viewer.deliveries(), DeliveryState),
        jobs=count_states(viewer.jobs(), JobState),
        sources=[shapes.Source.read(source) for source in viewer.sources().order_by("name")],
    )


def count_states(rows: QuerySet[Any], states: type[State]) -> dict[State, int]:
    counts = dict(rows.values_list("state").annotate(count=Count("*")))
    return {state: counts.get(state, 0) for state in states}


def _given(query: Paging, *names: str) -> dict[str, Any]:
    return query.model_dump(include=set(names), exclude_none=True)
