"""Brings each turn's reactions and draft in line with its state. Running twice, late or after a crash is harmless."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from lifecycle import clock, db, signals
from lifecycle.core.events import Chat
from lifecycle.models import Delivery, Turn
from narration import lookup, rounds
from narration.core import copies, reconciling
from narration.core.calls import Call, Failure, PlatformError
from narration.core.reconciling import Plan, Step
from narration.models import Draft
from narration.pacing import Pacer, pacing
from narration.platforms.base import Outgoing, Platform
from narration.rounds import Result, Rounds
from narration.stage import LOCK, Stage, mark_due, staged

log = logging.getLogger(__name__)

AT_ONCE = 500
# When there are more calls than the platform allows, an edit can best afford to wait.
URGENCY = (Call.REACT, Call.DELETE, Call.UNREACT, Call.SEND, Call.READ, Call.EDIT)
_AFTER_ANSWERS = timedelta(seconds=0.05)


@dataclass(frozen=True, slots=True)
class Attempt:
    draft: Draft
    bot: Platform
    chat: Chat
    step: Step
    reply_to: str
    doubted: bool

    @property
    def nonce(self) -> str:
        return f"{self.draft.nonce}{self.draft.shown.generation:x}"


class Reconciler(Rounds[Attempt]):
    model = Draft
    rest = 5

    def prepare(self, now: datetime) -> None:
        """Every turn that has changed is due."""
        unseen = Turn.objects.filter(unseen=True)
        if unseen.exists():
            with db.transaction(LOCK):
                ids = list(unseen.select_for_update(skip_locked=True).values_list("pk", flat=True)[:AT_ONCE])
                Turn.objects.filter(pk__in=ids).update(unseen=False)
                mark_due(ids, now)

    def play(
        self, group: object, ids: list[int], finished: Mapping[int, tuple[Attempt, Result]]
    ) -> dict[Draft, Attempt]:
        now, begun = clock.now(), {}
        with (
            staged(ids, now) as stages,
            pacing(now, [(s.bot, chat) for s in stages if s.bot and (chat := s.turn.chat)]) as pacer,
        ):
            for stage in stages:
                if (last := finished.get(stage.turn.pk)) and last[0].draft.holder == stage.draft.holder:
                    _record(stage.draft, *last, pacer)
            plans = [(stage, stage.plan(now)) for stage in stages if not rounds.is_held(stage.draft, now)]
            answering = set(Delivery.objects.filter(due_at__lte=now).values_list("channel", "thread"))
            for stage, plan in sorted(plans, key=lambda planned: _urgency(planned[1])):
                stage.draft.holder, stage.draft.due_at = "", plan.due(now)
                if (stage.turn.channel, stage.turn.thread) in answering and stage.draft.due_at == now:
                    stage.draft.due_at += _AFTER_ANSWERS
                elif stage.draft.due_at == now and (attempt := _begin(stage, plan, pacer)):
                    begun[stage.draft] = attempt
        narrate_at = min(filter(None, (stage.draft.narrate_at for stage in stages)), default=None)
        signals.announce(signals.Change(restyled=set(finished), narrate_at=narrate_at))
        return begun

    async def make(self, attempt: Attempt) -> Result:
        bot, chat, step = attempt.bot, attempt.chat, attempt.step
        match step.call:
            case Call.SEND:
                return await bot.send(chat, Outgoing(step.content, attempt.nonce, attempt.reply_to))
            case Call.READ:
                return await lookup.history(bot, chat, attempt.draft.shown.doubt_since)
            case Call.EDIT:
                await bot.edit(chat, step.message, step.content)
            case Call.DELETE:
                await bot.delete(chat, step.message)
            case Call.REACT:
                await bot.react(chat, step.message, step.content)
            case Call.UNREACT:
                await bot.unreact(chat, step.message, step.content)
        return None


reconciler = Reconciler()


def _urgency(plan: Plan) -> int:
    return URGENCY.index(plan.steps[0].call) if plan.steps else 0


def _begin(stage: Stage, plan: Plan, pacer: Pacer) -> Attempt | None:
    """Take the first step that may go now, or else put the draft off until one may."""
    draft, chat, now = stage.draft, stage.turn.chat, pacer.now
    if not (stage.bot and chat) or rounds.stopping.is_set():
        return None
    later = [plan.changes_at] if plan.changes_at else []
    for step in plan.steps:
        if step.not_before > now:
            later.append(step.not_before)
        elif free_at := pacer.take(stage.bot, chat, step.call):
            later.append(free_at)
        else:
            reply_to = "" if chat.direct else next(iter(stage.messages), "")
            attempt = Attempt(draft, stage.bot, chat, step, reply_to, doubted=draft.shown.doubt_since is not None)
            reconciling.begin(draft.shown, step, now)
            rounds.hold(draft, now)
            return attempt
    draft.due_at = min(later)
    return None


def _record(draft: Draft, attempt: Attempt, result: Result, pacer: Pacer) -> None:
    shown, step, chat, now = draft.shown, attempt.step, attempt.chat, pacer.now
    draft.holder = ""
    if isinstance(result, list):
        posted = lookup.unexplained(result, chat, shown.doubt_since or now)
        result = "".join(copies.of_own_send(shown.text, attempt.nonce, posted))
    if not isinstance(result, PlatformError):
        reconciling.succeed(shown, step, attempt.bot.style, result, now)
        return
    reconciling.fail(shown, step, result.failure, now, doubted=attempt.doubted)
    if result.failure == Failure.LIMITED:
        pacer.pause(attempt.bot, chat, result)
    elif result.failure == Failure.REFUSED:
        draft.problem = str(result)
        log.warning("Could not %s in %s %s: %s", step.name.strip(), chat.platform, chat.channel, result)
