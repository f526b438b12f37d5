"""Reads an OpenTelemetry span in the `gen_ai` and OpenInference vocabularies. Prompts and output are left behind."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

Attribute = Callable[[str], object]  # gives the value for a name, or None

# The span processor sets this attribute, so that the service skips a span that is exported to it as well.
REPORTED = "openclaw_web.reported"
LONGEST_NAME = 255
LONGEST_ERROR = 5000
MOST_TOKENS = 10**11
MOST_DOLLARS = 10**9


class Kind(StrEnum):
    AGENT = "agent"
    TOOL = "tool"
    MODEL = "model"
    STEP = "step"  # a workflow, a chain or a node of a graph
    OTHER = ""


_KINDS = {
    "invoke_agent": Kind.AGENT,
    "invoke_workflow": Kind.STEP,
    "execute_tool": Kind.TOOL,
    "chat": Kind.MODEL,
    "text_completion": Kind.MODEL,
    "generate_content": Kind.MODEL,
    "AGENT": Kind.AGENT,
    "CHAIN": Kind.STEP,
    "TOOL": Kind.TOOL,
    "LLM": Kind.MODEL,
}
# For each field of a `usage` event, the attributes that can hold it.
_TOKENS = {
    "input_tokens": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    "output_tokens": ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
    "cache_read_tokens": ("gen_ai.usage.cache_read.input_tokens", "llm.token_count.prompt_details.cache_read"),
    "cache_write_tokens": (
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation.input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
}


@dataclass(slots=True, kw_only=True)
class Span:
    """Times are nanoseconds since 1970."""

    id: str
    parent: str = ""
    has_remote_parent: bool = False  # which may never be reported to us
    start: int
    end: int | None = None
    kind: Kind = Kind.OTHER
    name: str = ""  # of the tool or the agent that it is
    agent: str = ""  # the agent that it names, if any
    conversation: str = ""
    error: str = ""


@dataclass(slots=True)
class Reading:
    """A span, with the details that are passed on at once and never kept."""

    span: Span
    args: object = None
    usage: dict[str, object] = field(default_factory=dict)


def read(span: Span, name: str, attribute: Attribute) -> Reading:
    """Fill in what the span's name and attributes say about it."""
    span.kind = _kind(name, attribute)
    if span.kind == Kind.OTHER:
        return Reading(span)
    span.agent = _text(attribute, "gen_ai.agent.name", "agent.name")
    if span.kind == Kind.STEP and span.agent == _text(attribute, "gen_ai.workflow.name"):
        span.agent = ""  # some libraries repeat the workflow's name there
    span.conversation = _text(attribute, "gen_ai.conversation.id", "session.id")
    if span.kind == Kind.MODEL:
        return Reading(span, usage=_usage(attribute))
    if span.kind == Kind.TOOL:
        span.name = _text(attribute, "gen_ai.tool.name", "tool.name") or _subject(name) or "tool"
        if not span.error and _is_handled_failure(attribute("output.value")):
            span.error = "The tool reported an error."
        return Reading(span, args=attribute("gen_ai.tool.call.arguments") or attribute("input.value"))
    # OpenInference calls a LangChain agent a chain. Its steps name it too, but have names of their own.
    if name and _json_object(attribute("metadata")).get("lc_agent_name") == name:
        span.kind, span.agent = Kind.AGENT, name[:LONGEST_NAME]
    if span.kind == Kind.AGENT:
        span.name = span.agent or _subject(name)
    return Reading(span)


def describe_error(description: str, exception: Attribute) -> str:
    """Words for a span whose status is an error, given the attributes of its last `exception` event."""
    kind, message = _text(exception, "exception.type").rpartition(".")[2], exception("exception.message")
    raised = ": ".join(part for part in (kind, message) if part and isinstance(part, str))
    message = (description or raised).partition("Traceback (most recent call last)")[0]
    return message.strip()[:LONGEST_ERROR] or "It failed."


def _kind(name: str, attribute: Attribute) -> Kind:
    if attribute("logfire.span_type") == "pending_span":  # a copy that marks the start of the real span
        return Kind.OTHER
    if stated := _text(attribute, "gen_ai.operation.name", "openinference.span.kind"):
        return _KINDS.get(stated, Kind.OTHER)
    # The convention names a span after its operation, and some libraries set the attribute only after its start.
    operation = name.partition(" ")[0]
    if operation in ("execute_tool", "invoke_agent"):
        return _KINDS[operation]
    return Kind.MODEL if attribute("gen_ai.request.model") else Kind.OTHER


def _subject(name: str) -> str:
    return name.removeprefix("execute_tool ").removeprefix("invoke_agent ")[:LONGEST_NAME]


def _usage(attribute: Attribute) -> dict[str, object]:
    """Empty if the span counts no tokens."""
    found = {name: _number(attribute, names, MOST_TOKENS) for name, names in _TOKENS.items()}
    if found["input_tokens"] is None and found["output_tokens"] is None:
        return {}
    tokens = {name: int(count or 0) for name, count in found.items()}
    cached = tokens["cache_read_tokens"] + tokens["cache_write_tokens"]
    if cached > tokens["input_tokens"]:  # this library leaves the cached tokens out of the input
        tokens["input_tokens"] += cached
    return {
        **tokens,
        "model": _text(attribute, "gen_ai.response.model", "gen_ai.request.model", "llm.model_name") or "unknown",
        "provider": _text(attribute, "gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system"),
        "cost": _number(attribute, ("llm.cost.total",), MOST_DOLLARS),
    }


def _is_handled_failure(output: object) -> bool:
    """LangChain gives a tool's handled exception the status OK. Only the message that it returns says otherwise."""
    if not (isinstance(output, str) and output.startswith('{"type": "tool"')):
        return False
    message = _json_object(output).get("data")
    return isinstance(message, dict) and message.get("status") == "error"


def _text(attribute: Attribute, *names: str) -> str:
    for name in names:
        if (value := attribute(name)) and isinstance(value, str | int):
            return str(value)[:LONGEST_NAME]
    return ""


def _number(attribute: Attribute, names: tuple[str, ...], most: int) -> float | None:
    for name in names:
        if isinstance(value := attribute(name), int | float) and 0 <= value <= most:
            return value
    return None


def _json_object(text: object) -> dict[str, Any]:
    try:
        value = json.loads(text) if isinstance(text, str) else None
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
