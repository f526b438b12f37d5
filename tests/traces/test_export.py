"""`POST /v1/traces`: what becomes of spans, and OTLP's rules for answers."""

import gzip
import itertools
import json
import subprocess
import sys

import pytest
from django.db import OperationalError
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from lifecycle.models import Delivery, Incident, ToolCall, TranslatorState, Turn
from openclaw_web.client.traces import MOST_SPANS
from tests.feed.people import Person
from tests.traces.otlp import PROTOBUF, URL, agent, chat, encode, export, span, tool

JSON = {"Content-Type": "application/json"}


def only_turn(world):
    (turn,) = world.get("/turns")["results"]
    return world.get(f"/turns/{turn['id']}")


def state(world):
    turn = only_turn(world)
    return turn["state"], turn["reason"]


def test_a_finished_trace_claims_neither_a_reply_nor_the_lack_of_one(world):
    export(world, root := agent("support"), chat(root), tool("read", root))
    turn = only_turn(world)
    assert (turn["state"], turn["reason"], turn["deliveries"]) == ("silent", "unreported", [])
    assert turn["usage"]["cost"] > 0 and not Incident.objects.exists()
    browser = Person(admin=True).api
    assert "Not reported" in browser.get("http://127.0.0.1/history").text
    assert "Not reported" not in browser.get("http://127.0.0.1/history?state=silent").text


def test_silence_is_no_trouble_and_a_lost_root_closes_the_turn_quietly(world):
    root = agent("support", error="It broke")
    export(world, tool("read", root, attributes={"gen_ai.agent.name": "support"}))
    world.wait(3500)
    assert state(world) == ("processing", None) and only_turn(world)["agent"] == "support"
    world.wait(200)
    assert state(world) == ("silent", "incomplete") and not Incident.objects.exists() and not Delivery.objects.exists()
    assert (Turn.objects.get().closed_at - Turn.objects.get().opened_at).total_seconds() < 2
    export(world, root)
    assert state(world) == ("error", "failed") and only_turn(world)["cause"] == "It broke"


def test_sub_agents_get_their_calls_and_parents_in_any_order(world):
    for order in itertools.islice(itertools.permutations(range(5)), 0, None, 7):
        root = agent("support")
        call = tool("ask", root)
        child = agent("expert", call)
        grandchild = agent("reader", child, error="Lost")
        spans = [root, call, child, grandchild, tool("read", grandchild, attributes={"gen_ai.agent.name": "reader"})]
        for index in order:
            export(world, spans[index])
        turn = Turn.objects.get(key=root.trace_id.hex())
        assert (turn.agent, turn.state, turn.reason) == ("support", "silent", "unreported"), order
        assert set(turn.calls.values_list("name", "subagent")) == {("ask", ""), ("read", grandchild.span_id.hex())}
        assert set(turn.subagents.values_list("task", "parent", "state")) == {
            ("expert", "", "completed"),
            ("reader", child.span_id.hex(), "failed"),
        }, order
    assert not Turn.objects.filter(key__contains="#").exists()


@pytest.mark.parametrize("request_comes_first", [True, False])
def test_an_agent_under_a_web_request_is_a_turn_and_the_request_alone_is_none(world, request_comes_first):
    request = span("")
    run = agent("support", request)
    batches = [[chat(run)], [run], [request]]
    for batch in batches[::-1] if request_comes_first else batches:
        export(world, span(""), *batch)
    assert state(world) == ("silent", "unreported") and only_turn(world)["subagents"] == []


def test_an_agent_called_by_another_service_ends_without_that_services_spans(world):
    run = agent("support", span(""))
    run.flags = 0x301
    export(world, run)
    assert state(world) == ("silent", "unreported")


@pytest.mark.parametrize("step", [1, -1])
def test_a_call_that_two_libraries_traced_counts_once(world, step):
    for each in [root := agent("support"), outer := chat(root), chat(outer)][::step]:
        export(world, each)
    assert (only_turn(world)["thoughts"], only_turn(world)["usage"]["input_tokens"]) == (1, 100)


