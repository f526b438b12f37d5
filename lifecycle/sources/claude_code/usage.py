"""Turns Claude Code's OpenTelemetry log into usage events. No hook says what the model calls used."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from lifecycle.core.events import Usage
from lifecycle.sources.claude_code.translation import Id, Session


class _Attribute(BaseModel):
    key: str
    value: dict[str, Any] = {}  # one entry, named after its type


class _Record(BaseModel):
    attributes: list[_Attribute] = []


class _ScopeLogs(BaseModel):
    records: list[_Record] = Field([], alias="logRecords")


class _ResourceLogs(BaseModel):
    scopes: list[_ScopeLogs] = Field([], alias="scopeLogs")


class ApiRequest(BaseModel):
    """The attributes that we read of an `api_request` record."""

    session: Id = Field(alias="session.id")
    prompt: Id = Field("", alias="prompt.id")
    at: datetime = Field(alias="event.timestamp")
    sequence: int = Field(0, alias="event.sequence")
    agent_id: Id = ""
    model: str
    input_tokens: int = 0  # without the cached ones
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_creation_tokens: int = 0
    cost_usd: float = 0


class ClaudeCodeLog(BaseModel):
    """OTLP's JSON encoding of log records."""

    resources: list[_ResourceLogs] = Field([], alias="resourceLogs")

    def api_requests(self) -> Iterator[ApiRequest]:
        for record in (record for resource in self.resources for scope in resource.scopes for record in scope.records):
            attributes = {each.key: next(iter(each.value.values()), None) for each in record.attributes}
            if attributes.get("event.name") == "api_request":
                yield ApiRequest.model_validate(attributes)


def translate(request: ApiRequest, session: Session) -> Usage | None:
    """None for a call that belongs to no turn that we know."""
    child = session.children.get(request.agent_id)
    turn = child.turn if child else dict(session.turns).get(request.prompt)
    if not turn:
        return None
    return Usage(
        id=f"{request.session} {request.at.timestamp()} {request.sequence}",
        type="usage",
        at=request.at,
        turn=turn,
        subagent=request.agent_id if child else "",
        model=request.model,
        input_tokens=request.input_tokens + request.cache_read_tokens + request.cache_creation_tokens,
        output_tokens=request.output_tokens,
        cache_read_tokens=request.cache_read_tokens,
        cache_write_tokens=request.cache_creation_tokens,
        cost=request.cost_usd or None,
    )
