"""Reading incidents, and what an admin can do about them."""

from datetime import datetime
from typing import Any, Literal, Self

from django.db.models import Q
from drf_spectacular.utils import extend_schema
from pydantic import BaseModel, ConfigDict, Field, StrictInt
from rest_framework.exceptions import APIException, NotFound
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from feed.api import shapes
from feed.api.base import ReadView
from feed.api.lists import Id, Paging, listing, page_of
from feed.api.overview import RUNS_SHOWN
from feed.incidents import advice
from feed.paging import page_below
from lifecycle import clock, models
from lifecycle.api.parsing import body_of, parameters, query_of
from lifecycle.core.states import IncidentKind, IncidentState, Resolution
from lifecycle.core.text import digest
from lifecycle.ledger import health, incidents, writing
from lifecycle.models.incidents import in_state
from lifecycle.models.jobs import MOST_FAILURES_COUNTED, latest_runs, with_state


class Incident(shapes.Shape):
    id: int
    kind: IncidentKind
    state: IncidentState
    text: str
    advice: str = Field(description="What to do about it.")
    group: str = Field(description="The same for incidents that have one cause.")
    occurrences: int = Field(description="For a job, the runs in a row that went wrong.")
    opened_at: datetime
    acknowledged_at: datetime | None
    resolved_at: datetime | None
    resolution: Resolution | None = Field(description="`superseded` if it turned into other trouble.")
    turn: int | None
    delivery: int | None
    job: int | None
    source: str | None

    @classmethod
    def of(cls, row: models.Incident) -> Self:
        ids = {"turn": row.turn_id, "delivery": row.delivery_id, "job": row.job_id}
        words = {"advice": advice(row), "group": digest(row.cause), "resolution": row.resolution or None}
        return cls.read(row, source=row.source.name if row.source else None, **ids, **words)


class IncidentQuery(Paging):
    state: IncidentState | None = None
    kind: IncidentKind | None = None
    turn: Id | None = None


class IncidentChange(BaseModel):
    model_config = ConfigDict(extra="forbid")

    state: Literal["acknowledged", "resolved"]


class JobChange(BaseModel):
    model_config = ConfigDict(extra="forbid")

    alert_after: StrictInt = Field(ge=1, le=MOST_FAILURES_COUNTED)


class AlreadyResolvedError(APIException):
    status_code = 409
    default_detail = "This incident is already resolved."


class IncidentsView(ReadView):
    @extend_schema(operation_id="incidents_list", parameters=parameters(IncidentQuery), responses=page_of(Incident))
    def get(self, request: Request) -> Response:
        """Incidents, newest first."""
        query = query_of(request, IncidentQuery)
        rows = self.viewer.incidents().filter(in_state(query.state) if query.state else Q())
        if query.kind:
            rows = rows.filter(kind=query.kind)
        if query.turn is not None:
            rows = rows.filter(turn__in=self.viewer.turns().filter(pk=query.turn))
        found, cursor = page_below(query.cursor, rows, query.limit, models.Incident.objects.select_related("source"))
        return listing(request, map(Incident.of, self.viewer.without_hidden_turns(found)), cursor)


class IncidentView(ReadView):
    def get_permissions(self) -> Any:
        if self.request.method in SAFE_METHODS:
            return super().get_permissions()
        return APIView().get_permissions()

    @extend_schema(responses=Incident)
    def get(self, request: Request, id: int) -> Response:
        """One incident."""
        return Response(Incident.of(self._find(id)).model_dump(mode="json"))

    @extend_schema(request=IncidentChange, responses=Incident)
    def patch(self, request: Request, id: int) -> Response:
        """Acknowledge an incident, which stops its reminders, or mark it as handled."""
        change, incident = IncidentChange.model_validate(body_of(request)), self._find(id)
        if change.state == "resolved":
            incidents.mark_handled(models.Incident.objects.filter(pk=id), clock.now())
        elif incident.resolved_at:
            raise AlreadyResolvedError
        else:
            incidents.acknowledge(models.Incident.objects.filter(pk=id), clock.now())
        return self.get(request, id)

    def _find(self, incident_id: int) -> models.Incident:
        if not (found := self.viewer.without_hidden_turns(self.viewer.incidents().filter(pk=incident_id))):
            raise NotFound("There is no such incident.")
        return found[0]


class RetireView(APIView):
    @extend_schema(request=None, responses={204: None})
    def post(self, request: Request, name: str) -> Response:
        """Expect nothing more of a source, its open turns or its jobs. Any event from it brings it back."""
        if "\0" in name or not (source := models.Source.objects.filter(name=name).first()):
            raise NotFound("There is no such source.")
        with writing(source.pk, clock.now()) as ledger:
            health.retire(ledger)
        return Response(status=204)


class JobView(APIView):
    @extend_schema(request=JobChange, responses=shapes.Job)
    def patch(self, request: Request, id: int) -> Response:
        """Set how many runs in a row must fail or be missed before an alert."""
        change, rows = JobChange.model_validate(body_of(request)), models.Job.objects.filter(pk=id, removed=False)
        if not (job := with_state(rows).first()):
            raise NotFound("There is no such job.")
        with writing(job.source_id, clock.now()):
            rows.update(alert_after=change.alert_after)
        job.alert_after = change.alert_after
        return Response(shapes.Job.of(job, latest_runs([job], RUNS_SHOWN)[job.pk]).model_dump(mode="json"))
