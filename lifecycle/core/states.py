"""The names of states, as the API spells them."""

from enum import StrEnum


class TurnState(StrEnum):
    RECEIVED = "received"
    PROCESSING = "processing"
    WAITING = "waiting"
    TIMEOUT = "timeout"
    RESPONDED = "responded"
    SILENT = "silent"
    CANCELLED = "cancelled"
    ERROR = "error"
    UNDELIVERED = "undelivered"


WORKING = frozenset({TurnState.RECEIVED, TurnState.PROCESSING, TurnState.WAITING})
OPEN = WORKING | {TurnState.TIMEOUT}
TROUBLED = frozenset({TurnState.TIMEOUT, TurnState.ERROR, TurnState.UNDELIVERED})


class Reason(StrEnum):
    """Why a turn is in its state."""

    NONE = ""
    # processing
    DELIVERING = "delivering"
    FINISHING = "finishing"
    # waiting
    APPROVAL = "approval"
    RETRY = "retry"
    QUEUE = "queue"
    COMPACTION = "compaction"
    # timeout
    STALLED = "stalled"
    OVERDUE = "overdue"
    LOOPING = "looping"
    SOURCE_DOWN = "source_down"
    # silent
    UNREPORTED = "unreported"
    INCOMPLETE = "incomplete"
    # error
    INTERRUPTED = "interrupted"
    ABANDONED = "abandoned"
    # error or undelivered
    FAILED = "failed"
    UNKNOWN = "unknown"
    # silent
    OFFLINE = "offline"
    PAIRING = "pairing"
    # undelivered
    WITHHELD = "withheld"
    PARTIAL = "partial"


class ChatFinding(StrEnum):
    """What a turn's chat showed when we were about to call the turn unanswered."""

    PENDING = "pending"
    NOTHING = "nothing"
    MESSAGE = "message"  # one from the bot that we have no record of
    UNREADABLE = "unreadable"


class DeliveryState(StrEnum):
    PENDING = "pending"
    DELIVERED = "delivered"
    PARTIAL = "partial"
    WITHHELD = "withheld"
    FAILED = "failed"
    UNKNOWN = "unknown"


class DeliveryKind(StrEnum):
    FINAL = "final"
    TOOL = "tool"
    ERROR = "error"
    NOTICE = "notice"
    ACTIVITY = "activity"


# The other kinds are our own words, which the agent has no memory of.
SPOKEN_BY_AGENT = (DeliveryKind.FINAL, DeliveryKind.TOOL, DeliveryKind.ERROR)


class SubAgentState(StrEnum):
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"


class ToolCallState(StrEnum):
    RUNNING = "running"
    OK = "ok"
    FAILED = "failed"
    DENIED = "denied"
    ABANDONED = "abandoned"  # its agent stopped before it reported the call's end


class JobState(StrEnum):
    OK = "ok"
    RUNNING = "running"
    FAILED = "failed"
    MISSED = "missed"
    SKIPPED = "skipped"


class ActivityKind(StrEnum):
    TURN_STARTED = "turn.started"
    TURN_RESPONDED = "turn.responded"
    TURN_ERROR = "turn.error"
    TURN_TIMEOUT = "turn.timeout"
    TURN_UNDELIVERED = "turn.undelivered"
    TURN_RECOVERED = "turn.recovered"
    SUBAGENT_SPAWNED = "subagent.spawned"
    SUBAGENT_COMPLETED = "subagent.completed"
    SUBAGENT_FAILED = "subagent.failed"
    SUBAGENT_STALLED = "subagent.stalled"
    JOB_STARTED = "job.started"
    JOB_FINISHED = "job.finished"
    JOB_FAILED = "job.failed"
    JOB_MISSED = "job.missed"
    SOURCE_DOWN = "source.down"
    SOURCE_UP = "source.up"
    DELIVERY_FAILED = "delivery.failed"
    DELIVERY_DELAYED = "delivery.delayed"
    TURN_APPROVAL = "turn.approval"
    BOT_REFUSED = "bot.refused"
    NARRATION_FAILING = "narration.failing"
    SPEND_HIGH = "spend.high"
    SERVICE_BACK = "service.back"


WARNINGS = frozenset(
    {
        ActivityKind.TURN_ERROR,
        ActivityKind.TURN_TIMEOUT,
        ActivityKind.TURN_UNDELIVERED,
        ActivityKind.SUBAGENT_FAILED,
        ActivityKind.SUBAGENT_STALLED,
        ActivityKind.JOB_FAILED,
        ActivityKind.JOB_MISSED,
        ActivityKind.SOURCE_DOWN,
        ActivityKind.DELIVERY_FAILED,
        ActivityKind.DELIVERY_DELAYED,
        ActivityKind.TURN_APPROVAL,
        ActivityKind.BOT_REFUSED,
        ActivityKind.NARRATION_FAILING,
        ActivityKind.SPEND_HIGH,
    }
)


class IncidentKind(StrEnum):
    """In the order of their urgency."""

    SOURCE_DOWN = "source.down"
    BOT_REFUSED = "bot.refused"
    TURN_APPROVAL = "turn.approval"
    TURN_UNDELIVERED = "turn.undelivered"
    DELIVERY_FAILED = "delivery.failed"
    DELIVERY_DELAYED = "delivery.delayed"
    TURN_TIMEOUT = "turn.timeout"
    TURN_ERROR = "turn.error"
    JOB_FAILED = "job.failed"
    JOB_MISSED = "job.missed"
    SUBAGENT_STALLED = "subagent.stalled"
    SPEND_HIGH = "spend.high"
    NARRATION_FAILING = "narration.failing"


# The incident that each troubled state of a turn opens.
TURN_FAULTS: dict[str, IncidentKind] = {
    TurnState.TIMEOUT: IncidentKind.TURN_TIMEOUT,
    TurnState.ERROR: IncidentKind.TURN_ERROR,
    TurnState.UNDELIVERED: IncidentKind.TURN_UNDELIVERED,
}


class IncidentState(StrEnum):
    OPEN = "open"
    ACKNOWLEDGED = "acknowledged"
    RESOLVED = "resolved"


class Resolution(StrEnum):
    """How an incident ended."""

    RECOVERED = "recovered"
    HANDLED = "handled"  # by a person
    SUPERSEDED = "superseded"  # it turned into other trouble
