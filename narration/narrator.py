"""Asks the utility model about a turn. No thread waits for its answer, so a slow model holds up nothing."""

import logging
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

from lifecycle import clock, db, signals
from lifecycle.work import batches, network
from narration import utility_model
from narration.core import narrating
from narration.models import Draft
from narration.stage import Stage, staged

if TYPE_CHECKING:
    from openai import AsyncOpenAI

log = logging.getLogger(__name__)

AT_ONCE = 100

# Takes the arguments of `record_answer`. It is called on the network loop, which must not use the database.
OnAnswer = Callable[[int, int, str], None]


def ask_due(on_answer: OnAnswer) -> datetime | None:
    """Ask about each turn that is due, and return when the next one is."""
    now = clock.now()
    due = Draft.objects.filter(narrate_at__lte=now).order_by("narrate_at").values_list("pk", flat=True)
    batches.handle(list(due[:AT_ONCE]), partial(_ask_about, on_answer), _put_off)
    upcoming = Draft.objects.filter(narrate_at__isnull=False).order_by("narrate_at")
    return upcoming.values_list("narrate_at", flat=True).first()


def record_answer(turn_id: int, number: int, text: str) -> None:
    """An empty text is a failed request."""
    now = clock.now()
    with staged([turn_id], now) as stages:
        for stage in stages:
            narrator = stage.draft.narrator
            if narrator.waiting and narrator.requests == number:
                narrator.waiting, narrator.misses = False, 0 if text else narrator.misses + 1
                if text and narrating.is_wanted(stage.turn.facts, stage.turn.state):
                    stage.draft.narration = text
                _show(stage, now)


def _ask_about(on_answer: OnAnswer, turn_ids: list[int]) -> None:
    now, asking = clock.now(), []
    with staged(turn_ids, now) as stages:
        for stage in stages:
            if stage.model and (due := stage.narration_due(now)) and due <= now:
                if narrating.begin(stage.draft.narrator, stage.turn.facts, now):
                    asking.append((stage.model, stage.turn, stage.draft.narrator.requests))
                else:
                    _show(stage, now)
    for model, turn, number in asking:
        try:
            prompt = narrating.prompt(turn.request, turn.facts)
            network.start(_ask(model.client(), model.name, prompt, partial(on_answer, turn.pk, number)))
        except (LookupError, ValueError) as error:
            log.warning("The utility model %s cannot be asked: %s", model.name, error)
            on_answer(turn.pk, number, "")


def _show(stage: Stage, now: datetime) -> None:
    if not stage.draft.holder:
        stage.draft.due_at = now
    signals.announce(signals.Change(restyled={stage.turn.pk}, narrated=True))


def _put_off(turn_id: int) -> None:
    with db.transaction():
        Draft.objects.filter(pk=turn_id).update(narrate_at=clock.now() + batches.PUT_OFF_FOR)


async def _ask(client: "AsyncOpenAI", model: str, prompt: list[dict[str, str]], done: Callable[[str], None]) -> None:
    text = ""
    try:
        text = narrating.clean(await utility_model.complete(client, model, prompt))
    except Exception as error:  # whatever a stranger's server does, the draft falls back to tool lines
        log.warning("The utility model %s failed: %s: %.200s", model, type(error).__name__, error)
    done(text)
