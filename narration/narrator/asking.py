"""Asks the utility model about a turn. No thread waits for its answer, so a slow model holds up nothing."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from lifecycle import clock, ledger, signals
from lifecycle.core.events import TokensUsed
from lifecycle.core.redaction import redacted_excerpt
from lifecycle.ledger.usage import Meter
from lifecycle.models import Turn
from lifecycle.work.leases import Batch, Worker
from narration import incidents
from narration.models import Narration
from narration.narrator import checks, client, prompt, schedule
from narration.progress.context import DraftContext, draft_contexts

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class ModelCall:
    model: client.UtilityModel
    work: prompt.Work
    used: list[TokensUsed] = field(default_factory=list)  # filled in by the call


class Narrating(Batch[Narration, ModelCall, str | Exception]):
    """The result of a call is the line to show, an empty one if it was dropped, or the error if the call failed."""

    model = Narration

    def __init__(self, contexts: dict[int, DraftContext], now: datetime) -> None:
        self.contexts, self.now = contexts, now
        self.rows = [context.narration for context in contexts.values() if context.narration]
        self.used: list[tuple[Turn, TokensUsed]] = []
        self.problems: list[tuple[str, str]] = []  # for each result, its model and why it failed, if it did

    @classmethod
    @contextmanager
    def open(cls, group: object, ids: list[int]) -> Iterator[Self]:
        client.load_library()  # before the lock is taken, and not on the loop that sends the answers
        now = clock.now()
        with draft_contexts(ids, now) as contexts:
            batch = cls(contexts, now)
            yield batch
        _record_usage(batch.used, now)  # afterwards, since a source's lock is never taken inside the drafts'
        for model, problem in batch.problems:
            incidents.record_model_result(model, problem)

    def claim_due(self, rows: list[Narration]) -> dict[Narration, ModelCall]:
        claimed = {}
        for narration in rows:
            context = self.contexts[narration.pk]
            was_interrupted = bool(narration.holder) and schedule.is_wanted(context.facts, context.turn.state)
            narration.release(self.now if was_interrupted else context.narration_due(self.now))
            if not (context.model and narration.is_due(self.now)):
                continue
            if schedule.begin(narration.narrator, context.facts, self.now):
                claimed[narration] = ModelCall(context.model, prompt.Work.of(context.turn.request, context.facts))
            else:
                self._show(context)
        return claimed

    @staticmethod
    async def call(request: ModelCall) -> str | Exception:
        name = request.model.name
        try:
            answer = await client.complete(request.model, prompt.messages(request.work), used=request.used)
        except Exception as error:  # after any failure, the draft falls back to tool lines
            log.warning("The utility model %s failed: %s: %.300s", name, type(error).__name__, error)
            return error
        try:
            return checks.status_line(answer, request.work)
        except checks.DroppedError as reason:
            log.info("A line from the utility model %s was dropped, because %s.", name, reason)
            return ""

    def record_result(self, row: Narration, request: ModelCall, result: str | Exception) -> None:
        context = self.contexts[row.pk]
        self.used += [(context.turn, used) for used in request.used]
        if isinstance(result, Exception):
            row.narrator.misses += 1
            row.narrator.problem = redacted_excerpt(str(result) or type(result).__name__, 300)
        else:
            row.narrator.misses, row.narrator.problem = 0, ""
            if schedule.is_wanted(context.facts, context.turn.state):
                row.text = result
        self.problems.append((request.model.name, row.narrator.problem))
        self._show(context)

    def _show(self, context: DraftContext) -> None:
        if not context.draft.holder:
            context.draft.due_at = self.now
        signals.announce(signals.Change(restyled={context.turn.pk}, narrated=True))


def _record_usage(calls: list[tuple[Turn, TokensUsed]], now: datetime) -> None:
    for source_id in {turn.source_id for turn, _ in calls}:
        with ledger.writing(source_id, now) as writer:
            meter = Meter(writer)
            for turn, used in calls:
                if turn.source_id == source_id:
                    meter.record_narration(turn, used)
            meter.save()


narrator = Worker(Narrating)
