"""The one vocabulary that every source is translated into. Validating an event also redacts it."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    model_validator,
)

from lifecycle.core.redaction import redact, redacted_excerpt
from lifecycle.core.schedules import LONGEST_PERIOD, SHORTEST_PERIOD, Schedule

MAX_EVENTS = 1000
MAX_TEXT = 500_000
YEAR = 366 * 86400
DEFAULT_AGENT = "main"
DIRECT = "user:"  # begins the channel id of a direct chat that is named by its user


def _in_utc(moment: datetime) -> datetime:
    if not 2000 <= moment.year < 3000:
        raise ValueError("must be between the years 2000 and 2999")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


_null_as_empty = BeforeValidator(lambda value: "" if value is None else value)

Key = Annotated[str, StringConstraints(min_length=1, max_length=255)]
OptionalKey = Annotated[str, StringConstraints(max_length=255), _null_as_empty]
Moment = Annotated[datetime, AfterValidator(_in_utc)]
Seconds = Annotated[float, Field(gt=0, le=YEAR)]
Tokens = Annotated[int, Field(ge=0, le=10**12)]
Dollars = Annotated[float, Field(ge=0, le=10**9)]
Text = Annotated[str, StringConstraints(max_length=MAX_TEXT)]
Line = Annotated[str, AfterValidator(lambda text: redacted_excerpt(text, 200)), _null_as_empty]
Paragraph = Annotated[str, AfterValidator(lambda text: redacted_excerpt(text, 2000)), _null_as_empty]


class Schema(BaseModel):
    # Telegram's ids are numbers, and senders pass them on as they are.
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)


class Chat(Schema):
    """A place where people talk to an agent."""

    platform: Annotated[str, StringConstraints(min_length=1, max_length=40, to_lower=True, pattern="^[ -~]+$")]
    channel: Key
    thread: OptionalKey = ""
    account: Annotated[OptionalKey, AfterValidator(lambda name: "" if name == "default" else name)] = ""
    direct: Annotated[bool, BeforeValidator(lambda value: value or False)] = False
    name: Line = Field("", description="What people call the channel.")

    @property
    def place(self) -> tuple[str, str, str]:
        return self.platform, self.channel, self.thread


def may_be_thread(platform: str, channel: str) -> bool:
    """Whether this id could be a thread's. On Discord a thread is a channel, and only Discord can name its parent."""
    return platform == "discord" and bool(channel) and not channel.startswith(DIRECT)


class BaseEvent(Schema):
    id: Key
    at: Moment | None = None
    conversation: OptionalKey = ""

    def key_of(self, field: str) -> str:
        """The turn, call or sub-agent that it names, or nothing. `getattr` is slow for a field that a model lacks."""
        key: str = self.__dict__.get(field, "")
        return key


class TurnEvent(BaseEvent):
    turn: Key


class MessageReceived(TurnEvent):
    type: Literal["message.received"]
    text: Annotated[str, AfterValidator(lambda text: redacted_excerpt(text, MAX_TEXT))]
    chat: Chat | None = None
    message: OptionalKey = ""
    sender: OptionalKey = Field("", description="The platform's id for the asker.")
    sender_name: Line = ""
    agent: OptionalKey = ""
    held: Literal["", "offline", "pairing"] = Field("", description="Why the agent was not given this message.")

    @model_validator(mode="before")
    @classmethod
    def _unpack_sender(cls, fields: Any) -> Any:
        """Chat libraries hand over an author as an object with an id and a name."""
        if isinstance(fields, dict) and isinstance(sender := fields.get("sender"), dict):
            return {"sender_name": sender.get("name"), **fields, "sender": sender.get("id")}
        return fields


class TurnStarted(TurnEvent):
    type: Literal["turn.started"]
    reports_thinking: bool = Field(
        True, description="False if the source says nothing while the model thinks, so that silence means less."
    )
    reports_starts: bool = Field(
        True, description="False if the source reports work only once it has ended, so that silence means nothing."
    )
    reports_replies: bool = Field(True, description="False if the source cannot say whether the agent replied.")
    agent: OptionalKey = Field("", description="Corrects the agent of a turn that has no chat and no replies.")


