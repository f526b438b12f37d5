"""A request and everything that followed from it. `lifecycle.core.facts` explains the two clocks."""

from functools import cached_property

from django.db import models
from pydantic import TypeAdapter

from lifecycle.core import wording
from lifecycle.core.facts import TurnRecord
from lifecycle.core.states import OPEN, SubAgentState, ToolCallState, TurnState
from lifecycle.models.common import InChat, Leased, UsageTotals, choices, where_set
from lifecycle.models.setup import Source

_RECORD = TypeAdapter(TurnRecord)


class Turn(InChat, UsageTotals):
    """`record` holds what is known. The state, the counts and the times are read off it, for lists and filters."""

    source = models.ForeignKey(Source, models.PROTECT, db_index=False)
    key = models.CharField(max_length=255)
    agent = models.CharField(max_length=255, null=True)  # noqa: DJ001  # null until we know
    conversation = models.CharField(max_length=255, blank=True)
    request = models.TextField(blank=True)  # the start of the first message; `messages` has them whole
    sender = models.CharField(max_length=255, blank=True)  # of the first message
    sender_name = models.CharField(max_length=255, blank=True)
    record_json = models.TextField()
    state = models.CharField(max_length=12, choices=choices(TurnState), default=TurnState.RECEIVED.value)
    reason = models.CharField(max_length=20, blank=True)
    thoughts = models.PositiveIntegerField(default=0)
    tool_calls = models.PositiveIntegerField(default=0)
    opened_at = models.DateTimeField(db_index=True)
    answered_at = models.DateTimeField(null=True, blank=True)  # when its answer arrived, on `opened_at`'s clock
    closed_at = models.DateTimeField(null=True, blank=True)
    due_at = models.DateTimeField(null=True, blank=True)  # when time alone could next change its state
    needs_reconcile = models.BooleanField(default=False)  # changed since the chat was last compared with it

    class Meta:
        constraints = (models.UniqueConstraint(fields=["source", "key"], name="one_turn_per_key"),)
        indexes = (
            # Rows are wide. These four hold what decides who may see one, so that a filter or a count reads none.
            models.Index(fields=["state", "id", "agent", "platform", "channel"], name="turns_by_state"),
            models.Index(fields=["channel", "id", "platform", "agent", "opened_at"], name="turns_by_channel"),
            models.Index(fields=["agent", "id", "platform", "channel", "opened_at"], name="turns_by_agent"),
            models.Index(
                fields=["state", "opened_at", "answered_at", "agent", "platform", "channel", "id"],
                name="turns_over_time",
            ),
            models.Index(fields=["id"], condition=models.Q(needs_reconcile=True), name="turns_to_reconcile"),
            where_set("due_at", "turns_due"),
        )

    def __str__(self) -> str:
        return f"Turn {self.pk}"

    @cached_property
    def record(self) -> TurnRecord:
        return _RECORD.validate_json(self.record_json)

    @property
    def is_open(self) -> bool:
        return self.state in OPEN

    @property
    def is_asked(self) -> bool:
        """Whether its request has come. Until then, we do not know its chat."""
        return self.record.asked_at is not None

    @property
    def explanation(self) -> str:
        return wording.explain(self.state, self.reason)

    def store_record(self) -> None:
        self.record_json = _RECORD.dump_json(self.record, exclude_defaults=True).decode()
        self.thoughts, self.tool_calls = self.record.thoughts, self.record.tool_calls


class Message(models.Model):
    """Something that a person wrote to the agent."""

    turn = models.ForeignKey(Turn, models.CASCADE, related_name="messages")
    key = models.CharField(max_length=255, blank=True, db_index=True)  # the platform's id
    sender = models.CharField(max_length=255, blank=True)
    sender_name = models.CharField(max_length=255, blank=True)
    text = models.TextField()
    heard_at = models.DateTimeField()

    class Meta:
        indexes = (models.Index(fields=["sender", "turn"], name="messages_by_sender"),)

    def __str__(self) -> str:
        return f"Message {self.key or self.pk}"


