"""The open work of one source in one chat, for whoever asks how it is going."""

from datetime import datetime
from functools import partial

from drf_spectacular.utils import extend_schema
from pydantic import BaseModel, Field
from rest_framework.exceptions import PermissionDenied
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from lifecycle import clock
from lifecycle.api.auth import Ingests, token_of
from lifecycle.api.errors import Problem
from lifecycle.api.parsing import parameters, query_of
from lifecycle.core.events import Chat
from lifecycle.core.states import OPEN, SubAgentState, TurnState
from lifecycle.facts_store import facts_of
from lifecycle.levels import Levels
from lifecycle.models import Token, Turn
from lifecycle.reach import Reach, with_lookups
from narration.core import drafts, progress
from narration.core.drafts import TurnSnapshot
from narration.models import Narration

MOST_LISTED = 5


class ProgressQuery(BaseModel):
    platform: str
    channel: str
    thread: str = ""
    account: str | None = Field(None, description="One bot's work only. By default, that of all the token's bots.")


class SubAgentProgress(BaseModel):
    task: str
    state: SubAgentState
    quiet: bool


class TurnProgress(BaseModel):
    id: int
    key: str
    agent: str | None
    request: str
    state: TurnState
    reason: str | None
    explanation: str
    opened_at: datetime
    tool_calls: int
    subagents: list[SubAgentProgress] = Field(description="The first few, with those that are running first.")


class Progress(BaseModel):
    text: str = Field(description="Plain text, not Markdown.")
    turns: list[TurnProgress] = Field(description=f"The oldest {MOST_LISTED} that are open.")


def progress_in(token: Token, chat: Chat, *, any_account: bool = False) -> Progress:
    """Describe the open turns in one chat. The caller has checked that the token may use it."""
    turns = Turn.objects.filter(state__in=OPEN, source=token.source_id)
    turns = turns.filter(platform=chat.platform, channel=chat.channel, thread=chat.thread)
    if not any_account:
        turns = turns.filter(account=chat.account)
    elif token.accounts:
        turns = turns.filter(account__in=["" if name == "default" else name for name in token.accounts])
    listed = list(turns.order_by("pk")[:MOST_LISTED])
    others = turns[MOST_LISTED:].count()
    settings, facts = Levels().of(chat.platform, chat.channel), facts_of(listed)
    narrations = {row.pk: row.current_text for row in Narration.objects.filter(turn__in=listed) if settings.narration}
    snapshots = [
        (turn, TurnSnapshot(facts[turn.pk], turn.state, turn.reason, settings, narrations.get(turn.pk, "")))
        for turn in listed
    ]
    text = progress.report([(turn.request, snapshot) for turn, snapshot in snapshots], others, clock.now())
    return Progress(text=text, turns=[_shape(turn, snapshot) for turn, snapshot in snapshots])


def _shape(turn: Turn, snapshot: TurnSnapshot) -> TurnProgress:
    subagents = drafts.listed_subagents(snapshot.facts) if snapshot.settings.progress else []
    return TurnProgress(
        id=turn.pk,
        key=turn.key,
        agent=turn.agent,
        request=turn.request,
        state=TurnState(turn.state),
        reason=turn.reason or None,
        explanation=turn.explanation,
        opened_at=turn.opened_at,
        tool_calls=turn.tool_calls,
        subagents=[SubAgentProgress.model_validate(subagent, from_attributes=True) for subagent in subagents],
    )


class ProgressView(APIView):
    permission_classes = (Ingests,)

    @extend_schema(parameters=parameters(ProgressQuery), responses={200: Progress, 400: Problem}, tags=["context"])
    def get(self, request: Request) -> Response:
        """What this source is working on in one chat, for how long, and what it waits for."""
        query, token = query_of(request, ProgressQuery), token_of(request)
        account = min(token.accounts, default="") if query.account is None else query.account
        chat = Chat(platform=query.platform, channel=query.channel, thread=query.thread, account=account)
        if token.is_limited and not with_lookups(partial(_may_use, token, chat)):
            raise PermissionDenied("This token may not use that account or channel.")
        return Response(progress_in(token, chat, any_account=query.account is None).model_dump(mode="json"))


def _may_use(token: Token, chat: Chat, has_looked_up: bool) -> bool:
    return Reach(token, Levels(), has_looked_up=has_looked_up).covers(chat)
