"""Reads a turn's state off its facts, and says when time alone would next change it.

The first of these that applies decides:

1. The agent said that it failed or was stopped.
2. It finished, and so did its sub-agents. What became of its replies gives the state.
3. Its source went down or restarted.
4. Its source reports work only once it has ended, so we cannot tell a slow turn from a stuck one.
5. It is still at work, and may be waiting, looping, stalled or overdue.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from lifecycle.core import loops
from lifecycle.core.delivery import LOST
from lifecycle.core.facts import BUSY, Actor, Doing, ReplyFacts, SubAgentFacts, TurnFacts, TurnRecord
from lifecycle.core.moments import is_after
from lifecycle.core.settings import Settings
from lifecycle.core.states import DeliveryKind, DeliveryState, Reason, TurnState

REPLY_GRACE = timedelta(seconds=2)
ABANDON_AFTER = timedelta(days=1)
INCOMPLETE_AFTER = timedelta(hours=1)
APPROVAL_ABANDON_AFTER = timedelta(days=14)


@dataclass(frozen=True, slots=True)
class Verdict:
    state: TurnState
    reason: Reason = Reason.NONE
    due: datetime | None = None
    reply: ReplyFacts | None = None  # the one that left the turn undelivered


def judge(facts: TurnFacts, settings: Settings, now: datetime) -> Verdict:
    record, ending = facts.record, facts.record.ending
    replies = _replies_that_count(facts)
    outcome = ending.outcome if ending else ""
    if record.held:
        return Verdict(TurnState.SILENT, Reason(record.held))
    if outcome == "error":
        return Verdict(TurnState.ERROR, Reason.FAILED)
    if ending and outcome == "cancelled" and not any(_answers_anyway(record, reply, ending.at) for reply in replies):
        return Verdict(TurnState.CANCELLED)
    if outcome in ("ok", "cancelled") and not record.awaits_subagent:
        return _by_replies(replies) if replies else _without_reply(record, now)

    stall = stall_deadline(facts, settings)
    has_stalled = stall is not None and now >= stall
    has_more_to_do = record.running_calls > 0 or record.has_killed_work or facts.waiting == Reason.APPROVAL
    if not ending and (record.interrupted or has_stalled) and record.has_concluded and not has_more_to_do:
        # An agent that has answered and then falls silent only forgot to say that it finished.
        return _by_replies(replies) if replies else Verdict(TurnState.SILENT)
    if record.interrupted:
        return _interrupted(facts, now)
    if not record.reports_starts:
        return _awaiting_end(record, now)
    return _in_progress(facts, settings, stall, now)


def stall_deadline(facts: TurnFacts, settings: Settings) -> datetime | None:
    """When the agent and all of its sub-agents will have been silent for too long. Never, while a person must act."""
    if facts.waiting == Reason.APPROVAL:
        return None
    record = facts.record
    is_busy = record.running_calls > 0 or record.waiting == Reason.COMPACTION
    own = _silent_since(record, record) + silence_allowed(record, settings, is_busy=is_busy)
    return max([own, *(quiet_deadline(record, subagent, settings) for subagent in facts.running_subagents)])


def quiet_deadline(record: TurnRecord, subagent: SubAgentFacts, settings: Settings) -> datetime:
    """When one sub-agent will have been silent for too long."""
    return _silent_since(record, subagent) + silence_allowed(record, settings, is_busy=subagent.doing in BUSY)


def abandon_deadline(record: TurnRecord, subagent: SubAgentFacts) -> datetime:
    """When we stop expecting a sub-agent of an open turn to report back."""
    patience = APPROVAL_ABANDON_AFTER if subagent.doing == Doing.APPROVAL else ABANDON_AFTER
    return _silent_since(record, subagent) + patience


def silence_allowed(record: TurnRecord, settings: Settings, *, is_busy: bool) -> timedelta:
    if is_busy:
        return timedelta(seconds=settings.tool_stall_seconds)
    if not record.reports_thinking:
        return timedelta(seconds=max(settings.stall_seconds, settings.tool_stall_seconds))
    return timedelta(seconds=settings.stall_seconds)


def missing_reply(facts: TurnFacts) -> ReplyFacts | None:
    """The reply that keeps a finished turn from counting as answered."""
    replies = _replies_that_count(facts)
    return _by_replies(replies).reply if replies else None


def answer(facts: TurnFacts) -> ReplyFacts:
    """The reply that made a turn count as answered."""
    return _deciding(_replies_that_count(facts))[-1]


def _silent_since(record: TurnRecord, actor: Actor) -> datetime:
    return max(actor.heard, record.silence_counts_from or actor.heard)


def _replies_that_count(facts: TurnFacts) -> list[ReplyFacts]:
    """Those since the turn last reopened, and those earlier ones that still say how its latest request fared."""
    if not facts.replies:
        return []
    record, recent = facts.record, facts.replies_since_reopening
    current = [reply for reply in facts.replies if reply in recent or reply.state == DeliveryState.PENDING]
    asked_at = record.asked_again_at if record.was_asked_afresh else None
    earlier = [reply for reply in facts.replies if reply not in current and not is_after(asked_at, reply.said_at)]
    if not current:
        return [reply for reply in earlier if reply.kind != DeliveryKind.ERROR]
    if any(reply.kind == DeliveryKind.FINAL for reply in current):
        return current
    # A later send by the message tool does not make up for an answer that was lost.
    return [reply for reply in earlier if reply.kind == DeliveryKind.FINAL and reply.phase in LOST] + current


def _answers_anyway(record: TurnRecord, reply: ReplyFacts, stopped_at: datetime) -> bool:
    """Whether a reply answers a turn that was stopped."""
    if reply.kind == DeliveryKind.ERROR:
        return False
    if reply.said_at > stopped_at:
        return True
    if is_after(reply.said_at, record.concluded_at):  # a message-tool send, or a block that `continues`
        return False
    # What it said when it yielded was no answer, so only a final since it resumed counts.
    has_resumed = is_after(record.resumed_at, record.yielded_at) and not is_after(record.resumed_at, reply.said_at)
    return reply.kind == DeliveryKind.FINAL and (record.yielded_at is None or has_resumed)


def _by_replies(replies: list[ReplyFacts]) -> Verdict:
    if any(reply.state == DeliveryState.PENDING for reply in replies):
        return Verdict(TurnState.PROCESSING, Reason.DELIVERING)
    finals = [reply for reply in replies if reply.kind == DeliveryKind.FINAL]
    if not finals and replies[-1].kind == DeliveryKind.ERROR:
        return Verdict(TurnState.ERROR, Reason.FAILED)
    if missing := [reply for reply in _deciding(replies) if reply.state != DeliveryState.DELIVERED]:
        return Verdict(TurnState.UNDELIVERED, Reason(missing[-1].state), reply=missing[-1])
    return Verdict(TurnState.RESPONDED)


def _deciding(replies: list[ReplyFacts]) -> list[ReplyFacts]:
    """Every posted final must have arrived. Without one, the last message-tool send stands for the answer."""
    finals = [reply for reply in replies if reply.kind == DeliveryKind.FINAL]
    posted = [reply for reply in finals if reply.state != DeliveryState.WITHHELD]
    tool_sends = [reply for reply in replies if reply.kind == DeliveryKind.TOOL]
    return posted or tool_sends[-1:] or finals


def _without_reply(record: TurnRecord, now: datetime) -> Verdict:
    if not record.reports_replies:
        return Verdict(TurnState.SILENT, Reason.UNREPORTED)
    last_chance = (record.finish_heard or now) + REPLY_GRACE
    if is_after(record.silent_at, record.reopened_at) or now >= last_chance:
        return Verdict(TurnState.SILENT)
    return Verdict(TurnState.PROCESSING, Reason.FINISHING, last_chance)


def _given_up(facts: TurnFacts, reason: Reason) -> Verdict:
    """The verdict on a turn whose end never came. A reply that arrived after its last request may be the answer."""
    record = facts.record
    has_yielded = record.ending is not None and record.ending.outcome == "yielded"
    may_have_answered = not has_yielded and any(
        reply.kind != DeliveryKind.ERROR
        and reply.state == DeliveryState.DELIVERED
        and not is_after(record.asked_again_at, reply.said_at)
        for reply in facts.replies_since_reopening
    )
    return Verdict(TurnState.ERROR, Reason.UNKNOWN if may_have_answered else reason)


def _interrupted(facts: TurnFacts, now: datetime) -> Verdict:
    record = facts.record
    give_up = record.resume_by or _last_sign_of_life(record) + ABANDON_AFTER
    if now >= give_up:
        return _given_up(facts, Reason.INTERRUPTED)
    return Verdict(TurnState.TIMEOUT, Reason.SOURCE_DOWN, give_up)


def _awaiting_end(record: TurnRecord, now: datetime) -> Verdict:
    """An end that never comes is no fault of the agent's that we know of: its report may have been lost."""
    give_up = _last_sign_of_life(record) + INCOMPLETE_AFTER
    if now >= give_up:
        return Verdict(TurnState.SILENT, Reason.INCOMPLETE)
    return Verdict(TurnState.PROCESSING, Reason.NONE, give_up)


