"""Stops watching a gateway. Its silence from then on is no outage, no stall and no missed job."""

import uuid

from lifecycle import clock, signals
from lifecycle.core import events
from lifecycle.core.states import OPEN, Reason
from lifecycle.ledger import health, writing
from lifecycle.ledger.entrance import ingest
from lifecycle.models import Scope, Source, Token, Turn


def open_turns(source: str) -> dict[int, str]:
    """Their keys, by id."""
    return dict(Turn.objects.filter(source__name=source, state__in=OPEN).values_list("pk", "key"))


def turns_awaiting_approval(source: str) -> int:
    return Turn.objects.filter(source__name=source, state__in=OPEN, reason=Reason.APPROVAL).count()


def retire(name: str) -> None:
    """Revoke the source's tokens, close its turns, and remove what those turns left in their chats."""
    source = Source.objects.filter(name=name).first()
    if source is None:
        return
    Token.objects.filter(source=source, scope=Scope.INGEST, revoked_at=None).update(revoked_at=clock.now())
    turns = open_turns(name)
    closing: list[events.Event] = []
    for key in turns.values():
        closing.append(events.TurnFinished(id=uuid.uuid4().hex, type="turn.finished", turn=key, outcome="cancelled"))
    if closing:
        ingest(Token(source=source, scope=Scope.INGEST), closing)
    with writing(source.pk, clock.now()) as ledger:
        health.retire(ledger)
    signals.tidy_wanted.send(Turn, turn_ids=list(turns))
