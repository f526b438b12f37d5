"""Spans committed for each CPU second through `/v1/traces` on SQLite, beside Arize Phoenix on the same requests."""

import sqlite3
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import httpx

from bench.common import cpu_seconds, environment_with, running
from tests.rig.background import eventually, free_port
from tests.rig.process import Process
from tests.traces import otlp

PEER = ("arize-phoenix==20.26.1", "opentelemetry-sdk<1.46")  # it does not start on a later SDK
TRACES, WARM_UP_TRACES = 300, 20
SPANS_IN_TRACE, SPANS_IN_POST = 10, 100
# Phoenix's gRPC server would listen on every interface, and has no setting against that.
WITHOUT_GRPC = """
from phoenix.server.grpc_server import GrpcServer
async def stay_off(self): pass
GrpcServer.__aenter__ = stay_off
from phoenix.server.main import main
main()
"""


def trace():
    """An agent, five model calls and four tool calls, children first."""
    root, text = otlp.agent("support"), "Where is my order? " * 12
    said = {"gen_ai.provider.name": "openai", "gen_ai.input.messages": text, "gen_ai.output.messages": text}
    calls = [
        {"gen_ai.tool.call.arguments": f'{{"query": "order {number}"}}', "gen_ai.tool.call.result": text * 2}
        for number in range(4)
    ]
    return [*(otlp.chat(root, said) for _ in range(5)), *(otlp.tool("find", root, None, call) for call in calls), root]


def posts(traces):
    spans = [span for _ in range(traces) for span in trace()]
    return [otlp.encode(spans[start : start + SPANS_IN_POST]) for start in range(0, len(spans), SPANS_IN_POST)]


def count(database, query):
    with closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True, timeout=60)) as connection:
        return connection.execute(query).fetchone()[0]


def measure(process, client, url, committed, rounds):
    """The last round's spans for each CPU second, and the memory after it. `committed` counts spans in the database."""
    expected = 0
    for bodies in rounds:
        before, spans = cpu_seconds(process), len(bodies) * SPANS_IN_POST
        for body in bodies:
            client.post(url, content=body, headers=otlp.PROTOBUF).raise_for_status()
        expected += spans
        assert eventually(lambda expected=expected: committed() == expected, 900)
    return spans / (cpu_seconds(process) - before), process.rss_mb()


def ours(rounds):
    """A trace counts once its turn is closed, and the work that follows a change to a turn is done too."""
    done = f"SELECT {SPANS_IN_TRACE} * count(*) FROM lifecycle_turn WHERE closed_at IS NOT NULL AND NOT needs_reconcile"
    with running() as product:
        (database,) = Path(product.env["OPENCLAW_WEB_HOME"]).glob("*.sqlite3")
        url = f"{product.url}/v1/traces"
        return measure(product.process, product.ingest, url, lambda: count(database, done), rounds)


def addresses(process):
    return [connection.laddr for connection in process.root.net_connections()]


@contextmanager
def phoenix(home, port):
    env = {
        "HOME": str(home),
        "PHOENIX_WORKING_DIR": str(home),
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_PORT": str(port),
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    }
    command = [environment_with(*PEER) / "bin/python", "-c", WITHOUT_GRPC, "serve"]
    process = Process(command, home / "log", env=env, cwd=home)
    try:
        eventually(lambda: not process.alive() or port in {address.port for address in addresses(process)}, 600)
        assert process.alive(), (home / "log").read_text()[-2000:]
        assert {address.ip for address in addresses(process)} == {"127.0.0.1"}
        yield process
    finally:
        process.kill()


def peer(rounds):
    port = free_port()
    with tempfile.TemporaryDirectory() as home, phoenix(Path(home), port) as process:
        database, url = Path(home) / "phoenix.db", f"http://127.0.0.1:{port}/v1/traces"
        with httpx.Client(trust_env=False, timeout=120) as client:
            return measure(process, client, url, lambda: count(database, "SELECT count(*) FROM spans"), rounds)


def run():
    rounds = [posts(WARM_UP_TRACES), posts(TRACES)]
    (rate, memory), (their_rate, their_memory) = ours(rounds), peer(rounds)
    return [
        ("Traces, Phoenix", f"{their_rate:,.0f} spans a CPU second, in {their_memory} MB", ""),
        ("Traces", f"{rate:,.0f} spans a CPU second, {rate / their_rate:.1f}×, in {memory} MB", "10×"),
    ]
