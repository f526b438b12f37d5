"""Brings a turn's reactions and draft in line with its state. Running twice, late or after a crash is harmless."""

import logging
import random
import threading
from dataclasses import dataclass
from datetime import datetime, timedelta

from celery import shared_task

from lifecycle import clock, signals
from lifecycle.background.nudges import nudge
from lifecycle.core.events import Chat
from lifecycle.models import Delivery
from narration import leases, lookup, pacing, platforms
from narration.core import copies, reconciling
from narration.core.calls import Call, Failure, PlatformError
from narration.core.reconciling import Step
from narration.models import Draft
from narration.platforms.base import Outgoing, Platform
from narration.stage import Stage, staged

log = logging.getLogger(__name__)

# However slow the platform, half of the worker's threads stay free for answers.
_threads = threading.BoundedSemaphore(32)
_AFTER_ANSWERS = timedelta(seconds=0.1)


@dataclass(frozen=True, slots=True)
class Attempt:
    draft: Draft
    bot: Platform
    chat: Chat
    step: Step
    reply_to: str
    doubted: bool


@shared_task
def reconcile(turn_id: int) -> None:
    if not _threads.acquire(blocking=False):
        return  # the sweep will come back to it
    try:
        attempt: Attempt | None = None
        result: str | PlatformError | None = None
        while attempt := _record_and_begin(turn_id, attempt, result):
            result = _make(attempt)
    finally:
        _threads.release()


def _record_and_begin(turn_id: int, last: Attempt | None, result: str | PlatformError | None) -> Attempt | None:
    now, attempt = clock.now(), None
    with staged([turn_id], now) as stages:
        for stage in stages:
            if last and stage.draft.holder == last.draft.holder:
                _record(stage, last, result, now)
            if not leases.is_held(stage.draft, now):
                attempt = _begin(stage, now)
    for stage in stages:
        if stage.draft.due_at and not stage.draft.holder:
            nudge(reconcile, turn_id, at=stage.draft.due_at)
    return attempt


def _begin(stage: Stage, now: datetime) -> Attempt | None:
    plan, chat, draft = stage.plan(now), stage.turn.chat, stage.draft
    if not (stage.bot and chat and any(step.not_before <= now for step in plan.steps)):
        return None
    if Delivery.objects.filter(due_at__lte=now, channel=chat.channel, thread=chat.thread).exists():
        stage.postponed = now + _AFTER_ANSWERS
        return None
    later = [plan.changes_at] if plan.changes_at else []
    for step in plan.steps:
        if step.not_before > now:
            later.append(step.not_before)
        elif free_at := pacing.take(stage.bot, chat, step.call, now):
            # Spread out, so that the turns waiting on one limit do not all come back at once, or before an answer.
            later.append(free_at + min(free_at - now, timedelta(seconds=1)) * random.uniform(0.1, 0.3))
        else:
            reply_to = "" if chat.direct or not stage.messages else stage.messages[0]
            attempt = Attempt(draft, stage.bot, chat, step, reply_to, doubted=draft.shown.doubt_since is not None)
            reconciling.begin(draft.shown, step, now)
            leases.hold(draft, now)
            return attempt
    stage.postponed = min(later)
    return None


def _make(attempt: Attempt) -> str | PlatformError | None:
    bot, chat, step, shown = attempt.bot, attempt.chat, attempt.step, attempt.draft.shown
    nonce, keepalive = f"{attempt.draft.nonce}{shown.generation:x}", leases.renewal(attempt.draft)
    try:
        match step.call:
            case Call.SEND:
                return platforms.call(bot.send(chat, Outgoing(step.content, nonce, attempt.reply_to)), keepalive)
            case Call.READ:
                assert shown.doubt_since
                posted = lookup.unexplained_messages(bot, chat, shown.doubt_since, keepalive)
                return None if posted is None else "".join(copies.of_own_send(shown.text, nonce, posted))
            case Call.EDIT:
                request = bot.edit(chat, step.message, step.content)
            case Call.DELETE:
                request = bot.delete(chat, step.message)
            case _:
                request = (bot.react if step.call == Call.REACT else bot.unreact)(chat, step.message, step.content)
        platforms.call(request, keepalive)
    except PlatformError as error:
        return error
    return None


def _record(stage: Stage, attempt: Attempt, result: str | PlatformError | None, now: datetime) -> None:
    draft, step = stage.draft, attempt.step
    draft.holder = ""
    if not isinstance(result, PlatformError):
        reconciling.succeed(draft.shown, step, attempt.bot.style, result, now)
    else:
        reconciling.fail(draft.shown, step, result.failure, now, doubted=attempt.doubted)
        if result.failure == Failure.LIMITED:
            pacing.pause(attempt.bot, attempt.chat, result, now)
        elif result.failure == Failure.REFUSED:
            draft.problem = str(result)
            log.warning(
                "Could not %s in %s %s: %s", step.name.strip(), attempt.chat.platform, attempt.chat.channel, result
            )
    signals.announce(signals.Change(restyled={draft.pk}))
