"""What the translator must remember between records. Times are the gateway's, in milliseconds.

The names of these classes and their fields are storage keys.
"""

from collections.abc import Callable
from typing import Any, Literal, TypeVar

from pydantic import BaseModel

from lifecycle.core.events import Chat

# Whether we know where in the chat OpenClaw posts a run's replies. `first`: we know it only for the next reply.
Placement = Literal["known", "first", "unknown"]


class Request(BaseModel):
    """A chat message that no run has taken up yet."""

    turn: str
    at: int
    waited: int = 0  # from when it was written until the gateway took it up, at `at`
    chat: Chat | None = None
    placement: Placement = "known"
    message: str = ""
    fingerprint: str = ""
    # `own`: it has its own turn. `joined`: it was added to another's. The others have opened no turn so far.
    standing: Literal["own", "joined", "command", "private", "overheard"] = "own"
    text: str = ""
    sender: str = ""
    sender_name: str = ""


class Session(BaseModel):
    """One of OpenClaw's conversations. It runs one thing at a time."""

    since: int = 0  # its last reset
    boot: str = ""
    chat: Chat | None = None
    requests: list[Request] = []
    reassured: int = 0  # when its queued turns last got a sign of life
    queue: str = ""  # set with /queue, in place of the configured mode
    compacting: bool = False  # between two runs
    run: str = ""  # the newest that worked on a turn or a job
    killed: str = ""  # the run that a restart cut short, until it is resumed
    # For a sub-agent's session:
    owner: str = ""  # the run that spawned it
    job: str = ""  # in place of `owner`, if a job spawned it
    finished: bool = False


class Spawn(BaseModel):
    label: str = ""
    task: str = ""


class Run(BaseModel):
    session: str = ""
    turn: str = ""  # empty for a heartbeat, a job, chatter or a private command
    job: str = ""
    subagent: str = ""
    chat: Chat | None = None
    alias: str = ""  # the platform's own id for a direct chat
    placement: Placement = "known"
    command: bool = False
    chatter: bool = False
    outcome: str = ""
    yielding: bool = False
    thinking: bool = False
    spawns: dict[str, Spawn] = {}
    said: list[str] = []  # a digest of each text that it has handed over for sending
    presumed: str = ""  # the reply that is taken as withheld unless OpenClaw hands it over
    answered: bool = False
    receipted: bool = False


class Send(BaseModel):
    """A message on its way out. Its text is in the `SendText` that its `id` names."""

    id: str = ""
    key: str  # the reply's, in events
    at: int
    session: str = ""
    chat: Chat | None = None
    alias: str = ""
    digest: str = ""
    # `aside`: OpenClaw's own words. `unasked`: it came from no reply, so a tool, a job or a heartbeat sent it.
    kind: Literal["final", "error", "aside", "unasked"]
    turn: str = ""
    rescue: bool = False
    receipt: bool = False
    is_block: bool = False  # of an answer that is posted as it is written
    to: str = ""  # set once it has passed every plugin
    filtered: bool = True
    uptime: float = 0  # `Uptime.seconds` when it began
    # Version 0.1.0 stored these two in place of `id`, `digest`, `uptime` and the `SendText`.
    text: str = ""
    waited: float = 0


class SendText(BaseModel):
    """Kept apart, so that a change to the outbox does not write every text again."""

    text: str = ""


class Outbox(BaseModel):
    sends: list[Send] = []


class Uptime(BaseModel):
    """A clock that runs only while the gateway is up."""

    seconds: float = 0


class Announcement(BaseModel):
    at: int
    start: str
    message: str


class Scheduler(BaseModel):
    enabled: bool = True
    jobs: list[str] = []
    announcements: list[Announcement] = []


class Cursor(BaseModel):
    """The last record taken from one gateway process."""

    seq: int = 0
    microseconds: int = 0  # the time given to its events


class Gateway(BaseModel):
    """For `doctor`."""

    version: str = ""
    bridge: int = 1
    runs_unprompted: bool = False  # a request ran without our prompt hook being called


State = TypeVar("State", bound=BaseModel)


class Memory:
    """Typed values over a store of JSON, each fetched when first wanted and changed in place."""

    def __init__(self, fetch: Callable[[str], Any]) -> None:
        self._fetch = fetch
        self._held: dict[str, tuple[Any, Any]] = {}

    def get(self, kind: type[State], name: str = "") -> State:
        key = f"{kind.__name__.lower()} {name}".strip()
        if key not in self._held:
            stored = self._fetch(key) or {}
            self._held[key] = kind.model_validate(stored), stored
        value: State = self._held[key][0]
        return value

    def changes(self) -> dict[str, Any]:
        dumped = {key: value.model_dump(mode="json", exclude_defaults=True) for key, (value, _) in self._held.items()}
        return {key: value for key, value in dumped.items() if value != self._held[key][1]}
