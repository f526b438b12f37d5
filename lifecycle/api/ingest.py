"""Where events come in."""

from collections.abc import Sequence

from drf_spectacular.utils import extend_schema
from pydantic import BaseModel
from rest_framework.exceptions import PermissionDenied
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from lifecycle import clock, ledger
from lifecycle.api.auth import Ingests, token_of
from lifecycle.api.errors import Problem
from lifecycle.api.parsing import TooLarge, body_of
from lifecycle.core.events import MAX_EVENTS, Batch, Event, Outgoing
from lifecycle.models import Token, Turn


class Accepted(BaseModel):
    accepted: int
    duplicates: int


class EventsView(APIView):
    permission_classes = (Ingests,)

    @extend_schema(request=Batch, responses={202: Accepted, 400: Problem, 413: Problem}, tags=["events"])
    def post(self, request: Request) -> Response:
        """Report what an agent is doing. The whole batch is stored, or none of it."""
        body, token = body_of(request), token_of(request)
        if isinstance(body.get("events"), list) and len(body["events"]) > MAX_EVENTS:
            raise TooLarge(f"A batch holds at most {MAX_EVENTS:,} events.")
        events = Batch.model_validate(body).events
        check_reach(token, events)
        has_answer = any(isinstance(event, Outgoing) for event in events)
        with ledger.writing(token.source_id, clock.now(), durable=has_answer) as book:
            tally = book.record(events)
        return Response(tally._asdict(), status=202)


def check_reach(token: Token, events: Sequence[Event]) -> None:
    """Refuse events for a chat that the token is kept out of, whether they name it or one of its turns."""
    if not token.is_limited:
        return
    homes = Turn.chats_of(token.source_id, events)
    for index, event in enumerate(events):
        chats = getattr(event, "chat", None), homes.get(getattr(event, "turn", ""))
        if not all(token.reaches(chat) for chat in chats if chat):
            raise PermissionDenied(f"events[{index}].chat: this token may not use that account or channel.")