def _in_progress(facts: TurnFacts, settings: Settings, stall: datetime | None, now: datetime) -> Verdict:
    record, waiting = facts.record, facts.waiting
    patience = APPROVAL_ABANDON_AFTER if waiting == Reason.APPROVAL else ABANDON_AFTER
    give_up = _last_sign_of_life(record) + patience
    overdue = (record.overdue_counts_from or record.first_heard) + timedelta(seconds=settings.timeout_seconds)
    if now >= give_up:
        return _given_up(facts, Reason.ABANDONED)
    if stall and now < stall and loops.current(facts):
        return Verdict(TurnState.TIMEOUT, Reason.LOOPING, min(stall, give_up))
    if (record.approval_heard or now) >= overdue:  # this clock stands still during an approval
        return Verdict(TurnState.TIMEOUT, Reason.OVERDUE, give_up)
    if stall is None:
        return Verdict(TurnState.WAITING, waiting, give_up)
    if now >= stall:
        return Verdict(TurnState.TIMEOUT, Reason.STALLED, min(overdue, give_up))
    due = min(stall, overdue, give_up)
    if waiting:
        return Verdict(TurnState.WAITING, waiting, due)
    has_begun = record.started_at or record.work or record.finish or facts.replies
    return Verdict(TurnState.PROCESSING if has_begun else TurnState.RECEIVED, Reason.NONE, due)


def _last_sign_of_life(record: TurnRecord) -> datetime:
    return max(record.last_heard, record.silence_counts_from or record.last_heard)
