"""Takes in OTLP's messages. It is imported on first use, so that only those who send traces load protobuf."""

import re
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2
from pydantic import TypeAdapter

from lifecycle.core.events import Event
from lifecycle.core.redaction import redacted_excerpt
from lifecycle.core.text import storable
from lifecycle.ledger.entrance import States, ingest
from lifecycle.models import Token
from openclaw_web.client import spans
from openclaw_web.client.traces import Trace

SPANS_AT_ONCE = 1000  # in one transaction, so that a large request does not hold the source's lock for long
LONGEST_ERROR = 500

_EARLIEST, _LATEST = (int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) * 10**9 for year in (2000, 2500))
_TRACE_ID, _SPAN_ID = (re.compile(rf"(?!0+$)[0-9a-f]{{{length}}}") for length in (32, 16))
_EVENTS, _TRACE = TypeAdapter(list[Event]), TypeAdapter(Trace)


class UndecodableError(Exception):
    pass


class Received(NamedTuple):
    trace: str
    service: str
    reading: spans.Reading


def export(token: Token, body: bytes | dict[str, Any]) -> ExportTraceServiceResponse:
    """Commit the valid spans of a request, given as protobuf or as parsed JSON, and say how many were not valid."""
    request = _decode(body)
    id_of = bytes.hex if isinstance(body, bytes) else _id_from_json
    received, faults = [], []
    for service, span in _spans_of(request):
        ids = id_of(span.trace_id), id_of(span.span_id), id_of(span.parent_span_id)
        attribute = _attributes(span.attributes)
        if fault := _fault_of(span, *ids):
            faults.append(fault)
        elif not attribute(spans.REPORTED):
            received.append(Received(ids[0], service, _read(span, attribute, *ids[1:])))
    received.sort(key=lambda each: each.trace)
    for start in range(0, len(received), SPANS_AT_ONCE):
        ingest(token, partial(_translate, received[start : start + SPANS_AT_ONCE]))
    if not faults:
        return ExportTraceServiceResponse()
    rejected = ExportTracePartialSuccess(rejected_spans=len(faults), error_message=" ".join(dict.fromkeys(faults)))
    return ExportTraceServiceResponse(partial_success=rejected)


def failure(detail: str) -> Status:
    return Status(message=storable(detail))


def encode(message: Message, *, as_json: bool) -> bytes:
    return json_format.MessageToJson(message, indent=None).encode() if as_json else message.SerializeToString()


def _decode(body: bytes | dict[str, Any]) -> ExportTraceServiceRequest:
    try:
        if isinstance(body, bytes):
            return ExportTraceServiceRequest.FromString(body)
        return json_format.ParseDict(body, ExportTraceServiceRequest(), ignore_unknown_fields=True)
    except (DecodeError, json_format.ParseError) as error:
        raise UndecodableError(f"The body is not an ExportTraceServiceRequest: {str(error)[:400]}") from None


def _id_from_json(decoded: bytes) -> str:
    """OTLP writes ids in hex, where protobuf's JSON has base64. Encoding them again gives back the hex digits."""
    return b64encode(decoded).decode().lower()


def _spans_of(request: ExportTraceServiceRequest) -> Iterator[tuple[str, trace_pb2.Span]]:
    for group in request.resource_spans:
        name = _attributes(group.resource.attributes)("service.name")
        service = name[: spans.LONGEST_NAME] if isinstance(name, str) and not name.startswith("unknown_service") else ""
        for scope in group.scope_spans:
            for span in scope.spans:
                yield service, span


def _fault_of(span: trace_pb2.Span, trace_id: str, span_id: str, parent_id: str) -> str:
    if not _TRACE_ID.fullmatch(trace_id):
        return "A trace id must be 16 bytes, not all zero."
    if not _SPAN_ID.fullmatch(span_id) or (parent_id.strip("0") and not _SPAN_ID.fullmatch(parent_id)):
        return "A span id must be 8 bytes, not all zero."
    if not all(_EARLIEST <= time < _LATEST for time in (span.start_time_unix_nano, span.end_time_unix_nano)):
        return "A span needs a start and an end, in nanoseconds since 1970."
    return ""


def _read(span: trace_pb2.Span, attribute: spans.Attribute, span_id: str, parent_id: str) -> spans.Reading:
    kept = spans.Span(
        id=span_id,
        parent=parent_id if parent_id.strip("0") else "",
        has_remote_parent=bool(span.flags & trace_pb2.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK),
        start=span.start_time_unix_nano,
        end=max(span.start_time_unix_nano, span.end_time_unix_nano),
    )
    if span.status.code == trace_pb2.Status.STATUS_CODE_ERROR:
        raised = [event.attributes for event in span.events if event.name == "exception"]
        error = spans.describe_error(storable(span.status.message), _attributes(raised[-1] if raised else []))
        kept.error = redacted_excerpt(error, LONGEST_ERROR) or "It failed."  # it is stored with the trace
    return spans.read(kept, storable(span.name), attribute)


def _attributes(pairs: Iterable[KeyValue]) -> spans.Attribute:
    """Return a function that decodes one attribute by its name. Nothing asks it for a prompt."""
    by_name = {pair.key: pair for pair in pairs}
    return lambda name: _value(by_name[name].value) if name in by_name else None


def _value(value: AnyValue) -> object:
    match value.WhichOneof("value"):
        case "string_value":
            return storable(value.string_value)
        case "int_value":
            return value.int_value
        case "double_value":
            return value.double_value
        case "bool_value":
            return value.bool_value
        case "array_value":
            return [_value(each) for each in value.array_value.values]
        case "kvlist_value":
            return {pair.key: _value(pair.value) for pair in value.kvlist_value.values}
    return None


def _translate(received: Sequence[Received], states: States) -> Sequence[Event]:
    by_key = defaultdict(list)
    for each in received:
        by_key[f"otlp {each.trace}"].append(each)
    stored, events = states.get_many(list(by_key)), []
    for key, group in by_key.items():
        trace = _TRACE.validate_python(stored[key]) if key in stored else Trace(turn=group[0].trace)
        events += trace.report_turn([each.reading for each in group], service=group[-1].service, reports_starts=False)
        states.update({key: _TRACE.dump_python(trace, mode="json", exclude_defaults=True)})
    return _EVENTS.validate_python(events)
