"""Where the OpenClaw plugin sends its records, and gets the note, the receipt and leave to drop an apology."""

from datetime import timedelta
from typing import Annotated, Any

from drf_spectacular.utils import extend_schema
from pydantic import BaseModel, Field
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from lifecycle import clock
from lifecycle.api.auth import Ingests, token_of
from lifecycle.api.errors import Problem
from lifecycle.api.parsing import body_of
from lifecycle.context import Conversation, note_for
from lifecycle.core.events import MAX_EVENTS, Chat
from lifecycle.core.states import DeliveryKind, DeliveryState
from lifecycle.ledger import Ledger
from lifecycle.models import Delivery, Token, Turn
from lifecycle.sources.openclaw import intake
from lifecycle.sources.openclaw.translate.translator import ApologyDue, NoteWanted, Question, ReceiptWanted
from narration import platforms
from narration.receipts import receipt_for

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
        batch, token = OpenClawRecords.model_validate(body_of(request)), token_of(request)
        questions, book = intake.take(token.source_id, batch.boot, batch.records, clock.now(), token)
        return Response({"answers": {seq: _answer(question, token, book) for seq, question in questions.items()}})


def _answer(question: Question, token: Token, book: Ledger) -> dict[str, str | bool | list[str]]:
    match question:
        case NoteWanted(agent, chat, conversation) if token.reaches(chat):
            return {"note": note_for(Conversation(token.source_id, agent, *chat.place, conversation))}
        case ReceiptWanted(key, ahead) if turn := book.turns.get(key) or next(iter(book.open_turns(key=key)), None):
            if ahead:
                return {"offers": [_receipt(turn, book, timedelta(seconds=later)) for later in range(OFFER_SECONDS)]}
            return {"append": _receipt(turn, book, timedelta(0))}
        case ApologyDue(chat):
            return {"cancel": _has_been_made_good(token.source_id, chat)}
    return {}


def _receipt(turn: Turn, book: Ledger, later: timedelta) -> str:
    receipt = receipt_for(turn, book.settings(turn), later)
    return f"\n{receipt}" if receipt and platforms.bot(turn.platform, turn.account) else ""


def _has_been_made_good(source_id: int, chat: Chat) -> bool:
    """Whether the reply that OpenClaw lost is in the chat after all, or on its way from us."""
    replies = Delivery.objects.filter(source=source_id, kind__in=(DeliveryKind.FINAL, DeliveryKind.ERROR))
    here = replies.filter(platform=chat.platform, account=chat.account, channel=chat.channel, thread=chat.thread)
    last = here.order_by("created_at").last()
    if last is None or last.reported == DeliveryState.DELIVERED or not platforms.bot(chat.platform, chat.account):
        return False
    return last.rescue and (last.state == DeliveryState.DELIVERED or last.in_progress)
