"""What an operator can set for a channel, a platform or everything."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ConfigDict, Field, StringConstraints

from lifecycle.core.events import Chat, Dollars, Schema, Seconds
from lifecycle.core.states import ActivityKind

Short = Annotated[str, StringConstraints(max_length=100)]
ModelName = Annotated[str, StringConstraints(max_length=200, strip_whitespace=True)]
_MENTION = re.compile(
    r"<@&?\d{1,20}>|<@[UW][A-Z0-9]{2,20}>|<!subteam\^[A-Z0-9]{2,20}>|@[a-z][\w.-]{0,63}", re.ASCII | re.IGNORECASE
)


def _checked_mention(text: str) -> str:
    if text and (
        not _MENTION.fullmatch(text) or text.lower().rstrip("._-") in ("@everyone", "@here", "@channel", "@all")
    ):
        raise ValueError(
            "must be one role or user: <@&ID> or <@ID> on Discord, <!subteam^ID> or <@ID> on Slack, or @name"
        )
    return text


Mention = Annotated[str, StringConstraints(strip_whitespace=True), AfterValidator(_checked_mention)]

# An agent answers all day, and a post for each answer would bury the rest.
_POSTED_BY_DEFAULT = tuple(
    kind for kind in ActivityKind if kind not in (ActivityKind.TURN_RESPONDED, ActivityKind.JOB_STARTED)
)


class Settings(Schema):
    model_config = ConfigDict(extra="forbid")

    progress: bool = Field(True, description="Show a draft while the agent works.")
    reactions: bool = Field(True, description="React to the request with its state.")
    receipt: bool = Field(True, description="End the answer with a line of counts.")
    narration: bool = Field(True, description="Let the utility model write the draft.")
    utility_model: ModelName | None = Field(None, description="The model that narrates for agents that name none.")
    label: Short = Field("Clawing…", description="The draft's first line. Empty for none.")
    done_reaction: Short = Field("✅", description="The reaction to an answered request. Empty for none.")
    command_text: bool = Field(False, description="Keep and show the text of shell commands.")
    visible_replies: Literal["automatic", "message_tool_only"] = Field(
        "automatic", description="`message_tool_only` withholds final replies."
    )
    withheld_context: Literal["annotate", "replace"] = Field(
        "annotate", description="`replace` leaves undelivered text out of the transcript and the note."
    )
    stall_seconds: Seconds = Field(120, description="Silence before a turn is stalled.")
    tool_stall_seconds: Seconds = Field(600, description="The same, while a tool runs.")
    timeout_seconds: Seconds = Field(1800, description="Time without a reply before a turn is overdue.")
    loop_calls: int = Field(
        10, ge=2, le=1000, description="Calls in a row that repeat one call, or one short cycle, before it is a loop."
    )
    approval_seconds: Seconds = Field(300, description="A wait for approval before it becomes an incident.")
    notify_timeout: bool = Field(False, description="Also tell the asker about a timeout in a message.")
    notify_subagents: bool = Field(False, description="Post each sub-agent's result where its work began.")
    turn_budget: Dollars | None = Field(None, description="Dollars for one turn or run. More opens an incident.")
    daily_budget: Dollars | None = Field(None, description="The same for a UTC day, over all that is under this level.")
    activity_channel: Chat | None = Field(None, description="The chat that gets this channel's activity.")
    activity_kinds: tuple[ActivityKind, ...] = Field(_POSTED_BY_DEFAULT, description="What the activity channel gets.")
    activity_mention: Mention = Field("", description="The role or user whom a warning there mentions.")
    share_text: bool = Field(True, description="Quote requests, tasks and summaries in activity posts and webhooks.")


DEFAULTS = Settings()
_REVEALING = ("progress", "reactions", "narration", "command_text", "share_text")


def resolve(*levels: Mapping[str, Any]) -> Settings:
    """Lay each level's overrides over those before it."""
    merged = {name: value for level in levels for name, value in level.items()}
    return Settings.model_validate(merged) if merged else DEFAULTS


def most_private(usual: Settings, possible: Sequence[Settings]) -> Settings:
    """The `usual` settings, less whatever any of the `possible` ones would not show or share."""
    changes: dict[str, Any] = {name: all(getattr(other, name) for other in possible) for name in _REVEALING}
    if any(other.withheld_context == "replace" for other in possible):
        changes["withheld_context"] = "replace"
    return usual.model_copy(update=changes)


def patched(overrides: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """One level's overrides after `changes`, in which None means "inherit". Raises ValidationError."""
    kept = {
        name: value
        for name, value in {**overrides, **changes}.items()
        if value is not None or name not in Settings.model_fields
    }
    return Settings.model_validate(kept).model_dump(mode="json", exclude_unset=True)
