"""How each state is shown. A turn has one mark for the agent's work, and another for its reply."""

from dataclasses import dataclass

from lifecycle.core.delivery import Outcome
from lifecycle.core.facts import ReplyFacts, SubAgentFacts, TurnFacts, TurnRecord
from lifecycle.core.moments import is_after
from lifecycle.core.states import ActivityKind, DeliveryKind, DeliveryState, JobState, Reason, SubAgentState, TurnState
from lifecycle.models import Job, JobRun, SubAgent, Turn


@dataclass(frozen=True, slots=True)
class Mark:
    label: str
    tone: str
    icon: str


WORKING = Mark("Working", "busy", "working")
RUNNING = Mark("Running", "busy", "working")
FINISHED = Mark("Finished", "idle", "check")
FAILED = Mark("Failed", "bad", "cross")
OFFLINE = Mark("Agent offline", "warn", "alert")
NO_MESSAGE = Mark("None reported", "idle", "dash")

_WORK: dict[str, Mark] = {  # by reason, or else by state
    TurnState.RECEIVED: Mark("Received", "busy", "ring"),
    TurnState.PROCESSING: WORKING,
    TurnState.CANCELLED: Mark("Stopped", "idle", "stop"),
    Reason.APPROVAL: Mark("Needs approval", "busy", "pause"),
    Reason.RETRY: Mark("Retrying", "busy", "pause"),
    Reason.COMPACTION: Mark("Summarising", "busy", "pause"),
    Reason.QUEUE: Mark("Queued", "busy", "pause"),
    Reason.DELIVERING: FINISHED,
    Reason.FINISHING: FINISHED,
    Reason.INCOMPLETE: Mark("End not reported", "idle", "question"),
    Reason.STALLED: Mark("Stalled", "warn", "alert"),
    Reason.LOOPING: Mark("Looping", "warn", "alert"),
    Reason.OVERDUE: Mark("Overdue", "warn", "alert"),
    Reason.OFFLINE: OFFLINE,
    Reason.PAIRING: Mark("Not paired", "warn", "barred"),
    Reason.SOURCE_DOWN: OFFLINE,
}

DELIVERIES: dict[str, Mark] = {
    DeliveryState.PENDING: Mark("Sending", "busy", "working"),
    DeliveryState.DELIVERED: Mark("Delivered", "good", "check"),
    DeliveryState.PARTIAL: Mark("Partly delivered", "bad", "half"),
    DeliveryState.WITHHELD: Mark("Withheld", "warn", "barred"),
    DeliveryState.FAILED: Mark("Not delivered", "bad", "cross"),
    DeliveryState.UNKNOWN: Mark("Unconfirmed", "warn", "question"),
}

RUNS: dict[str, Mark] = {
    JobState.OK: Mark("Succeeded", "good", "check"),
    JobState.RUNNING: RUNNING,
    JobState.FAILED: FAILED,
    JobState.MISSED: Mark("Missed", "warn", "alert"),
    JobState.SKIPPED: Mark("Skipped", "idle", "barred"),
}

HEALTH = {
    "up": Mark("Up", "good", "check"),
    "down": Mark("Down", "bad", "cross"),
    "unknown": Mark("No heartbeat", "idle", "question"),
}

ATTEMPTS: dict[str, Mark] = {
    Outcome.LANDED: Mark("Landed", "good", "check"),
    Outcome.FOUND: Mark("Found in chat", "good", "check"),
    Outcome.ABSENT: Mark("Not in chat", "idle", "dash"),
    Outcome.UNVERIFIABLE: Mark("Cannot check", "warn", "question"),
    Outcome.LIMITED: Mark("Rate limited", "warn", "pause"),
    Outcome.UNREACHED: Mark("No connection", "warn", "alert"),
    Outcome.FAULT: Mark("Platform fault", "warn", "alert"),
    Outcome.UNKNOWN: Mark("No response", "warn", "question"),
    Outcome.GONE: Mark("Chat is gone", "bad", "cross"),
    Outcome.REFUSED: Mark("Refused", "bad", "cross"),
}

_GOOD_NEWS = (ActivityKind.TURN_RESPONDED, ActivityKind.TURN_RECOVERED, ActivityKind.SOURCE_UP)
_STARTS = (ActivityKind.TURN_STARTED, ActivityKind.SUBAGENT_SPAWNED, ActivityKind.JOB_STARTED)
_NOT_FAILED_YET = (
    ActivityKind.TURN_TIMEOUT,
    ActivityKind.TURN_APPROVAL,
    ActivityKind.SUBAGENT_STALLED,
    ActivityKind.JOB_MISSED,
    ActivityKind.DELIVERY_DELAYED,
    ActivityKind.SPEND_HIGH,
)


def of_work(turn: Turn) -> Mark:
    if turn.state == TurnState.ERROR:
        return FAILED
    return _WORK.get(turn.reason) or _WORK.get(turn.state, FINISHED)


def of_reply(turn: Turn, facts: TurnFacts) -> Mark:
    if turn.state == TurnState.RESPONDED:
        return DELIVERIES[DeliveryState.DELIVERED]
    if turn.state == TurnState.UNDELIVERED:
        return DELIVERIES[turn.reason]
    replies = [reply for reply in facts.replies if reply.kind != DeliveryKind.ERROR]
    if latest := max(replies, key=lambda reply: (reply.state == DeliveryState.PENDING, reply.said_at), default=None):
        return _of_latest_reply(latest, facts.record)
    if turn.state == TurnState.SILENT and turn.record.silent_at:
        return Mark("Chose silence", "idle", "dash")
    if not turn.record.reports_replies:
        return Mark("Not reported", "idle", "question")
    return Mark("No reply yet" if turn.is_open else "No reply", "idle", "dash")


def _of_latest_reply(reply: ReplyFacts, record: TurnRecord) -> Mark:
    """In a turn that is not answered, only a final reply to its latest request is marked as delivered."""
    if reply.state == DeliveryState.DELIVERED:
        if record.was_asked_afresh and is_after(record.asked_again_at, reply.said_at):
            return Mark("Earlier reply", "idle", "message")
        if reply.kind == DeliveryKind.TOOL:
            return Mark("Interim reply", "idle", "message")
    return DELIVERIES[reply.state]


def of_subagent(subagent: SubAgent | SubAgentFacts, turn: Turn) -> Mark:
    if subagent.state == SubAgentState.RUNNING:
        if turn.record.interrupted:
            return OFFLINE
        return Mark("Gone quiet", "warn", "alert") if subagent.quiet else RUNNING
    return FAILED if subagent.state == SubAgentState.FAILED else Mark("Completed", "good", "check")


def of_run(run: JobRun) -> Mark:
    if run.state == JobState.OK and run.every_tool_failed:
        return Mark("Tools failed", "warn", "alert")
    return RUNS[run.state]


def of_job(job: Job, last_run: JobRun | None) -> Mark:
    if not job.enabled:
        return Mark("Paused", "idle", "pause")
    return of_run(last_run) if last_run else Mark("Not run yet", "idle", "dash")


def of_activity(kind: str, *, warning: bool) -> Mark:
    if warning:
        return Mark("Warning", "warn", "alert") if kind in _NOT_FAILED_YET else Mark("Failure", "bad", "cross")
    if kind in _STARTS:
        return Mark("Start", "idle", "ring")
    return Mark("End", "good" if kind in _GOOD_NEWS else "idle", "check")
