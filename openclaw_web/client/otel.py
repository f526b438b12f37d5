"""Reports OpenTelemetry spans as they start and end. Only this module needs a package: the agent's own SDK."""

import threading
from collections import deque
from collections.abc import Callable
from weakref import WeakValueDictionary

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor
from opentelemetry.trace import StatusCode

from . import spans
from .blocks import current_worker
from .outbox import log
from .reporting import Client
from .traces import Trace

MOST_OPEN_SPANS = 10_000  # a span that is dropped without an end must not be kept for ever
RECENT_TRACES = 100  # remembered after their root has ended, for work that goes on in the background


class SpanReporter(SpanProcessor):
    """Spans that start inside `web.turn(...)` add to that turn. Any other agent's trace is a turn by itself."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._lock = threading.RLock()
        self._open: dict[str, tuple[Trace, bool]] = {}  # by span: its trace, and whether that is inside a block
        self._traces = WeakValueDictionary[str, Trace]()  # each lives while it is in `_open` or `_recent`
        self._recent = deque[Trace](maxlen=RECENT_TRACES)

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        span.set_attribute(spans.REPORTED, True)
        self._safely(self._start, span)

    def on_end(self, span: ReadableSpan) -> None:
        self._safely(self._end, span)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._client.flush(timeout_millis / 1000)

    def _safely(self, step: Callable[[spans.Reading, str], None], span: ReadableSpan) -> None:
        try:
            assert span.context
            reading = _read(span)
            with self._lock:
                step(reading, f"{span.context.trace_id:032x}")
        except Exception as error:
            log.warning("A span could not be reported: %s", type(error).__name__)

    def _start(self, reading: spans.Reading, trace_id: str) -> None:
        span, worker = reading.span, current_worker.get()
        if worker:
            fresh = Trace(turn=worker.turn_key, subagent=worker.subagent_key or "")
            found = self._traces.setdefault(worker.key, fresh), True
        elif span.parent in self._open:  # a thread may be given OpenTelemetry's context and not ours
            found = self._open[span.parent]
        else:
            found = self._traces.setdefault(trace_id, Trace(turn=trace_id)), False
        self._open[span.id] = found
        if len(self._open) > MOST_OPEN_SPANS:
            del self._open[next(iter(self._open))]
        self._report(reading, *found)

    def _end(self, reading: spans.Reading, trace_id: str) -> None:
        if found := self._open.pop(reading.span.id, None):
            self._report(reading, *found)
            trace, is_in_block = found
            if not is_in_block and trace.finished and reading.span.has_remote_parent:
                self._recent.append(trace)

    def _report(self, reading: spans.Reading, trace: Trace, is_in_block: bool) -> None:
        # Parents start first, so one that is not known by now never will be.
        reading.span.has_remote_parent = reading.span.parent not in trace.spans
        if is_in_block:
            events = trace.report_work([reading])
        else:
            events = trace.report_turn([reading], service=self._client.agent, reports_starts=True)
        for event in events:
            self._client.send(event.pop("type"), **event)


def _read(span: ReadableSpan) -> spans.Reading:
    assert span.context and span.start_time
    parent = f"{span.parent.span_id:016x}" if span.parent else ""
    kept = spans.Span(id=f"{span.context.span_id:016x}", parent=parent, start=span.start_time, end=span.end_time)
    if span.status.status_code == StatusCode.ERROR:
        raised = next((event.attributes for event in reversed(span.events) if event.name == "exception"), None)
        kept.error = spans.describe_error(span.status.description or "", (raised or {}).get)
    return spans.read(kept, span.name, (span.attributes or {}).get)
