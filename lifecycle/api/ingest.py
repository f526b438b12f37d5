"""Where events come in."""

from drf_spectacular.utils import OpenApiExample, extend_schema
from pydantic import BaseModel
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from lifecycle.api.auth import Ingests, token_of
from lifecycle.api.errors import Problem
from lifecycle.api.parsing import TooLarge, body_of
from lifecycle.core.events import MAX_EVENTS, Batch
from lifecycle.ledger.entrance import ingest

# The API page and the empty dashboard both show this.
EXAMPLE = {
    "events": [
        {"id": "hello-1", "type": "message.received", "turn": "hello", "text": "Are you there?"},
        {"id": "hello-2", "type": "reply", "turn": "hello", "text": "Yes."},
        {"id": "hello-3", "type": "turn.finished", "turn": "hello", "outcome": "ok"},
    ]
}


class Accepted(BaseModel):
    accepted: int
    duplicates: int


class EventsView(APIView):
    permission_classes = (Ingests,)

    @extend_schema(
        request=Batch,
        responses={202: Accepted, 400: Problem, 413: Problem},
        tags=["events"],
        examples=[OpenApiExample("A whole turn", EXAMPLE, request_only=True, media_type="*/*")],
    )
    def post(self, request: Request) -> Response:
        """Report what an agent is doing. The whole batch is stored, or none of it."""
        body, token = body_of(request), token_of(request)
        if isinstance(body.get("events"), list) and len(body["events"]) > MAX_EVENTS:
            raise TooLarge(f"A batch holds at most {MAX_EVENTS:,} events.")
        ingested = ingest(token, Batch.model_validate(body).events)
        return Response(ingested.tally._asdict(), status=202)