@pytest.mark.parametrize("between", ["chat", ""])
@pytest.mark.parametrize("order", ["children first", "parents first", "at once"])
def test_a_call_counts_once_however_many_spans_are_around_it(world, between, order):
    outer = chat(root := agent("support"))
    middle = chat(outer) if between else span("", outer)
    spans = [chat(middle), middle, outer, root][:: -1 if order == "parents first" else 1]
    for batch in [spans] if order == "at once" else [[each] for each in spans]:
        export(world, *batch)
    assert (only_turn(world)["thoughts"], only_turn(world)["usage"]["input_tokens"]) == (1, 100)


def test_a_call_that_a_tool_makes_under_a_model_s_span_is_another_call(world):
    outer = chat(root := agent("support"))
    export(world, root, outer, call := tool("summarise", outer), chat(call))
    assert only_turn(world)["usage"]["input_tokens"] == 200


@pytest.mark.parametrize(
    ("attributes", "input_tokens"),
    [
        ({"gen_ai.usage.cache_read.input_tokens": 60}, 100),
        ({"gen_ai.usage.cache_read.input_tokens": 900}, 1000),
        ({"gen_ai.usage.input_tokens": -1}, 0),
        ({"gen_ai.usage.input_tokens": float("nan"), "llm.cost.total": float("inf")}, 0),
        ({"gen_ai.usage.input_tokens": 2**62, "gen_ai.request.model": "\0" * 999}, 0),
        ({"gen_ai.agent.name": "\0" * 999, "gen_ai.conversation.id": 7, "gen_ai.request.model": ""}, 100),
    ],
)
def test_odd_attributes(world, attributes, input_tokens):
    export(world, chat(None, attributes))
    assert only_turn(world)["usage"]["input_tokens"] == input_tokens


def test_a_span_that_is_its_own_parent_does_no_harm(world):
    run = agent("support")
    run.parent_span_id = run.span_id
    export(world, run, tool("read", run))
    assert only_turn(world)["tool_calls"] == 1


def test_a_secret_in_an_error_is_never_stored(world):
    export(world, agent("support", error="Refused: password=Zx81kfQ2mmW7"))
    assert "Zx81" not in str([only_turn(world), list(TranslatorState.objects.values())])


def test_a_large_trace_is_counted_once_and_remembered_within_a_bound(world):
    root = agent("support")
    calls = [tool("read", root) for _ in range(1200)]
    export(world, *calls)
    export(world, *calls[:50], root)
    assert state(world) == ("silent", "unreported") and ToolCall.objects.count() == 1200
    assert len(TranslatorState.objects.get().value["spans"]) <= MOST_SPANS


