"""What an agent asks before it prompts its model."""

from functools import partial
from typing import Literal

from drf_spectacular.utils import extend_schema
from pydantic import BaseModel, Field
from rest_framework.exceptions import ParseError, PermissionDenied
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from lifecycle import context
from lifecycle.api.auth import Ingests, token_of
from lifecycle.api.errors import Problem
from lifecycle.api.parsing import parameters, query_of
from lifecycle.context import Conversation
from lifecycle.core.events import DEFAULT_AGENT, Chat
from lifecycle.core.note import LONGEST_NOTE, write_note
from lifecycle.core.text import clip
from lifecycle.levels import Levels
from lifecycle.models import Delivery, Scope, Token, Turn
from lifecycle.reach import Reach, with_lookups


class Query(BaseModel):
    platform: str = ""
    channel: str = ""
    thread: str = ""
    agent: str = DEFAULT_AGENT
    conversation: str = Field("", description="Alone, it stands for the chat where it was last active.")
    source: str = Field("", description="For an admin token. By default, the source last active in this chat.")


class Fact(BaseModel):
    kind: Literal["withheld", "failed", "partial", "unknown", "proactive"]
    text: str


class Context(BaseModel):
    note: str
    facts: list[Fact]


class TranscriptMessage(BaseModel):
    role: Literal["user", "assistant"]
    content: str


class Transcript(BaseModel):
    messages: list[TranscriptMessage]


class ContextView(APIView):
    permission_classes = (Ingests,)

    @extend_schema(parameters=parameters(Query), responses={200: Context, 400: Problem}, tags=["context"])
    def get(self, request: Request) -> Response:
        """What the agent wrongly believes about a chat, and a note that says so to its model."""
        items = context.items_for(_conversation(request))
        facts = [{"kind": item.kind, "text": clip(item.text, LONGEST_NOTE)} for item in items]
        return Response({"note": write_note(items), "facts": facts})


class TranscriptView(APIView):
    permission_classes = (Ingests,)

    @extend_schema(parameters=parameters(Query), responses={200: Transcript, 400: Problem}, tags=["context"])
    def get(self, request: Request) -> Response:
        """The conversation as the user experienced it, ready for a chat model."""
        return Response({"messages": context.transcript_for(_conversation(request))})


def _conversation(request: Request) -> Conversation:
    query, token = query_of(request, Query), token_of(request)
    if bool(query.platform) != bool(query.channel) or not (query.channel or query.conversation):
        raise ParseError("Name a chat with platform and channel, or a conversation.")
    chat = {"platform": query.platform.lower(), "channel": query.channel, "thread": query.thread}
    found = Conversation(token.source_id, query.agent, **chat, key=query.conversation)
    if token.scope == Scope.ADMIN or not query.channel:
        wanted: dict[str, object] = {"agent": query.agent, "conversation": query.conversation}
        wanted |= chat if query.channel else {}
        if token.scope != Scope.ADMIN or query.source:
            wanted["source__name"] = query.source if token.scope == Scope.ADMIN else token.source.name
        latest = Turn.objects.filter(**wanted).last() or Delivery.objects.filter(**wanted).exclude(source=None).last()
        found = Conversation.of(latest) if latest else found
    if token.is_limited and not with_lookups(partial(_may_read, token, found)):
        raise PermissionDenied("This token may not use that account or channel.")
    return found


def _may_read(token: Token, conversation: Conversation, has_looked_up: bool) -> bool:
    reach = Reach(token, Levels(), has_looked_up=has_looked_up)
    rows = conversation.turns(), conversation.deliveries()
    accounts = {account for each in rows for account in each.values_list("account", flat=True).distinct()}
    if not all(map(reach.covers_account, accounts)):
        return False
    if not conversation.channel:
        return True
    account = min(accounts or token.accounts or [""])  # whose bot looks the chat up
    place = {"platform": conversation.platform, "channel": conversation.channel, "thread": conversation.thread}
    return reach.covers(Chat(**place, account=account))
