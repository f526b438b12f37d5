"""Where the Hermes plugin gets the receipt for an answer that Hermes is about to send."""

import re
from functools import partial

from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import BaseModel, Field
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from lifecycle.api.auth import Ingests, token_of
from lifecycle.api.errors import Problem
from lifecycle.api.parsing import query_of
from lifecycle.core.events import Key
from lifecycle.levels import Levels
from lifecycle.models import Token, Turn
from lifecycle.reach import Reach, with_lookups
from narration import platforms
from narration.progress.receipts import receipt_for


class ReceiptQuery(BaseModel):
    turn: Key


class HermesReceipt(BaseModel):
    receipt: str = Field(description="A line of Markdown. Empty if the turn gets none.")


class ReceiptView(APIView):
    permission_classes = (Ingests,)

    @extend_schema(
        parameters=[OpenApiParameter("turn", required=True, description="The source's key for the turn.")],
        responses={200: HermesReceipt, 400: Problem},
        tags=["context"],
    )
    def get(self, request: Request) -> Response:
        """The line of counts that goes under a turn's answer."""
        token, line = token_of(request), ""
        turn = Turn.objects.filter(source=token.source_id, key=query_of(request, ReceiptQuery).turn).first()
        if turn and platforms.bot(turn.platform, turn.account) and with_lookups(partial(_may_use, token, turn)):
            line = receipt_for(turn, Levels().of(turn.platform, turn.channel))
        # Hermes reads only asterisks as emphasis, and would show the underscores.
        return Response({"receipt": re.sub(r"^_(.*)_$", r"*\1*", line)})


def _may_use(token: Token, turn: Turn, has_looked_up: bool) -> bool:
    return Reach(token, Levels(), has_looked_up=has_looked_up).covers(turn.chat)
