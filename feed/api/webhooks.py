"""Managing webhooks, and reading what became of their calls."""

from datetime import datetime
from typing import Annotated, Self

from django.db.models import Prefetch
from drf_spectacular.utils import extend_schema
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictBool
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from feed import models
from feed.api.lists import Paging, page, page_of
from feed.api.shapes import Shape
from feed.webhooks.addresses import MAX_URL, checked_url
from lifecycle import db
from lifecycle.api.parsing import body_of, parameters, query_of
from lifecycle.core.states import ActivityKind

Url = Annotated[str, Field(max_length=MAX_URL, json_schema_extra={"format": "uri"}), AfterValidator(checked_url)]
Kinds = Annotated[list[ActivityKind], Field(max_length=100, description="Empty for all.")]
_PRIVATE_TEXT = str(models.Webhook._meta.get_field("private_text").help_text)


class NewWebhook(BaseModel):
    model_config = ConfigDict(extra="forbid")

    url: Url
    kinds: Kinds = []
    enabled: StrictBool = True
    private_text: StrictBool = Field(False, description=_PRIVATE_TEXT)


class WebhookChange(BaseModel):
    model_config = ConfigDict(extra="forbid")

    url: Url | None = None
    kinds: Kinds | None = None
    enabled: StrictBool | None = None
    private_text: StrictBool | None = None


class Webhook(Shape):
    id: int
    url: str
    kinds: Kinds
    enabled: bool
    private_text: bool = Field(description=_PRIVATE_TEXT)
    disabled_reason: str = Field(description="Why it was turned off, unless an admin did it.")
    failing_since: datetime | None
    created_at: datetime


class WebhookWithSecret(Webhook):
    secret: str = Field(description="For verifying signatures. The API shows it only once.")


class WebhookAttempt(Shape):
    at: datetime
    status: int | None = Field(description="The HTTP status, if there was a response.")
    detail: str
    milliseconds: int


class WebhookCall(Shape):
    id: int
    key: str = Field(description="Its `webhook-id` header.")
    item: int = Field(description="The activity item's id.")
    kind: ActivityKind
    state: models.CallState
    due_at: datetime | None = Field(description="When it will be tried again.")
    attempts: list[WebhookAttempt]

    @classmethod
    def of(cls, row: models.WebhookCall) -> Self:
        return cls.read(row, attempts=list(row.attempts.all()))


class CallQuery(Paging):
    state: models.CallState | None = None


class WebhooksView(APIView):
    @extend_schema(operation_id="webhooks_list", parameters=parameters(Paging), responses=page_of(Webhook))
    def get(self, request: Request) -> Response:
        """Webhooks, without their secrets."""
        return page(request, query_of(request, Paging), models.Webhook.objects.all(), Webhook.read)

    @extend_schema(request=NewWebhook, responses={201: WebhookWithSecret})
    def post(self, request: Request) -> Response:
        """Have every later activity item of these kinds posted to a URL, signed as Standard Webhooks describes."""
        values = NewWebhook.model_validate(body_of(request)).model_dump(mode="json")
        with db.transaction():
            webhook = models.Webhook.objects.create(**values)
        return Response(WebhookWithSecret.read(webhook).model_dump(mode="json"), status=201)


class WebhookView(APIView):
    @extend_schema(responses=Webhook)
    def get(self, request: Request, id: int) -> Response:
        """One webhook."""
        return Response(Webhook.read(_find(id)).model_dump(mode="json"))

    @extend_schema(request=WebhookChange, responses=Webhook)
    def patch(self, request: Request, id: int) -> Response:
        """Change a webhook. One that is turned on again starts with the next item."""
        changes = WebhookChange.model_validate(body_of(request)).model_dump(mode="json", exclude_none=True)
        with db.transaction(f"webhook {id}"):
            webhook = _find(id)
            for name, value in changes.items():
                setattr(webhook, name, value)
            webhook.save()
        return self.get(request, id)

    @extend_schema(responses={204: None})
    def delete(self, request: Request, id: int) -> Response:
        """Remove a webhook with its calls."""
        with db.transaction(f"webhook {id}"):
            _find(id).delete()
        return Response(status=204)


class CallsView(APIView):
    @extend_schema(parameters=parameters(CallQuery), responses=page_of(WebhookCall))
    def get(self, request: Request, id: int) -> Response:
        """The last week's calls, each with its attempts."""
        query, attempts = query_of(request, CallQuery), models.WebhookAttempt.objects.order_by("pk")
        calls = _find(id).calls.filter(state=query.state) if query.state else _find(id).calls.all()
        fetch = models.WebhookCall.objects.defer("body").prefetch_related(Prefetch("attempts", attempts))
        return page(request, query, calls, WebhookCall.of, fetch)


def _find(webhook_id: int) -> models.Webhook:
    if not (webhook := models.Webhook.objects.filter(pk=webhook_id).first()):
        raise NotFound("There is no such webhook.")
    return webhook
