"""Rows as the API, the socket and webhooks show them."""

from datetime import datetime
from typing import Any, Literal, Self

from django.db.models import QuerySet
from pydantic import BaseModel, ConfigDict, Field

from feed.access import Viewer
from lifecycle import models
from lifecycle.core import wording
from lifecycle.core.facts import UNANNOUNCED
from lifecycle.core.states import ActivityKind, DeliveryKind, DeliveryState, JobState, SubAgentState, TurnState
from lifecycle.facts_store import facts_of
from lifecycle.models.common import InChat
from lifecycle.models.deliveries import load_details

# Of each, a turn's status shows the latest.
MOST_LISTED = 200


class Shape(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    @classmethod
    def read(cls, row: object, **others: Any) -> Self:
        """Each field is the row's attribute of that name, unless it is among `others`."""
        return cls(**{name: getattr(row, name) for name in cls.model_fields if name not in others}, **others)


class Place(Shape):
    platform: str
    channel: str
    thread: str
    account: str
    direct: bool

    @classmethod
    def of(cls, row: InChat) -> Self | None:
        return cls.read(row) if row.platform else None


class Item(Shape):
    """One thing that happened."""

    id: int
    kind: ActivityKind
    at: datetime
    text: str
    warning: bool
    turn: int | None
    job: int | None

    @classmethod
    def of(cls, row: models.Activity) -> Self:
        return cls.read(row, warning=row.is_warning, turn=row.turn_id, job=row.job_id)


class SubAgent(Shape):
    id: int
    turn: int
    key: str = Field(description="The source's own name for it.")
    parent: str | None = Field(description="The `key` of the sub-agent that spawned it, in the same turn.")
    task: str
    state: SubAgentState
    quiet: bool = Field(description="It is running, but has been silent for too long.")
    summary: str
    spawned_at: datetime
    ended_at: datetime | None

    @classmethod
    def of(cls, row: models.SubAgent) -> Self:
        return cls.read(row, turn=row.turn_id, parent=row.parent or None, task=row.task or "")


class Attempt(Shape):
    at: datetime
    outcome: str
    detail: str


class Delivery(Shape):
    id: int
    kind: DeliveryKind
    state: DeliveryState
    reason: str = Field(description="Why it has not arrived.")
    text: str
    chat: Place | None
    proactive: bool
    message_ids: list[str] = Field(description="The platform's ids, one for each part that arrived.")
    attempts: list[Attempt]
    created_at: datetime
    settled_at: datetime | None

    @classmethod
    def of(cls, row: models.Delivery) -> Self:
        return cls.read(
            row, chat=Place.of(row), attempts=[attempt for attempt in row.attempts.all() if attempt.outcome]
        )


class UsageTotals(Shape):
    """What the agent's model calls used, with those of its sub-agents."""

    input_tokens: int = Field(description="With the cached ones.")
    output_tokens: int
    cost: float | None = Field(description="In dollars, for the calls that have a price. Null if none has.")
    unpriced_calls: int


class Turn(Shape):
    id: int
    key: str = Field(description="The source's own name for it.")
    source: str
    agent: str | None = Field(description="Null until an event has named it, or its request has come.")
    conversation: str
    chat: Place | None
    state: TurnState
    reason: str | None
    explanation: str = Field(description="The reason, as a sentence.")
    request: str = Field(description="The start of the first message.")
    sender: str = Field(description="The platform's id for whoever wrote that message.")
    sender_name: str
    narration: str
    thoughts: int
    tool_calls: int
    usage: UsageTotals
    opened_at: datetime
    answered_at: datetime | None = Field(description="When its answer first arrived.")
    closed_at: datetime | None

    @staticmethod
    def rows(viewer: Viewer) -> QuerySet[models.Turn]:
        return viewer.turns().select_related("source", "narration")

    @classmethod
    def of(cls, row: models.Turn, **more: Any) -> Self:
        narration = row.narration.current_text if hasattr(row, "narration") else ""
        names = {"source": row.source.name, "chat": Place.of(row), "reason": row.reason or None}
        return cls.read(row, narration=narration, usage=UsageTotals.read(row), **names, **more)


class TurnStatus(Turn):
    """`state` is how the turn stands. Each delivery says separately what became of one message."""

    cause: str = Field(description="The agent's error, the platform's refusal or the sub-agents being waited for.")
    subagents: list[SubAgent]
    deliveries: list[Delivery]

    @classmethod
    def seen_by(cls, viewer: Viewer, row: models.Turn) -> Self:
        subagents = list(row.subagents.exclude(state=UNANNOUNCED).order_by("-pk")[:MOST_LISTED])
        deliveries = list(viewer.deliveries().filter(turn=row).order_by("-pk")[:MOST_LISTED])
        load_details(deliveries)
        return cls.of(
            row,
            cause=wording.cause(facts_of([row])[row.pk], row.state, row.reason),
            subagents=[SubAgent.of(child) for child in reversed(subagents)],
            deliveries=[Delivery.of(delivery) for delivery in reversed(deliveries)],
        )


class Run(Shape):
    id: int
    state: JobState = Field(description="How the work went.")
    delivery: Literal["delivered", "failed", "unknown"] | None = Field(description="What became of its message.")
    delivery_error: str
    summary: str
    tool_calls: int
    failed_tool_calls: int
    usage: UsageTotals
    at: datetime = Field(description="Its start; failing that, its end or the time it was due.")
    started_at: datetime | None
    finished_at: datetime | None

    @classmethod
    def of(cls, row: models.JobRun) -> Self:
        return cls.read(row, delivery=row.delivery or None, usage=UsageTotals.read(row))


class Job(Shape):
    id: int
    key: str
    source: str
    name: str
    state: JobState
    enabled: bool
    cron: str | None
    tz: str
    every: float | None
    grace: float
    alert_after: int = Field(description="The runs in a row that must fail or be missed before an alert.")
    next_due: datetime | None
    runs: list[Run] = Field(description="The latest few, newest first.")

    @classmethod
    def of(cls, row: models.Job, runs: list[models.JobRun]) -> Self:
        return cls.read(row, source=row.source.name, cron=row.cron or None, runs=[Run.of(run) for run in runs])


class Source(Shape):
    name: str
    health: Literal["up", "down", "unknown"] = Field(description="`unknown` if it sends no heartbeats.")
    heard_at: datetime | None
    down_since: datetime | None


class Status(Shape):
    """Counts by state, of all that is kept."""

    turns: dict[TurnState, int]
    subagents: dict[SubAgentState, int]
    deliveries: dict[DeliveryState, int]
    jobs: dict[JobState, int]
    sources: list[Source]
