from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from lifecycle.core import events, folding, loops, tools, verdict
from lifecycle.core.facts import TurnFacts, TurnRecord
from lifecycle.core.settings import DEFAULTS
from lifecycle.models import Incident

START = datetime(2026, 3, 1, tzinfo=UTC)
EVENT = TypeAdapter(events.Event)


def call(name, args=None, ok=True, **fields):
    return {"name": name, "args": args, "ok": ok, **fields}


def run(command, ok=True, **fields):
    return call("exec", {"command": command}, ok, **fields)


LIST, TEST = run("ls missing", ok=False), run("pytest", ok=False)
A, B, C, D = (call("read", {"path": name}) for name in "abcd")
SPAWN = {"type": "subagent.spawned", "subagent": "s", "task": "Look"}


def dated(script):
    listed = []
    for number, step in enumerate(script):
        if "type" in step:
            listed.append(step)
        else:
            listed += [step | {"type": kind, "call": str(number)} for kind in ("tool.started", "tool.finished")]
    return [
        EVENT.validate_python({"id": str(n), "turn": "t", "at": START + timedelta(seconds=n), **event})
        for n, event in enumerate(listed)
    ]


def fold(listed):
    facts = TurnFacts(TurnRecord.begin(START, START))
    for event in listed:
        folding.apply(facts, event, START)
        if isinstance(event, events.ToolStarted | events.ToolFinished):
            loops.apply(facts, event, DEFAULTS.loop_calls)
    return facts


def is_looping(listed):
    return verdict.judge(fold(listed), DEFAULTS, START).reason == "looping"


