"""The real frameworks, against the running product. With RECORD=1, their spans are saved for test_replays.py."""

import gzip
import os

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.traces import frameworks
from tests.traces.frameworks import SETUPS

pytestmark = [pytest.mark.frameworks, pytest.mark.parametrize("name", SETUPS)]

RECORDER = """
import atexit, pathlib
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
provider.add_span_processor(SimpleSpanProcessor(kept := InMemorySpanExporter()))
atexit.register(lambda: pathlib.Path("spans").write_bytes(encode_spans(kept.get_finished_spans()).SerializeToString()))
"""


@pytest.fixture(scope="module", autouse=True)
def installed():
    frameworks.install()


@pytest.fixture
def token(product):
    return product.ingest.headers["Authorization"].removeprefix("Bearer ")


def new_turns(product, before):
    return [turn for turn in product.get("/turns")["results"] if turn["id"] not in {each["id"] for each in before}]


def save(name, body):
    """Tracebacks are left out, because they name this machine's paths."""
    request = ExportTraceServiceRequest.FromString(body)
    for span in (span for group in request.resource_spans for scope in group.scope_spans for span in scope.spans):
        span.status.message = span.status.message.partition('  File "')[0]
        for pair in (pair for event in span.events for pair in event.attributes):
            pair.value.string_value = pair.value.string_value.partition('  File "')[0]
    (frameworks.RECORDINGS / f"{name}.pb.gz").write_bytes(gzip.compress(request.SerializeToString(), mtime=0))


def test_export(product, token, name, tmp_path):
    before = product.get("/turns")["results"]
    frameworks.run(
        frameworks.EXPORT + RECORDER + SETUPS[name].code,
        "answer",
        tmp_path,
        OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=f"{product.url}/v1/traces",
        OTEL_EXPORTER_OTLP_TRACES_HEADERS=f"Authorization=Bearer%20{token}",
    )
    if os.environ.get("RECORD"):
        save(name, (tmp_path / "spans").read_bytes())
    turns = sorted(new_turns(product, before), key=lambda turn: turn["opened_at"], reverse=True)
    frameworks.check(product, SETUPS[name], turns, "silent")
    assert [turn["agent"] for turn in turns] == ["support"] * 2


def test_live(product, token, name, tmp_path):
    before, program = product.get("/turns")["results"], frameworks.LIVE + SETUPS[name].code
    frameworks.run(program, "on_message", tmp_path, OPENCLAW_WEB_URL=product.url, OPENCLAW_WEB_TOKEN=token)
    frameworks.check(product, SETUPS[name], new_turns(product, before), "responded")