class Event(models.Model):
    """An event as received, redacted. Long texts live in `Message` and `Delivery`; a tool's summary is its `line`."""

    source = models.ForeignKey(Source, models.PROTECT, db_index=False)
    key = models.CharField(max_length=255)
    turn = models.ForeignKey(Turn, models.CASCADE, null=True, related_name="events", db_index=False)
    type = models.CharField(max_length=20)
    at = models.DateTimeField()
    data = models.JSONField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=["source", "key"], name="one_event_per_key"),)
        indexes = (models.Index(fields=["turn", "at"], name="events_by_turn"),)

    def __str__(self) -> str:
        return self.type


class ToolCall(models.Model):
    """The stored form of `CallFacts`."""

    turn = models.ForeignKey(Turn, models.CASCADE, related_name="calls", db_index=False)
    key = models.CharField(max_length=255)
    state = models.CharField(max_length=10, choices=choices(ToolCallState))
    name = models.CharField(max_length=255, null=True)  # noqa: DJ001
    line = models.TextField(blank=True)
    is_shown = models.BooleanField(default=False)  # it has a line
    subagent = models.CharField(max_length=255, blank=True)
    started_at = models.DateTimeField(null=True)
    start_heard = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["turn", "key"], name="one_call_per_key"),)
        indexes = (
            models.Index(fields=["turn", "is_shown", "started_at"], name="calls_by_start"),
            models.Index(fields=["turn", "state", "subagent"], name="calls_by_state"),
            models.Index(
                fields=["ended_at", "name", "turn", "state"],  # without `state`, SQLite reads each row to check it
                condition=models.Q(state="failed"),
                name="calls_that_failed",
            ),
        )

    def __str__(self) -> str:
        return self.name or self.key


class SubAgent(models.Model):
    """The stored form of `SubAgentFacts`."""

    turn = models.ForeignKey(Turn, models.CASCADE, related_name="subagents", db_index=False)
    key = models.CharField(max_length=255)
    parent = models.CharField(max_length=255, blank=True)  # another sub-agent's key
    task = models.TextField(null=True)  # noqa: DJ001
    state = models.CharField(max_length=12, choices=choices(SubAgentState))
    quiet = models.BooleanField(default=False)
    summary = models.TextField(blank=True)
    spawned_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True, blank=True)
    given_up = models.BooleanField(default=False)
    doing = models.CharField(max_length=10, blank=True)
    heard = models.DateTimeField()
    worked_at = models.DateTimeField(null=True)
    call_ended_at = models.DateTimeField(null=True)
    waiting_on = models.CharField(max_length=10, blank=True)
    waiting_at = models.DateTimeField(null=True)
    waiting_call = models.CharField(max_length=255, blank=True)
    waiting_until = models.DateTimeField(null=True)
    waits_ended_at = models.DateTimeField(null=True)
    call_waits = models.JSONField(default=dict)
    running_calls = models.PositiveIntegerField(default=0)
    recent_calls = models.JSONField(default=list)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["turn", "key"], name="one_subagent_per_key"),)
        indexes = (
            models.Index(fields=["state", "id"], name="subagents_by_state"),
            models.Index(fields=["turn", "state", "spawned_at"], name="subagents_by_turn"),
            models.Index(fields=["turn", "doing", "heard"], name="subagents_by_silence"),
        )

    def __str__(self) -> str:
        return self.task or self.key


class ChatCheck(Leased):
    """A look in a turn's chat for an answer that we did not hear of. What it found is in the turn's record."""

    turn = models.OneToOneField(Turn, models.CASCADE, primary_key=True, related_name="+")
    since = models.DateTimeField()

    class Meta:
        indexes = (where_set("due_at", "chat_checks_due"),)

    def __str__(self) -> str:
        return f"Look in the chat of turn {self.pk}"
