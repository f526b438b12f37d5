"""Takes a batch of the plugin's records into the ledger."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from lifecycle.core.events import Event
from lifecycle.ledger.entrance import Ingested, States, ingest
from lifecycle.models import Token
from lifecycle.sources.openclaw.translate import translate
from lifecycle.sources.openclaw.translate.memory import Memory
from lifecycle.sources.openclaw.translate.translator import Question


def take(
    token: Token, boot: str, records: Sequence[Mapping[str, Any]], now: datetime | None = None
) -> tuple[dict[int, Question], Ingested]:
    """Store what the records say, and return the questions that the plugin is waiting on, by record."""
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
