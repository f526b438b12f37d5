"""Takes a batch of the plugin's records into the ledger."""

import logging
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from django.db import ProgrammingError

from lifecycle import db
from lifecycle.core.events import Event
from lifecycle.ledger.entrance import Ingested, States, ingest
from lifecycle.models import Token
from lifecycle.reach import UnknownParentError
from lifecycle.sources.openclaw.translate import translate
from lifecycle.sources.openclaw.translate.memory import Memory
from lifecycle.sources.openclaw.translate.translator import Question

log = logging.getLogger(__name__)


def take(
    token: Token, boot: str, records: Sequence[Mapping[str, Any]], now: datetime | None = None
) -> tuple[dict[int, Question], Ingested]:
    """Store what the records say, and return the questions that the plugin is waiting on, by record.

    A record that we cannot take is skipped. Refused, it would be sent again for ever and block all those behind it.
    """
    try:
        return _take_whole(token, boot, records, now)
    except (*db.OUTAGES, ProgrammingError, UnknownParentError):
        raise  # no record is at fault, so the plugin should send them again
    except Exception:
        if not records:
            raise
        if len(records) == 1:
            log.exception("Skipped a %.40r record from OpenClaw.", records[0].get("hook"))
            return _take_whole(token, boot, [], now)
    middle = len(records) // 2
    earlier, _ = take(token, boot, records[:middle], now)
    later, ingested = take(token, boot, records[middle:], now)
    return earlier | later, ingested


def _take_whole(
    token: Token, boot: str, records: Sequence[Mapping[str, Any]], now: datetime | None
) -> tuple[dict[int, Question], Ingested]:
    questions: dict[int, Question] = {}

    def to_events(states: States) -> Sequence[Event]:
        memory = Memory(states.get)
        translator = translate(boot, records, memory)
        states.update(memory.changes())
        questions.update(translator.questions)
        return translator.events

    return questions, ingest(token, to_events, skip_barred=True, now=now)


def memory_of(source_id: int) -> Memory:
    return Memory(States(source_id).get)