def test_json_has_hex_ids_and_may_be_gzipped_and_have_unknown_fields(world):
    root = agent("support")
    export(world, tool("read", root))
    sent = {
        "traceId": root.trace_id.hex().upper(),
        "spanId": root.span_id.hex(),
        "name": "Half a pair \ud83d",
        "startTimeUnixNano": str(root.start_time_unix_nano),
        "endTimeUnixNano": root.end_time_unix_nano,
        "attributes": [{"key": "openinference.span.kind", "value": {"stringValue": "CHAIN"}}],
        "status": {"code": 2, "message": "It broke"},
        "fromTheFuture": 1,
    }
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": "billing"}}]}
    body = {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": [sent, {**sent, "spanId": "zz" * 8}]}]}]}
    headers = {**JSON, "Content-Encoding": "gzip"}
    response = world.ingest.post(URL, content=gzip.compress(json.dumps(body).encode()), headers=headers)
    assert response.json()["partialSuccess"]["rejectedSpans"] == "1"
    assert [only_turn(world)[name] for name in ("state", "agent", "tool_calls")] == ["error", "billing", 1]


def test_invalid_spans_are_a_partial_success(world):
    nameless, timeless = agent("a"), agent("b")
    nameless.trace_id, timeless.end_time_unix_nano = bytes(16), 0
    answer = ExportTraceServiceResponse.FromString(export(world, nameless, agent("support"), timeless).content)
    assert answer.partial_success.rejected_spans == 2 and "trace id" in answer.partial_success.error_message
    assert only_turn(world)["agent"] == "support"


@pytest.mark.parametrize(("headers", "body", "answer"), [(PROTOBUF, b"", b""), (JSON, b"{}", b"{}")])
def test_an_empty_request_succeeds_in_its_own_format(world, headers, body, answer):
    response = world.ingest.post(URL, content=body, headers=headers)
    assert (response.status_code, response.content) == (200, answer)
    assert response.headers["Content-Type"] == headers["Content-Type"]


REFUSALS = {
    "ExportTraceServiceRequest": (400, PROTOBUF, lambda: b"\xff\xff"),
    "resourceSpans": (400, JSON, lambda: b'{"resourceSpans": 7}'),
    "not valid JSON": (400, JSON, lambda: b"{"),
    "JSON object": (400, JSON, lambda: b"[]"),
    "gzip": (400, {**PROTOBUF, "Content-Encoding": "gzip"}, lambda: gzip.compress(b"cut short")[:-6]),
    "unknown or revoked": (401, {**PROTOBUF, "Authorization": "Bearer nobody"}, bytes),
    "over 20 MB": (413, PROTOBUF, lambda: bytes(21 << 20)),
    "20 MB": (413, {**PROTOBUF, "Content-Encoding": "gzip"}, lambda: gzip.compress(bytes(21 << 20), 1)),
    "Content-Encoding": (415, {**PROTOBUF, "Content-Encoding": "zstd"}, bytes),
    "Content-Type": (415, {"Content-Type": "text/plain"}, bytes),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_is_a_status_that_names_its_cause(world, cause):
    status, headers, body = REFUSALS[cause]
    response = world.ingest.post(URL, content=body(), headers=headers)
    is_protobuf = headers["Content-Type"] == PROTOBUF["Content-Type"]
    message = Status.FromString(response.content).message if is_protobuf else response.json()["message"]
    assert response.status_code == status and cause in message


def test_it_needs_the_ingest_scope(world):
    assert world.client("read").post(URL, content=encode([agent("a")]), headers=PROTOBUF).status_code == 403


def test_an_outage_asks_for_a_retry_which_then_counts(world, monkeypatch):
    def fail(*args):
        raise OperationalError("database is locked")

    root = agent("support")
    with monkeypatch.context() as patch:
        patch.setattr("lifecycle.ledger.ledger.Ledger.save", fail)
        patch.setattr("django.core.handlers.base.log_response", lambda *args, **kwargs: None)
        response = world.ingest.post(URL, content=encode([root]), headers=PROTOBUF)
    assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
    export(world, root)
    assert state(world) == ("silent", "unreported")


def test_protobuf_is_not_loaded_until_it_is_used():
    code = "import django, sys; django.setup(); import openclaw_web.urls; assert 'google.protobuf' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(("carries_on", "outcome"), [(False, "error"), (True, "silent")])
def test_a_workflow_fails_with_its_agent_unless_it_carried_on(world, carries_on, outcome):
    workflow = span("invoke_workflow")
    failed, fallback = agent("support", workflow, error="It broke"), chat(workflow)
    fallback.start_time_unix_nano = workflow.end_time_unix_nano - 10**7
    failed.end_time_unix_nano -= 10**8
    export(world, workflow)
    export(world, failed, *[fallback] * carries_on)
    assert (only_turn(world)["state"], only_turn(world)["agent"]) == (outcome, "support")


@pytest.mark.parametrize(("named", "expected"), [("Triage", "support"), ("planner", "planner")])
def test_a_workflows_name_is_not_taken_for_its_agents(world, named, expected):
    workflow = span("invoke_workflow", attributes={"gen_ai.workflow.name": "Triage", "gen_ai.agent.name": named})
    export(world, workflow, agent("support", workflow))
    assert only_turn(world)["agent"] == expected


def test_a_start_cannot_rename_the_agent_of_a_turn_in_a_chat(world):
    turn = world.ask()
    turn.send("turn.started", agent="other")
    assert turn.status()["agent"] == "main"
