"""Builds spans, and posts them as an exporter does."""

import time
import uuid

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

URL = "http://127.0.0.1/v1/traces"
PROTOBUF = {"Content-Type": "application/x-protobuf"}
_VALUES = {str: "string_value", int: "int_value", float: "double_value"}


def span(operation, parent=None, error=None, attributes=()):
    """It lasts a second. A child starts a millisecond after its parent, and ends as long before."""
    start = parent.start_time_unix_nano + 10**6 if parent else time.time_ns() - 10**10
    attributes = {"gen_ai.operation.name": operation, **dict(attributes)}
    return Span(
        trace_id=parent.trace_id if parent else uuid.uuid4().bytes,
        span_id=uuid.uuid4().bytes[:8],
        parent_span_id=parent.span_id if parent else b"",
        name=operation or "GET /",
        start_time_unix_nano=start,
        end_time_unix_nano=parent.end_time_unix_nano - 10**6 if parent else start + 10**9,
        status=None if error is None else Status(code=Status.STATUS_CODE_ERROR, message=error),
        attributes=[
            {"key": key, "value": {_VALUES[type(value)]: value}} for key, value in attributes.items() if value != ""
        ],
    )


def agent(name, parent=None, error=None):
    return span("invoke_agent", parent, error, {"gen_ai.agent.name": name})


def tool(name, parent, error=None, attributes=()):
    return span("execute_tool", parent, error, {"gen_ai.tool.name": name, **dict(attributes)})


def chat(parent, attributes=()):
    used = {"gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 20}
    return span("chat", parent, None, {**used, **dict(attributes)})


def encode(spans):
    return ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": spans}]}]).SerializeToString()


def export(world, *spans):
    response = world.ingest.post(URL, content=encode(spans), headers=PROTOBUF)
    assert response.status_code == 200, response.content
    world.settle()
    return response