class TurnAlive(TurnEvent):
    """A sign of life that is not work, such as a model still streaming."""

    type: Literal["turn.alive"]
    subagent: OptionalKey = ""


class Thought(TurnEvent):
    type: Literal["thought"]
    subagent: OptionalKey = ""


class ToolStarted(TurnEvent):
    type: Literal["tool.started"]
    call: Key
    name: Annotated[Key, AfterValidator(lambda name: redacted_excerpt(name, 255))]
    title: Line = ""
    args: Any = Field(None, exclude=True, repr=False, description="Summarised on arrival, never stored.")
    fingerprint: OptionalKey = Field(
        "", exclude=True, description="Equal for calls with equal arguments. Without it, one is made from `args`."
    )
    subagent: OptionalKey = ""


class ToolFinished(TurnEvent):
    type: Literal["tool.finished"]
    call: Key
    ok: bool
    error: Paragraph = ""
    denied: bool = Field(False, description="A person or a policy refused the call, so it never ran.")


class Waiting(TurnEvent):
    type: Literal["waiting"]
    on: Literal["approval", "retry", "queue", "compaction"]
    subagent: OptionalKey = Field("", description="The sub-agent that waits. By default, the main agent does.")
    call: OptionalKey = Field("", description="The call that needs approval. By default, the only one that is running.")
    expires_at: Moment | None = Field(None, description="When the request for approval lapses.")


class WaitEnded(TurnEvent):
    """Ends a wait without any work, which would end it too."""

    type: Literal["wait.ended"]
    subagent: OptionalKey = ""
    call: OptionalKey = Field("", description="The call whose approval is settled. By default, every wait ends.")


class SubAgentSpawned(TurnEvent):
    type: Literal["subagent.spawned"]
    subagent: Key
    task: Paragraph
    parent: OptionalKey = Field("", description="The sub-agent that spawned this one.")
    calls: list[Key] = Field(
        [], max_length=2000, description="Finished calls that were reported before they were known to be its own."
    )


class SubAgentFinished(TurnEvent):
    type: Literal["subagent.finished"]
    subagent: Key
    ok: bool
    summary: Paragraph = ""


class TurnFinished(TurnEvent):
    type: Literal["turn.finished"]
    outcome: Literal["ok", "error", "cancelled", "yielded"] = Field(
        description="`yielded`: the agent has paused for its sub-agents, and will start again."
    )
    error: Paragraph = ""


class Outgoing(BaseEvent):
    text: Text
    turn: OptionalKey = ""
    chat: Chat | None = None
    kind: Literal["final", "tool", "error"] = "final"
    continues: bool = Field(False, description="This is one block of an answer that the agent may still be writing.")
    agent: OptionalKey = ""

    @model_validator(mode="after")
    def _has_a_destination(self) -> Self:
        if not (self.turn or self.chat):
            raise ValueError("turn or chat is required")
        return self

    @property
    def wording(self) -> str:
        """Answers go out word for word, but an error often quotes the credential that caused it."""
        return redact(self.text) if self.kind == "error" else self.text


class Reply(Outgoing):
    type: Literal["reply"]


class ReplyReported(Outgoing):
    type: Literal["reply.reported"]
    outcome: Literal["delivered", "withheld", "failed", "unknown"]
    message: OptionalKey = ""
    rescue: bool = False
    error: Paragraph = ""
    reply: OptionalKey = Field("", description="The sender's key for this reply, so that it can report again.")
    after: Seconds | None = Field(
        None, description="Presume `outcome` only if no later report on this `reply` comes within these seconds."
    )


class JobEvent(BaseEvent):
    job: Key


class JobScheduled(JobEvent):
    type: Literal["job.scheduled"]
    name: Line
    cron: OptionalKey = ""
    tz: OptionalKey = ""
    every: Annotated[float, Field(ge=SHORTEST_PERIOD, le=LONGEST_PERIOD)] | None = None
    anchor: Moment | None = Field(None, description="With `every`, one moment at which it runs. Alone, its only run.")
    grace: Annotated[float, Field(ge=0, le=YEAR)] = 300
    enabled: bool = True

    @model_validator(mode="after")
    def _has_a_schedule(self) -> Self:
        self.schedule.check()
        return self

    @property
    def schedule(self) -> Schedule:
        return Schedule(self.cron, self.tz or "UTC", self.every, self.anchor)


