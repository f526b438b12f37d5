"""What the plugin sends. `plugin/records.js` is the other half of each model."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

Milliseconds = Annotated[int, Field(ge=0, lt=32_000_000_000_000)]
Name = Annotated[str, Field(max_length=500)]


class Loose(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class Base(Loose):
    seq: int
    at: Milliseconds


class InChat(Base):
    session: Name = ""
    platform: str
    account: str = ""
    to: Name = ""
    thread: str = ""
    text: str = ""


class Received(InChat):
    hook: Literal["received"]
    via: str = ""
    reply_to: str = ""
    reply_mode: str = ""  # Slack's `replyToMode` for this chat
    age_ms: int = 0  # since the platform's own time for the message
    chat_name: str = ""
    message: str = ""
    sender: str = ""
    sender_name: str = ""
    fingerprint: str = ""
    command: bool = False
    unmentioned: str = ""
    queue: str = "steer"


class Pairing(Base):
    hook: Literal["pairing"]
    platform: str
    account: str = ""
    sender: Name
    sender_name: str = ""


class OfRun(Base):
    run: Name


class Prompt(OfRun):
    hook: Literal["prompt"]
    session: Name
    trigger: str = "user"
    native_chat: str = ""
    origin: str = "external_user"
    origin_tool: str = ""
    origin_session: Name = ""
    marker: str = ""
    fingerprint: str = ""


class Lifecycle(OfRun):
    hook: Literal["lifecycle"]
    session: Name
    phase: str
    call: str = ""  # the one that needs approval
    expires_ms: Annotated[int, Field(ge=0, le=10**10)] = 0
    aborted: bool = False
    yielded: bool = False
    stop_reason: str = ""
    error: str = ""
    disposition: str = ""
    code: str = ""
    text: str = ""


class Tool(OfRun):
    hook: Literal["tool"]
    phase: Literal["start", "result"]
    call: str
    name: str
    args: dict[str, str] = {}  # only those that a summary needs
    fingerprint: str = ""  # of all the arguments
    failed: bool = False
    denied: bool = False
    exit_code: int = 0


class Usage(OfRun):
    hook: Literal["usage"]
    provider: str = ""
    model: str
    calls: int = 1
    input: int = 0  # without the cached tokens
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost: float = 0  # also 0 for a model that OpenClaw has no price for


class ProgressCommand(InChat):
    hook: Literal["progress_command"]
    origin: Name = ""


class ProgressTool(Base):
    hook: Literal["progress_tool"]
    session: Name = ""


class Pulse(OfRun):
    hook: Literal["pulse"]
    stream: str


class Retrying(OfRun):
    hook: Literal["retrying"]


class Compaction(Base):
    """The agent is summarising its conversation, which is silent work. One before a run has no `run`."""

    hook: Literal["compaction"]
    run: Name = ""
    session: Name = ""
    phase: str


class Payload(InChat):
    hook: Literal["payload"]
    run: Name = ""
    answering: str = ""
    kind: str = "final"
    media: bool = False
    is_error: bool = False
    is_notice: bool = False


class Sending(InChat):
    hook: Literal["sending"]
    filtered: bool = True


class Sent(InChat):
    hook: Literal["sent"]
    run: Name = ""
    success: bool
    message: str = ""
    error: str = ""


class Spawned(Base):
    hook: Literal["spawned"]
    session: Name
    child: Name
    label: str = ""


class ChildEnded(Base):
    hook: Literal["child_ended"]
    session: Name
    outcome: str = "ok"
    error: str = ""


class SessionEnded(Base):
    hook: Literal["session_ended"]
    session: Name
    reason: str = ""


class Job(Loose):
    id: str
    name: str = ""
    enabled: bool = True
    does: str = ""
    cron: str = ""
    tz: str = ""
    every_ms: float = 0
    stagger_ms: float = 0
    next_run: Milliseconds = 0


class Jobs(Base):
    hook: Literal["jobs"]
    jobs: list[dict[str, Any]]  # each is read as a `Job` by itself, so that an odd one costs no other
    enabled: bool = True


class JobChanged(Base):
    hook: Literal["job"]
    action: str
    job: Job
    started: Milliseconds = 0
    status: str = ""
    error: str = ""
    summary: str = ""
    delivery: str = ""
    delivery_error: str = ""
    suppressed: bool = False


class Heartbeat(Base):
    hook: Literal["heartbeat"]
    every: Annotated[float, Field(gt=0, le=86400)]
    version: str = ""  # of OpenClaw
    bridge: int = 1  # the first version of the plugin did not say


class Stopping(Base):
    """Becomes no event. A stopping gateway waits for its answer, to know that all earlier records were taken."""

    hook: Literal["stopping"]


Record = (
    Received | Prompt | Lifecycle | Tool | Pulse | Retrying | Compaction | Payload | Sending | Sent | Spawned
    | ChildEnded | SessionEnded | Jobs | JobChanged | Heartbeat | Stopping | Pairing
    | Usage | ProgressCommand | ProgressTool
)  # fmt: skip
RECORD: TypeAdapter[Record] = TypeAdapter(Annotated[Record, Field(discriminator="hook")])
