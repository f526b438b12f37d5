"""The server's CPU time for one event in a request of its own, beside a bare Django that commits one row."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import count
from operator import truediv
from pathlib import Path
from statistics import median

import httpx

from bench.common import cpu_seconds, running
from tests.rig.agent import key
from tests.rig.background import eventually, free_port
from tests.rig.process import Process

ROUNDS, TURNS, CALLS = 9, 3, 25
ARGS = {"command": "make check", "title": "Check the notes"}

_seq = count(1)


def events():
    """The requests of one turn that makes tool calls. No bot has a token for its chat, so nothing is posted."""
    turn, chat = key(), {"platform": "slack", "channel": "C1"}
    script = [{"type": "message.received", "text": "Hello", "chat": chat, "message": key()}, {"type": "turn.started"}]
    for call in map(str, range(CALLS)):
        script.append({"type": "tool.started", "call": call, "name": "exec", "args": ARGS})
        script.append({"type": "tool.finished", "call": call, "ok": True})
    script.append({"type": "turn.finished", "outcome": "ok"})
    return [{"events": [{"id": key(), "turn": turn, **event}]} for event in script]


def openclaw_records():
    run = {"run": key(), "session": "agent:main:slack:channel:C1"}
    chat = {"session": run["session"], "platform": "slack", "account": "default", "to": "channel:C1"}
    script = [
        {"hook": "received", **chat, "message": key(), "text": "Hello", "fingerprint": run["run"]},
        {"hook": "prompt", **run, "fingerprint": run["run"]},
    ]
    for call in map(str, range(CALLS)):
        tool = {"hook": "tool", "run": run["run"], "call": call, "name": "exec"}
        script += [{**tool, "phase": "start", "args": ARGS}, {**tool, "phase": "result", "failed": False}]
    script.append({"hook": "lifecycle", **run, "phase": "end"})
    return [{"boot": "b", "records": [{"seq": next(_seq), "at": time.time_ns() // 10**6, **r}]} for r in script]


def claude_code_hooks():
    session = {"session_id": key(), "prompt_id": key(), "cwd": "/srv/notes"}
    script = [{"hook_event_name": "UserPromptSubmit", "prompt": "Hello"}]
    for _ in range(CALLS):
        tool = {"tool_name": "Bash", "tool_input": ARGS, "tool_use_id": key()}
        script += [{"hook_event_name": "PreToolUse", **tool}, {"hook_event_name": "PostToolUse", **tool}]
    script.append({"hook_event_name": "Stop", "last_assistant_message": "Done."})
    return [{**session, **hook} for hook in script]


@contextmanager
def bare_django():
    with tempfile.TemporaryDirectory(prefix="openclaw-web-bench-") as folder:
        env, port = {**os.environ, "BARE_DATABASE": f"{folder}/bare.sqlite3"}, free_port()
        subprocess.run([sys.executable, "-m", "bench.bare"], env=env, check=True)
        command = [sys.executable, "-m", "uvicorn", "bench.bare:application", "--port", str(port), "--no-access-log"]
        process = Process(command, log := Path(folder) / "log", env=env)
        try:
            assert eventually(lambda: "Uvicorn running" in log.read_text(), 60), log.read_text()
            yield process, httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False)
        finally:
            process.kill()


def cpu_per_request(process, client, path, turn):
    bodies = [body for _ in range(TURNS) for body in turn()]
    before = cpu_seconds(process)
    for body in bodies:
        client.post(path, json=body).raise_for_status()
    return (cpu_seconds(process) - before) / len(bodies)


def compared(costs, baseline):
    """The ratio is taken within each round, since the machine's speed drifts."""
    return f"{median(costs) * 1000:.2f} ms, {median(map(truediv, costs, baseline)):.2f}×"


def run():
    with running() as product, bare_django() as bare_server:
        product.warm_up()
        cases = [
            (*bare_server, "/events", events),
            (product.process, product.client("ingest"), "/events", events),
            (product.process, product.client("ingest"), "/openclaw/records", openclaw_records),
            (product.process, product.client("ingest"), "/claude-code/hooks", claude_code_hooks),
        ]
        rounds = [[cpu_per_request(*case) for case in cases] for _ in range(ROUNDS)]
        turns = product.get("/turns", limit=3 * TURNS)["results"]
    assert {turn["tool_calls"] for turn in turns} == {CALLS}, "a route did not count the calls"
    bare, ours, openclaw, claude_code = zip(*rounds, strict=True)
    return [
        ("One event: bare Django", f"{median(bare) * 1000:.2f} ms", ""),
        ("One event: `/events`", f"{compared(ours, bare)} bare Django", "2.5×"),
        ("One event: OpenClaw", f"{compared(openclaw, ours)} `/events`", "1.3×"),
        ("One event: Claude Code", f"{compared(claude_code, ours)} `/events`", "1.3×"),
    ]
