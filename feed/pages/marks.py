"""How each state is shown. What the agent did and what the user received are two marks, never one."""

from dataclasses import dataclass

from lifecycle.core.states import ActivityKind, DeliveryKind, DeliveryState, JobState, SubAgentState, TurnState
from lifecycle.models import Job, Turn


@dataclass(frozen=True, slots=True)
class Mark:
    label: str
    tone: str
    icon: str


WORKING = Mark("Working", "busy", "working")
RUNNING = Mark("Running", "busy", "working")
FINISHED = Mark("Finished", "idle", "check")
FAILED = Mark("Failed", "bad", "cross")

_WORK: dict[str, Mark] = {  # by reason, or else by state
    TurnState.RECEIVED: Mark("Received", "busy", "ring"),
    TurnState.PROCESSING: WORKING,
    TurnState.CANCELLED: Mark("Stopped", "idle", "stop"),
    "approval": Mark("Needs approval", "busy", "pause"),
    "retry": Mark("Retrying", "busy", "pause"),
    "queue": Mark("Queued", "busy", "pause"),
    "delivering": FINISHED,
    "finishing": FINISHED,
    "stalled": Mark("Stalled", "warn", "alert"),
    "overdue": Mark("Overdue", "warn", "alert"),
    "source_down": Mark("Agent offline", "warn", "alert"),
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
}

HEALTH = {
    "up": Mark("Up", "good", "check"),
    "down": Mark("Down", "bad", "cross"),
    "unknown": Mark("No heartbeat", "idle", "question"),
}

ATTEMPTS = {
    "landed": Mark("Landed", "good", "check"),
    "found": Mark("Found in chat", "good", "check"),
    "absent": Mark("Not in chat", "idle", "dash"),
    "unverifiable": Mark("Cannot check", "warn", "question"),
    "limited": Mark("Rate limited", "warn", "pause"),
    "unreached": Mark("No connection", "warn", "alert"),
    "fault": Mark("Platform fault", "warn", "alert"),
    "unknown": Mark("No response", "warn", "question"),
    "gone": Mark("Chat is gone", "bad", "cross"),
    "refused": Mark("Refused", "bad", "cross"),
}

_GOOD_NEWS = (ActivityKind.TURN_RESPONDED, ActivityKind.TURN_RECOVERED, ActivityKind.SOURCE_UP)
_STARTS = (ActivityKind.TURN_STARTED, ActivityKind.SUBAGENT_SPAWNED, ActivityKind.JOB_STARTED)
_SILENCES = (ActivityKind.TURN_TIMEOUT, ActivityKind.SUBAGENT_STALLED, ActivityKind.JOB_MISSED)


def of_work(turn: Turn) -> Mark:
    if turn.state == TurnState.ERROR:
        return FAILED
    return _WORK.get(turn.reason) or _WORK.get(turn.state, FINISHED)


def of_reply(turn: Turn) -> Mark:
    if turn.state == TurnState.RESPONDED:
        return DELIVERIES[DeliveryState.DELIVERED]
    if turn.state == TurnState.UNDELIVERED:
        return DELIVERIES[turn.reason]
    answers = [answer for answer in turn.facts.answers.values() if answer.kind != DeliveryKind.ERROR]
    if latest := max(answers, key=lambda answer: (answer.state == DeliveryState.PENDING, answer.at), default=None):
        return DELIVERIES[latest.state]
    return Mark("No reply yet" if turn.is_open else "No reply", "idle", "dash")


def of_subagent(state: str, *, quiet: bool) -> Mark:
    if state == SubAgentState.RUNNING:
        return Mark("Gone quiet", "warn", "alert") if quiet else RUNNING
    return FAILED if state == SubAgentState.FAILED else Mark("Completed", "good", "check")


def of_job(job: Job, *, has_run: bool = True) -> Mark:
    if not job.enabled:
        return Mark("Paused", "idle", "pause")
    return RUNS[job.state] if has_run or job.state != JobState.OK else Mark("Not run yet", "idle", "dash")


def of_activity(kind: str, *, warning: bool) -> Mark:
    if warning:
        return Mark("Warning", "warn", "alert") if kind in _SILENCES else Mark("Failure", "bad", "cross")
    if kind in _STARTS:
        return Mark("Start", "idle", "ring")
    return Mark("End", "good" if kind in _GOOD_NEWS else "idle", "check")