class JobRemoved(JobEvent):
    type: Literal["job.removed"]


class JobStarted(JobEvent):
    type: Literal["job.started"]


class JobFinished(JobEvent):
    type: Literal["job.finished"]
    ok: bool
    skipped: bool = Field(False, description="With `ok`: the scheduler chose not to do the work this time.")
    summary: Paragraph = ""
    delivery: Literal["", "delivered", "failed", "unknown"] = Field(
        "", description="What became of the run's message, if it had one. `delivered` needs `message`."
    )
    message: OptionalKey = ""
    delivery_error: Paragraph = Field("", description="Why the run's message did not arrive.")


class JobStepStarted(JobEvent):
    """A run calls a tool or, with `task`, starts a sub-agent."""

    type: Literal["job.step.started"]
    step: Key = Field(description="Unique within the job.")
    name: Line = ""
    title: Line = ""
    args: Any = Field(None, exclude=True, repr=False, description="Summarised on arrival, never stored.")
    task: Paragraph = ""
    subagent: OptionalKey = Field("", description="The `step` of the sub-agent that takes this one.")

    @model_validator(mode="after")
    def _says_what_it_is(self) -> Self:
        if bool(self.name) == bool(self.task):
            raise ValueError("give either a tool's name or a sub-agent's task")
        return self


class JobStepFinished(JobEvent):
    type: Literal["job.step.finished"]
    step: Key
    ok: bool
    detail: Paragraph = Field("", description="A tool's error, or a sub-agent's summary.")


class TokensUsed(Schema):
    """What one call to a model used."""

    model: Annotated[Key, AfterValidator(lambda name: redacted_excerpt(name, 255))]
    provider: OptionalKey = ""
    input_tokens: Tokens = Field(description="With those read from the cache and written to it.")
    output_tokens: Tokens
    cache_read_tokens: Tokens = 0
    cache_write_tokens: Tokens = 0
    calls: int = Field(1, ge=1, le=10**6, description="How many calls these tokens are the sum of.")
    cost: Dollars | None = Field(None, description="In dollars. Without it, the model's list price is used.")

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if self.cache_read_tokens + self.cache_write_tokens > self.input_tokens:
            raise ValueError("input_tokens must include cache_read_tokens and cache_write_tokens")
        return self


class Usage(TokensUsed, BaseEvent):
    """One call to a model. It is an account of the past, and so no sign of life."""

    type: Literal["usage"]
    turn: OptionalKey = ""
    job: OptionalKey = ""
    subagent: OptionalKey = ""

    @model_validator(mode="after")
    def _has_one_owner(self) -> Self:
        if bool(self.turn) == bool(self.job):
            raise ValueError("give either turn or job")
        return self


class Heartbeat(BaseEvent):
    type: Literal["heartbeat"]
    every: Seconds
    boot: OptionalKey = Field("", description="Changes when the agent restarts, which interrupts its open turns.")


Event = Annotated[
    MessageReceived
    | TurnStarted
    | TurnAlive
    | Thought
    | ToolStarted
    | ToolFinished
    | Waiting
    | WaitEnded
    | SubAgentSpawned
    | SubAgentFinished
    | TurnFinished
    | Reply
    | ReplyReported
    | JobScheduled
    | JobRemoved
    | JobStarted
    | JobFinished
    | JobStepStarted
    | JobStepFinished
    | Usage
    | Heartbeat,
    Field(discriminator="type"),
]


def _without_nulls(fields: Any) -> Any:
    """A null is as good as a field left out."""
    if not isinstance(fields, dict):
        return fields
    return {name: value for name, value in fields.items() if value is not None}


class Batch(Schema):
    events: list[Annotated[Event, BeforeValidator(_without_nulls)]] = Field(max_length=MAX_EVENTS)
