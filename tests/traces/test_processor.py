"""The client's span processor, under the real SDK."""

import asyncio
import json
import threading

import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from lifecycle.models import ToolCall, Turn
from openclaw_web.client import Client
from openclaw_web.client.otel import SpanReporter
from tests.project.test_client import Door
from tests.traces.otlp import PROTOBUF, URL

USED = {"gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 20}


class Agent:
    """Its events are held at a door until `sync`, so that the world's clock and threads stay the test's own."""

    def __init__(self, world):
        self.world, self.door = world, Door()
        self.web = Client(self.door.url, "token", heartbeat=None)
        self.reporter, self.provider = SpanReporter(self.web), TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(self.reporter)
        self.tracer = self.provider.get_tracer("test")

    def span(self, operation, name="", attributes=()):
        named = {"gen_ai.tool.name" if operation == "execute_tool" else "gen_ai.agent.name": name}
        attributes = {"gen_ai.operation.name": operation, **named, **dict(attributes)}
        return self.tracer.start_as_current_span(operation, attributes=attributes)

    def sync(self):
        assert self.provider.force_flush()
        self.world.send(*self.door.taken)
        return self.world.get("/turns")["results"]


@pytest.fixture
def agent(world):
    agent = Agent(world)
    yield agent
    agent.web.close()


def test_work_inside_a_turn_appears_as_it_starts(agent):
    with agent.web.turn("Go") as turn, agent.span("invoke_agent", "support", USED):
        with agent.span("chat", attributes={**USED, "gen_ai.input.messages": "quokka"}):
            assert agent.sync()[0]["thoughts"] == 1
        with agent.span("execute_tool", "ask"), agent.span("invoke_agent", "expert") as expert:
            assert agent.sync()[0]["tool_calls"] == 1
            with agent.span("execute_tool", "read") as call:
                agent.sync()
                running = ToolCall.objects.get(name="read", state="running")
                assert running.subagent == f"{expert.context.span_id:016x}"
                call.set_attributes({"input.value": '{"path": "notes.txt"}', "output.value": "quokka"})
        turn.reply("Done")
    (found,) = agent.sync()
    assert (found["state"], found["tool_calls"], found["usage"]["input_tokens"]) == ("responded", 2, 100)
    assert ToolCall.objects.get(name="read", state="ok").line == "Read notes.txt"
    assert "quokka" not in json.dumps(agent.door.taken)


def test_a_trace_outside_any_turn_is_one_and_can_stall(agent, world):
    with pytest.raises(KeyError), agent.span("invoke_agent", "support"), agent.span("chat"):
        assert [(turn["agent"], turn["state"]) for turn in agent.sync()] == [("support", "processing")]
        world.wait(120)
        assert agent.sync()[0]["reason"] == "stalled"
        raise KeyError("notes")
    assert [turn["state"] for turn in agent.sync()] == ["error"]
    assert not agent.reporter._open


def test_work_that_outlives_a_failed_run_does_not_undo_its_failure(agent):
    with pytest.raises(KeyError), agent.span("invoke_agent", "support") as run:
        raise KeyError("notes")
    agent.tracer.start_span("chat", trace.set_span_in_context(run), attributes=USED).end()
    assert [(turn["state"], turn["usage"]["input_tokens"]) for turn in agent.sync()] == [("error", 100)]


def test_an_idle_agent_under_a_span_that_stays_open_has_not_stalled(agent, world):
    with agent.span("websocket"):
        for _ in range(2):
            with agent.span("invoke_agent", "support"):
                assert [turn["state"] for turn in agent.sync()] == ["processing"]
            agent.sync()
            world.wait(120)
            assert [turn["reason"] for turn in agent.sync()] == ["unreported"]


def test_spans_that_are_exported_as_well_count_once(agent, world):
    agent.provider.add_span_processor(SimpleSpanProcessor(exported := InMemorySpanExporter()))
    with agent.web.turn("Go"), agent.span("invoke_agent", "support"), agent.span("chat", attributes=USED):
        pass
    body = encode_spans(exported.get_finished_spans()).SerializeToString()
    assert world.ingest.post(URL, content=body, headers=PROTOBUF).status_code == 200
    assert [turn["usage"]["input_tokens"] for turn in agent.sync()] == [100]


def test_turns_at_once_keep_their_own_spans(agent):
    async def work(name):
        async with agent.web.turn(name) as turn, turn.subagent(name):
            with agent.span("invoke_agent", name):
                await asyncio.sleep(0)
                with agent.span("execute_tool", name):
                    await asyncio.sleep(0)

    async def both():
        await asyncio.gather(work("first"), work("second"))

    asyncio.run(both())
    with agent.span("database query"):
        pass
    assert len(agent.sync()) == 2
    for turn in Turn.objects.all():
        assert list(turn.calls.values_list("name", "subagent")) == [(turn.request, turn.subagents.get().key)]


def test_a_thread_that_has_only_the_parent_span_adds_to_its_turn(agent):
    with agent.web.turn("Go"), agent.span("invoke_agent", "support") as parent:
        context = trace.set_span_in_context(parent)
        thread = threading.Thread(target=lambda: agent.tracer.start_span("execute_tool read", context).end())
        thread.start()
        thread.join()
    assert [(turn["request"], turn["tool_calls"]) for turn in agent.sync()] == [("Go", 1)]


def test_a_fault_of_ours_never_reaches_the_agent(agent, monkeypatch, caplog):
    monkeypatch.setattr("openclaw_web.client.spans.read", None)
    with agent.span("chat"):
        pass
    assert caplog.text.count("A span could not be reported") == 2
