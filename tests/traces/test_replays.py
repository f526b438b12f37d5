"""What the real frameworks exported gives the same turns however it is batched, ordered or repeated."""

import gzip
import random

import pytest
from django.apps import apps
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from lifecycle.models import ToolCall
from tests.traces import frameworks
from tests.traces.otlp import export

ORDERS = {
    "at once": lambda spans: [spans],
    "as they ended": lambda spans: [[span] for span in sorted(spans, key=lambda span: span.end_time_unix_nano)],
    "shuffled and twice": lambda spans: [[span] for span in random.Random(1).sample(spans, len(spans))] + [spans],
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("name", frameworks.SETUPS)
def test_a_recording(world, name, order):
    body = gzip.decompress((frameworks.RECORDINGS / f"{name}.pb.gz").read_bytes())
    groups = ExportTraceServiceRequest.FromString(body).resource_spans
    for batch in ORDERS[order]([span for group in groups for scope in group.scope_spans for span in scope.spans]):
        export(world, *batch)
    turns = sorted(world.get("/turns")["results"], key=lambda turn: turn["tool_calls"])
    frameworks.check(world, frameworks.SETUPS[name], turns, "silent")
    assert [turn["agent"] for turn in turns] == ["support"] * 2
    assert ToolCall.objects.filter(state="failed").count() == frameworks.SETUPS[name].failed_calls
    stored = str([list(model.objects.values_list()) for model in apps.get_models()])
    assert "quokka" not in stored and "It has shipped" not in stored
