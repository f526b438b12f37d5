"""Brings each turn's reactions and draft in line with its state. Running twice, late or after a crash is harmless."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

from lifecycle import clock, db, signals
from lifecycle.core.events import Chat
from lifecycle.models import Delivery, Turn
from lifecycle.work.leases import Batch, Worker
from narration import platforms
from narration.core import copies, reconciling
from narration.core.calls import Call, CallResult, Done, Failure, History, PlatformError, Sent
from narration.core.reconciling import Plan, Step
from narration.delivery import history
from narration.models import Draft
from narration.platforms.base import Outgoing, Platform
from narration.platforms.rate_limits import RateLimiter, rate_limiter
from narration.progress.context import LOCK, DraftContext, draft_contexts, mark_due

log = logging.getLogger(__name__)

AT_ONCE = 500
# When there are more calls than the platform allows, an edit can best afford to wait.
URGENCY = (Call.REACT, Call.DELETE, Call.UNREACT, Call.SEND, Call.READ, Call.EDIT)
_AFTER_ANSWERS = timedelta(seconds=0.05)


@dataclass(frozen=True, slots=True)
class DraftCall:
    bot: Platform
    chat: Chat
    step: Step
    nonce: str
    reply_to: str
    unconfirmed_since: datetime | None  # as it was before this call


class Reconciling(Batch[Draft, DraftCall, CallResult]):
    model = Draft
    rest = 5

    def __init__(self, contexts: dict[int, DraftContext], limiter: RateLimiter) -> None:
        self.contexts, self.limiter, self.now = contexts, limiter, limiter.now
        self.rows = [context.draft for context in contexts.values()]

    @classmethod
    def prepare(cls, now: datetime) -> None:
        """Make the draft of every turn that has changed due."""
        changed = Turn.objects.filter(needs_reconcile=True)
        if changed.exists():
            with db.transaction(LOCK):
                ids = list(changed.select_for_update(skip_locked=True).values_list("pk", flat=True)[:AT_ONCE])
                Turn.objects.filter(pk__in=ids).update(needs_reconcile=False)
                mark_due(ids, now)

    @classmethod
    @contextmanager
    def open(cls, group: object, ids: list[int]) -> Iterator[Self]:
        now = clock.now()
        with draft_contexts(ids, now) as contexts:
            chats = [(each.bot, chat) for each in contexts.values() if each.bot and (chat := each.turn.chat)]
            with rate_limiter(now, chats) as limiter:
                yield cls(contexts, limiter)

    def claim_due(self, rows: list[Draft]) -> dict[Draft, DraftCall]:
        plans = [(self.contexts[draft.pk], self.contexts[draft.pk].plan(self.now)) for draft in rows]
        answering = set(Delivery.objects.filter(due_at__lte=self.now).values_list("channel", "thread"))
        claimed = {}
        for context, plan in sorted(plans, key=lambda planned: _urgency(planned[1])):
            draft, turn = context.draft, context.turn
            draft.release(plan.due(self.now))
            if not draft.is_due(self.now):
                continue
            if (turn.channel, turn.thread) in answering:
                draft.release(self.now + _AFTER_ANSWERS)
            elif request := self._begin(context, plan):
                claimed[draft] = request
        return claimed

    @staticmethod
    async def call(request: DraftCall) -> CallResult:
        return await platforms.result_of(_call_platform(request))

    def record_result(self, row: Draft, request: DraftCall, result: CallResult) -> None:
        state, step, style = row.chat_state, request.step, request.bot.style
        match result:
            case Done():
                reconciling.succeed(state, step, style, "", self.now)
            case Sent(message_id):
                reconciling.succeed(state, step, style, message_id, self.now)
            case History(None):
                reconciling.succeed(state, step, style, None, self.now)
            case History(posted) if posted is not None:
                posted = history.unexplained(posted, request.chat, request.unconfirmed_since or self.now)
                found = copies.of_own_send(state.text, request.nonce, posted)
                reconciling.succeed(state, step, style, "".join(found), self.now)
            case PlatformError():
                self._record_failure(row, request, result)
        signals.announce(signals.Change(restyled={row.pk}))

    def _record_failure(self, draft: Draft, request: DraftCall, error: PlatformError) -> None:
        step, chat = request.step, request.chat
        was_unconfirmed = request.unconfirmed_since is not None
        reconciling.fail(draft.chat_state, step, error.failure, self.now, was_unconfirmed=was_unconfirmed)
        if error.failure == Failure.LIMITED:
            self.limiter.pause(request.bot, chat, error)
        elif error.failure == Failure.REFUSED:
            draft.problem = str(error)
            log.warning("Could not %s in %s %s: %s", step.name.strip(), chat.platform, chat.channel, error)

    def _begin(self, context: DraftContext, plan: Plan) -> DraftCall | None:
        """Take the first step that may go now, or else put the draft off until one may."""
        draft, chat, state = context.draft, context.turn.chat, context.draft.chat_state
        assert context.bot and chat, "without these, a plan has no steps"
        later = [plan.changes_at] if plan.changes_at else []
        for step in plan.steps:
            if step.not_before and step.not_before > self.now:
                later.append(step.not_before)
            elif free_at := self.limiter.take(context.bot, chat, step.call):
                later.append(free_at)
            else:
                reply_to = "" if chat.direct else next(iter(context.messages), "")
                nonce = f"{draft.nonce}{state.generation:x}"
                request = DraftCall(context.bot, chat, step, nonce, reply_to, state.unconfirmed_since)
                reconciling.begin(state, step, self.now)
                return request
        draft.release(min(later))
        return None


reconciler = Worker(Reconciling)


def _urgency(plan: Plan) -> int:
    return URGENCY.index(plan.steps[0].call) if plan.steps else 0


async def _call_platform(request: DraftCall) -> CallResult:
    bot, chat, step = request.bot, request.chat, request.step
    match step.call:
        case Call.SEND:
            return Sent(await bot.send(chat, Outgoing(step.content, request.nonce, request.reply_to)))
        case Call.READ if request.unconfirmed_since:
            return await history.read(bot, chat, request.unconfirmed_since)
        case Call.EDIT:
            await bot.edit(chat, step.message, step.content)
        case Call.DELETE:
            await bot.delete(chat, step.message)
        case Call.REACT:
            await bot.react(chat, step.message, step.content)
        case Call.UNREACT:
            await bot.unreact(chat, step.message, step.content)
    return Done()
