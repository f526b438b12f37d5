"""Asks the utility model about a turn. No thread waits for its answer, so a slow model holds up nothing."""

import logging
from datetime import datetime
from typing import TYPE_CHECKING

from celery import shared_task

from lifecycle import clock, db, signals
from lifecycle.background import batches, network
from lifecycle.background.nudges import nudge
from narration import utility_model
from narration.core import narrating
from narration.models import Draft
from narration.stage import Stage, staged

if TYPE_CHECKING:
    from openai import AsyncOpenAI

log = logging.getLogger(__name__)

AT_ONCE = 100


@shared_task
def narrate() -> None:
    now = clock.now()
    due = Draft.objects.filter(narrate_at__lte=now).order_by("narrate_at").values_list("pk", flat=True)
    batches.handle(list(due[:AT_ONCE]), _ask_about, _put_off)
    upcoming = Draft.objects.filter(narrate_at__isnull=False).order_by("narrate_at")
    if next_due := upcoming.values_list("narrate_at", flat=True).first():
        nudge(narrate, at=next_due)


@shared_task
def keep_narration(turn_id: int, number: int, text: str) -> None:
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


def _ask_about(turn_ids: list[int]) -> None:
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
            network.start(_ask(model.client(), model.name, narrating.prompt(turn.request, turn.facts), turn.pk, number))
        except (LookupError, ValueError) as error:
            log.warning("The utility model %s cannot be asked: %s", model.name, error)
            nudge(keep_narration, turn.pk, number, "")


def _show(stage: Stage, now: datetime) -> None:
    if not stage.draft.holder:
        stage.draft.due_at = now
    signals.announce(signals.Change(restyled={stage.turn.pk}, narrated=True))


def _put_off(turn_id: int) -> None:
    with db.transaction():
        Draft.objects.filter(pk=turn_id).update(narrate_at=clock.now() + batches.PUT_OFF_FOR)


async def _ask(client: "AsyncOpenAI", model: str, prompt: list[dict[str, str]], turn_id: int, number: int) -> None:
    text = ""
    try:
        text = narrating.clean(await utility_model.complete(client, model, prompt))
    except Exception as error:  # whatever a stranger's server does, the draft falls back to tool lines
        log.warning("The utility model %s failed: %s: %.200s", model, type(error).__name__, error)
    nudge(keep_narration, turn_id, number, text)
