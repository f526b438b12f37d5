"""Takes a batch of the plugin's records into the ledger."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from django.db import connection

from lifecycle import ledger
from lifecycle.core.events import Event
from lifecycle.models import Memo, Token, Turn
from lifecycle.sources.openclaw.translate import translate
from lifecycle.sources.openclaw.translate.memory import Memory
from lifecycle.sources.openclaw.translate.translator import Question


def take(
    source_id: int, boot: str, records: Sequence[Mapping[str, Any]], now: datetime, token: Token | None = None
) -> tuple[dict[int, Question], ledger.Ledger]:
    """Return what the plugin is waiting to hear, by record, and the book with the turns as they now stand."""
    with ledger.writing(source_id, now) as book:
        memory = memory_of(source_id)
        translator = translate(boot, records, memory)
        book.record(_within_reach(token, translator.events) if token else translator.events)
        changed = [Memo(source_id=source_id, key=k, value=v, updated_at=now) for k, v in memory.changes().items()]
        Memo.objects.bulk_create(
            changed, update_conflicts=True, unique_fields=["source", "key"], update_fields=["value", "updated_at"]
        )
    return translator.questions, book


def memory_of(source_id: int) -> Memory:
    def fetch(key: str) -> Any:
        # The agent waits on several of these, and the ORM would take most of that time.
        with connection.cursor() as cursor:
            cursor.execute('SELECT value FROM lifecycle_memo WHERE source_id = %s AND "key" = %s', [source_id, key])
            row = cursor.fetchone()
        return row and json.loads(row[0])

    return Memory(fetch)


def _within_reach(token: Token, events: list[Event]) -> list[Event]:
    """A gateway reports on all its chats. Refusing the batch for one that the token lacks would silence the rest."""
    if not token.is_limited:
        return events
    homes = Turn.chats_of(token.source_id, events)
    kept = []
    for event in events:
        turn, chat = getattr(event, "turn", ""), getattr(event, "chat", None)
        if event.type == "message.received":
            homes[turn] = chat
        place = chat or homes.get(turn)
        if (not turn or turn in homes) and (place is None or token.reaches(place)):
            kept.append(event)
    return kept