LOOPS = {
    "one failing call": [LIST] * 10,
    "one call that succeeds": [A] * 10,
    "after other work": [B, C, D, *[A] * 10],
    "a cycle of two": [A, B] * 5,
    "a cycle of three": [A, B, C] * 3 + [A],
    "a cycle with a repeat in it": [A, A, B] * 4,
    "with thoughts between": [LIST, {"type": "thought"}] * 10,
    "arguments in another order": [call("get", {"a": 1, "b": 2}), call("get", '{"b": 2, "a": 1}')] * 5,
    "a sender's fingerprint": [call("get", fingerprint="x")] * 10,
    "failures without arguments": [call("get", ok=False)] * 10,
    "a failure after a short pause": [run("sleep 1; ls missing", ok=False)] * 10,
    "an edit that keeps failing": [call("edit", {"path": "a"}, ok=False)] * 10,
    "a sub-agent, while the main agent works": [SPAWN, *[LIST | {"subagent": "s"}] * 10, A],
}
STEADY = {
    "nine calls": [LIST] * 9,
    "a cycle of four": [A, B, C, D] * 8,
    "it has moved on": [LIST] * 30 + [A],
    "it has answered": [LIST] * 10 + [{"type": "reply", "text": "It is not there."}],
    "one tool with other arguments": [call("get_booking", {"booking": n}) for n in range(30)],
    "arguments that differ in space": [call("write", {"text": "a" + " " * n + "b"}) for n in range(1, 30)],
    "the fingerprint beats the arguments": [call("get", {"a": 1}, fingerprint=str(n)) for n in range(30)],
    "successes without arguments": [call("get")] * 30 + [call("get", {})] * 30,
    "editing then testing": [step for n in range(15) for step in (call("write", {"text": n}), TEST)],
    "editing unseen then testing": [call("write"), TEST] * 15,
    "editing one file then testing": [call("Edit", {"path": "a"}), TEST] * 15,
    "waiting": [call("process", {"action": "poll", "id": 1})] * 30,
    "polling": [run("curl -f localhost", ok=False), run("sleep 2", title="Let it start")] * 15,
    "polling in one command": [run("sleep 30 && curl -f localhost", ok=False)] * 30,
    "polling quickly": [run("sleep 1; cat log")] * 30,
    "watching": [run("gh pr checks --watch", ok=False)] * 30,
    "asking for a status": [call("getBuildStatus", {"build": 7})] * 30,
    "scrolling": [call("browser", {"action": "scroll"})] * 30,
    "many sub-agents read one file": [A | {"subagent": str(n)} for n in range(30)],
    "a sub-agent that has ended": [
        SPAWN,
        *[LIST | {"subagent": "s"}] * 10,
        {"type": "subagent.finished", "subagent": "s", "ok": False},
    ],
    "a person approves each": [{"type": "waiting", "on": "approval"}, LIST] * 15,
    "over two runs": [*[LIST] * 6, {"type": "turn.finished", "outcome": "ok"}, {"type": "turn.started"}, *[LIST] * 6],
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop(name):
    assert is_looping(dated(LOOPS[name]))


@pytest.mark.parametrize("name", STEADY)
def test_no_loop(name):
    assert not is_looping(dated(STEADY[name]))


@given(st.sampled_from([*LOOPS.values(), *STEADY.values()]), st.randoms())
def test_the_order_of_arrival_changes_nothing(script, random):
    listed = dated(script)
    assert is_looping(random.sample(listed, len(listed))) == is_looping(listed)


def in_parallel(*steps):
    """Steps that all start before any of them ends."""
    calls = [step | {"call": str(number)} for number, step in enumerate(steps)]
    return [step | {"type": kind} for kind in ("tool.started", "tool.finished") for step in calls]


@given(st.randoms())
def test_equal_calls_that_are_made_at_once_are_no_loop(random):
    listed = dated(in_parallel(*[call("draw", {"prompt": "A cat"})] * 12))
    assert not is_looping(listed) and not is_looping(random.sample(listed, len(listed)))


def test_a_pair_that_is_made_at_once_again_and_again_is_a_loop():
    rounds = [step | {"call": f"{n} {step['call']}"} for n in range(5) for step in in_parallel(A, B)]
    assert is_looping(dated(rounds))


def test_the_alarm_stands_while_the_next_call_has_yet_to_fail():
    assert is_looping(dated([call("get", ok=False)] * 11)[:-1])


def test_little_is_kept_however_long_it_goes_on():
    assert len(fold(dated([LIST] * 200)).record.recent_calls) == 20
    assert len(fold(dated(STEADY["one tool with other arguments"])).record.recent_calls) == 4


@pytest.mark.parametrize("args", ["text", "{", [1], 5, {"a": "\ud800"}, {"command": ["sleep", 5]}])
def test_any_arguments_have_a_fingerprint(args):
    assert tools.fingerprint(args)
    assert not tools.is_wait("get", args)


@pytest.mark.parametrize("subagent", ["", "s"])
def test_the_asker_is_told_until_the_agent_moves_on(world, subagent):
    turn = world.ask(loop_calls=4)
    if subagent:
        turn.send("subagent.spawned", subagent=subagent, task="Look")
    for _ in range(4):
        turn.tool("exec", ok=False, title="List the archive", args={"command": "ls hunter2"}, subagent=subagent)
    world.wait(2)
    assert (world.state(turn), turn.reactions()) == (("timeout", "looping"), ["⚠️"])
    assert "keeps repeating the same step and may be stuck.\nRepeating: List the archive" in turn.shown()[0]
    text = Incident.objects.get(resolved_at=None).text
    assert "Repeating: List the archive. To stop the run" in text and "sends a bare /stop" in text
    assert "hunter2" not in world.row(turn).record_json
    turn.tool(args={"path": "notes.txt"}, subagent=subagent)
    world.wait(2)
    assert (world.state(turn), turn.reactions()) == ("processing", ["⏳"])
    assert "repeating" not in turn.shown()[0].lower()
    assert Incident.objects.get().state == "resolved"


def test_a_loop_that_falls_silent_is_a_stall(world):
    turn = world.ask(loop_calls=2)
    for _ in range(2):
        turn.tool(ok=False)
    world.wait(125)
    assert world.state(turn) == ("timeout", "stalled")
