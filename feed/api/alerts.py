"""Managing the targets of alerts."""

from datetime import datetime
from typing import Annotated, Self

from django.core.exceptions import ValidationError
from drf_spectacular.utils import extend_schema
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictBool, StrictInt
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from feed.alerts import client, models, planning, sender
from feed.api.lists import Paging, page, page_of
from feed.api.shapes import Shape
from lifecycle import db
from lifecycle.api.parsing import body_of, parameters, query_of
from lifecycle.core.states import IncidentKind
from lifecycle.core.text import storable


def _checked_zone(name: str) -> str:
    try:
        models.validate_zone(name)
    except ValidationError:
        raise ValueError("must be a time zone, such as Europe/Berlin") from None
    return name


Url = Annotated[str, Field(description="An Apprise URL."), AfterValidator(client.checked_url)]
Kinds = Annotated[list[IncidentKind], Field(max_length=100, description=f"Empty for {models.DEFAULT_KINDS}.")]


class AlertTargetChange(BaseModel):
    model_config = ConfigDict(extra="forbid")

    url: Url | None = None
    name: Annotated[str, Field(max_length=100), AfterValidator(storable)] | None = None
    kinds: Kinds | None = None
    quotes: models.Quotes | None = None
    enabled: StrictBool | None = None
    digest: models.Digest | None = None
    digest_hour: Annotated[StrictInt, Field(ge=0, le=23)] | None = None
    time_zone: Annotated[str, Field(max_length=64), AfterValidator(_checked_zone)] | None = None


class NewAlertTarget(AlertTargetChange):
    url: Url


class AlertTarget(Shape):
    id: int
    name: str
    url: str = Field(description="Masked but for its scheme.")
    kinds: Kinds
    quotes: models.Quotes = Field(description="Whose text its alerts may quote.")
    enabled: bool
    digest: models.Digest
    digest_hour: int
    time_zone: str
    last_error: str = Field(description="Why the last send failed. Empty if it did not.")
    created_at: datetime

    @classmethod
    def of(cls, row: models.AlertTarget) -> Self:
        return cls.read(row, url=row.masked_url)


class AlertTest(BaseModel):
    ok: bool
    detail: str


class AlertTargetsView(APIView):
    @extend_schema(operation_id="alerts_list", parameters=parameters(Paging), responses=page_of(AlertTarget))
    def get(self, request: Request) -> Response:
        """Where alerts go."""
        return page(request, query_of(request, Paging), models.AlertTarget.objects.all(), AlertTarget.of)

    @extend_schema(request=NewAlertTarget, responses={201: AlertTarget})
    def post(self, request: Request) -> Response:
        """Have alerts sent to an Apprise URL, starting with the next incident."""
        values = NewAlertTarget.model_validate(body_of(request)).model_dump(mode="json", exclude_none=True)
        with db.transaction(planning.LOCK):
            target = models.AlertTarget.objects.create(**values)
        return Response(AlertTarget.of(target).model_dump(mode="json"), status=201)


class AlertTargetView(APIView):
    @extend_schema(responses=AlertTarget)
    def get(self, request: Request, id: int) -> Response:
        """One target."""
        return Response(AlertTarget.of(_find(id)).model_dump(mode="json"))

    @extend_schema(request=AlertTargetChange, responses=AlertTarget)
    def patch(self, request: Request, id: int) -> Response:
        """Change a target. One that is turned on again starts with the next incident."""
        body = body_of(request)
        if isinstance(body, dict) and body.get("url") == _find(id).masked_url:
            del body["url"]  # it was sent back as it was read
        changes = AlertTargetChange.model_validate(body).model_dump(mode="json", exclude_none=True)
        with db.transaction(planning.LOCK):
            target = _find(id)
            for name, value in changes.items():
                setattr(target, name, value)
            target.save()
        return self.get(request, id)

    @extend_schema(responses={204: None})
    def delete(self, request: Request, id: int) -> Response:
        """Remove a target, with the alerts that wait for it."""
        with db.transaction(planning.LOCK):
            _find(id).delete()
        return Response(status=204)


class AlertTestView(APIView):
    @extend_schema(request=None, responses={200: AlertTest, 424: AlertTest})
    def post(self, request: Request, id: int) -> Response:
        """Send a test now, and say whether the service took it."""
        error = sender.send_test(_find(id))
        result = AlertTest(ok=not error, detail=error or "The service took the test message.")
        return Response(result.model_dump(), status=424 if error else 200)


def _find(target_id: int) -> models.AlertTarget:
    if not (target := models.AlertTarget.objects.filter(pk=target_id).first()):
        raise NotFound("There is no such alert target.")
    return target
