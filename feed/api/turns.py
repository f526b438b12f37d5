"""Turns, by list, by id or by the chat message that they belong to."""

from django.db.models import Q, QuerySet
from drf_spectacular.utils import extend_schema
from pydantic import BaseModel, Field
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from feed.access import Viewer, in_channel
from feed.api import shapes
from feed.api.base import ReadView
from feed.api.lists import Paging, page, page_of
from feed.search import BY_ID, Search
from lifecycle.api.parsing import parameters, query_of
from lifecycle.core.events import Moment
from lifecycle.core.states import TurnState
from lifecycle.core.text import storable
from lifecycle.models import Delivery, Message, Turn

# An answer's own id is looked for among this many of its channel's latest deliveries.
RECENT_DELIVERIES = 500


class AgentQuery(BaseModel):
    agent: str = ""


class TurnQuery(Paging, AgentQuery):
    state: TurnState | None = None
    platform: str = ""
    channel: str = Field("", description="A channel's id, which takes in its threads.")
    source: str = ""
    sender: str = Field("", description="The platform's id for someone who wrote one of the turn's requests.")
    q: str = Field("", max_length=300, description="Words, quoted phrases, or a message's link or id, as in History.")
    since: Moment | None = Field(None, description="Asked at or after this time. Without a zone, it is in UTC.")
    until: Moment | None = Field(None, description="Asked before this time.")


class TurnsView(ReadView):
    @extend_schema(operation_id="turns_list", parameters=parameters(TurnQuery), responses=page_of(shapes.Turn))
    def get(self, request: Request) -> Response:
        """Turns, newest first."""
        query = query_of(request, TurnQuery)
        platform = query.platform.lower()
        wanted = {"state": query.state, "agent": query.agent, "platform": platform, "source__name": query.source}
        turns = self.viewer.turns().filter(**{name: value for name, value in wanted.items() if value})
        if query.channel:
            turns = turns.filter(in_channel(platform, query.channel))
        if query.since:
            turns = turns.filter(opened_at__gte=query.since)
        if query.until:
            turns = turns.filter(opened_at__lt=query.until)
        if query.q or query.sender:
            turns = turns if query.cursor is None else turns.filter(pk__lt=query.cursor)
            found = Search(self.viewer, query.q, query.sender).newest(turns, query.limit + 1, BY_ID)
            turns = Turn.objects.filter(pk__in=found)
        fetch = Turn.objects.select_related("source", "narration").defer("record_json")
        return page(request, query, turns, shapes.Turn.of, fetch)


class TurnView(ReadView):
    @extend_schema(responses=shapes.TurnStatus)
    def get(self, request: Request, id: int) -> Response:
        """One turn, with its sub-agents and what became of each of its messages."""
        return _status(self.viewer, shapes.Turn.rows(self.viewer).filter(pk=id).first(), "There is no such turn.")


class MessageView(ReadView):
    @extend_schema(parameters=parameters(AgentQuery), responses=shapes.TurnStatus, tags=["turns"])
    def get(self, request: Request, platform: str, channel: str, message: str) -> Response:
        """The turn that a request or a recent answer belongs to. A thread's id will do as the channel.

        Where several agents took up one message, this is the latest turn unless `agent` chooses.
        """
        platform, channel, message = storable(platform.lower()), storable(channel), storable(message)
        turns = shapes.Turn.rows(self.viewer).order_by("pk")
        if agent := query_of(request, AgentQuery).agent:
            turns = turns.filter(agent=agent)
        turn = _asked_by(turns, platform, channel, message) or _answered_by(turns, platform, channel, message)
        return _status(self.viewer, turn, "No turn has this message.")


def _asked_by(turns: QuerySet[Turn], platform: str, channel: str, message: str) -> Turn | None:
    here = in_channel(platform, channel, "turn__") | Q(turn__platform=platform, turn__thread=channel)
    return turns.filter(pk__in=list(Message.objects.filter(here, key=message).values_list("turn", flat=True))).last()


def _answered_by(turns: QuerySet[Turn], platform: str, channel: str, message: str) -> Turn | None:
    recent = Delivery.objects.filter(platform=platform, channel=channel).order_by("-created_at")[:RECENT_DELIVERIES]
    return turns.filter(
        pk__in=[turn for turn, ids in recent.values_list("turn", "message_ids") if message in ids]
    ).last()


def _status(viewer: Viewer, turn: Turn | None, otherwise: str) -> Response:
    if turn is None:
        raise NotFound(otherwise)
    return Response(shapes.TurnStatus.seen_by(viewer, turn).model_dump(mode="json"))
