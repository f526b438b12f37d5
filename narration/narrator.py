"""Asks the utility model about a turn. No thread waits for its answer, so a slow model holds up nothing."""

import logging
from typing import TYPE_CHECKING

from celery import shared_task

from lifecycle import clock, signals
from lifecycle.background import network
from lifecycle.background.nudges import nudge
from narration import utility_model
from narration.core import narrating
from narration.reconciler import reconcile
from narration.stage import Stage, staged

if TYPE_CHECKING:
    from openai import AsyncOpenAI

log = logging.getLogger(__name__)


@shared_task
def narrate(turn_id: int) -> None:
    now, asking = clock.now(), False
    with staged([turn_id], now) as stages:
        for stage in stages:
            if (due := stage.narration_due(now)) and due <= now:
                asking = narrating.begin(stage.draft.narrator, stage.turn.facts, now)
    for stage in stages:
        if asking and stage.model:
            number = stage.draft.narrator.requests
            try:
                client = stage.model.client()
            except (LookupError, ValueError) as error:
                log.warning("The utility model %s cannot be asked: %s", stage.model.name, error)
                nudge(keep_narration, turn_id, number, "")
            else:
                prompt = narrating.prompt(stage.turn.request, stage.turn.facts)
                network.start(_ask(client, stage.model.name, prompt, turn_id, number))
        follow_up(stage)


@shared_task
def keep_narration(turn_id: int, number: int, text: str) -> None:
    """An empty text is a failed request."""
    with staged([turn_id], clock.now()) as stages:
        for stage in stages:
            narrator = stage.draft.narrator
            if narrator.waiting and narrator.requests == number:
                narrator.waiting, narrator.misses = False, 0 if text else narrator.misses + 1
                if text and narrating.is_wanted(stage.turn.facts, stage.turn.state):
                    stage.draft.narration = text
                signals.announce(signals.Change(restyled={turn_id}))
    for stage in stages:
        follow_up(stage)


def follow_up(stage: Stage) -> None:
    """Nudge for the times that `staged` has just stored."""
    draft = stage.draft
    if draft.due_at and not draft.holder:
        nudge(reconcile, draft.pk, at=draft.due_at)
    if draft.narrate_at and not draft.narrator.waiting:
        nudge(narrate, draft.pk, at=draft.narrate_at)


async def _ask(client: "AsyncOpenAI", model: str, prompt: list[dict[str, str]], turn_id: int, number: int) -> None:
    text = ""
    try:
        text = narrating.clean(await utility_model.complete(client, model, prompt))
    except Exception as error:  # whatever a stranger's server does, the draft falls back to tool lines
        log.warning("The utility model %s failed: %s: %.200s", model, type(error).__name__, error)
    nudge(keep_narration, turn_id, number, text)
