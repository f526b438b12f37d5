"""Where the OpenClaw plugin sends its records, and gets the answers that it waits for."""

from datetime import timedelta
from typing import Annotated, Any

from drf_spectacular.utils import extend_schema
from pydantic import BaseModel, Field
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from lifecycle import sql
from lifecycle.api.auth import Ingests, token_of
from lifecycle.api.errors import Problem
from lifecycle.api.parsing import body_of
from lifecycle.context import Conversation, note_for
from lifecycle.core.events import MAX_EVENTS, Chat
from lifecycle.core.settings import Settings
from lifecycle.core.states import DeliveryKind, DeliveryState
from lifecycle.ledger.entrance import Ingested
from lifecycle.models import Delivery, Turn
from lifecycle.reach import UnknownParentError
from lifecycle.sources.openclaw import intake
from lifecycle.sources.openclaw.translate.translator import (
    ApologyDue,
    NoteWanted,
    ProgressWanted,
    Question,
    ReceiptWanted,
)
from narration import platforms
from narration.core.markup import escape
from narration.progress.receipts import receipt_for
from narration.progress.report import progress_in

OFFER_SECONDS = 8  # the plugin reports at least every 5 while the model writes


class OpenClawRecords(BaseModel):
    boot: Annotated[str, Field(min_length=1, max_length=100, description="Names the gateway's process.")]
    records: Annotated[list[dict[str, Any]], Field(max_length=MAX_EVENTS)]


class OpenClawAnswers(BaseModel):
    answers: dict[str, dict[str, str | bool | list[str]]] = Field(
        description="By the `seq` of the record that is answered."
    )


class RecordsView(APIView):
    permission_classes = (Ingests,)

    @extend_schema(request=OpenClawRecords, responses={200: OpenClawAnswers, 400: Problem}, tags=["events"])
    def post(self, request: Request) -> Response:
        """For the OpenClaw plugin alone. Other agents post to `/events`."""
        batch = OpenClawRecords.model_validate(body_of(request))
        questions, ingested = intake.take(token_of(request), batch.boot, batch.records)
        return Response({"answers": {seq: _answer(question, ingested) for seq, question in questions.items()}})


def _answer(question: Question, ingested: Ingested) -> dict[str, str | bool | list[str]]:
    source_id = ingested.reach.token.source_id
    match question:
        case NoteWanted(agent, chat, conversation) if _may_use(chat, ingested):
            return {"note": note_for(Conversation(source_id, agent, *chat.place, conversation))}
        case ReceiptWanted(key, ahead):
            for turn in sql.fetch(Turn, source_id=source_id, key=key):
                settings = ingested.ledger.settings(turn)
                if not _may_use(turn.chat, ingested):
                    break
                if ahead:
                    return {"offers": [_receipt(turn, settings, timedelta(seconds=n)) for n in range(OFFER_SECONDS)]}
                return {"append": _receipt(turn, settings, timedelta(0))}
        case ProgressWanted(chat, for_chat) if _may_use(chat, ingested):
            text = progress_in(ingested.reach.token, chat).text
            # OpenClaw posts it, so we cannot tell the platform to ping nobody.
            return {"text": escape(text).replace("@", "@\u200b") if for_chat else text}
        case ApologyDue(chat) if _may_use(chat, ingested):
            return {"cancel": _has_been_made_good(source_id, chat)}
    return {}


def _may_use(chat: Chat | None, ingested: Ingested) -> bool:
    try:
        return ingested.reach.covers(chat)
    except UnknownParentError:  # the agent is waiting, and no event has come from this chat
        return False


def _receipt(turn: Turn, settings: Settings, later: timedelta) -> str:
    receipt = receipt_for(turn, settings, later)
    return f"\n{receipt}" if receipt and platforms.bot(turn.platform, turn.account) else ""


def _has_been_made_good(source_id: int, chat: Chat) -> bool:
    """Whether the reply that OpenClaw lost is in the chat after all, or on its way from us."""
    replies = Delivery.objects.filter(source=source_id, kind__in=(DeliveryKind.FINAL, DeliveryKind.ERROR))
    here = replies.filter(platform=chat.platform, account=chat.account, channel=chat.channel, thread=chat.thread)
    last = here.order_by("created_at").last()
    if last is None or last.reported == DeliveryState.DELIVERED or not platforms.bot(chat.platform, chat.account):
        return False
    return last.rescue and (last.state == DeliveryState.DELIVERED or last.in_progress)
