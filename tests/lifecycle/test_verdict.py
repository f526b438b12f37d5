"""The state machine, as a table and as properties."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from lifecycle.core import approvals, folding, verdict
from lifecycle.core.events import Event
from lifecycle.core.facts import ReplyFacts, TurnFacts, TurnRecord
from lifecycle.core.settings import DEFAULTS
from lifecycle.core.text import is_silence

START = datetime(2026, 3, 1, tzinfo=UTC)
LATER = START + timedelta(seconds=30)
EVENT = TypeAdapter(Event)

ASK, BEGIN, THINK = {"type": "message.received", "text": "Hi"}, {"type": "turn.started"}, {"type": "thought"}


def start(call="c", **fields):
    return {"type": "tool.started", "call": call, "name": "read", **fields}


def end(call="c", ok=True):
    return {"type": "tool.finished", "call": call, "ok": ok}


def finish(outcome="ok"):
    return {"type": "turn.finished", "outcome": outcome}


def reply(state="delivered", kind="final", text="Yes"):
    return {"type": "reply", "text": text, "kind": kind, "state": state}


def wait(on, **fields):
    return {"type": "waiting", "on": on, **fields}


def spawn(name, **fields):
    return {"type": "subagent.spawned", "subagent": name, "task": "Look", **fields}


def report(name, ok=True):
    return {"type": "subagent.finished", "subagent": name, "ok": ok}


def asks(call, **fields):
    return [start(call, **fields), wait("approval", call=call, **fields)]


def settled(call="", **fields):
    return {"type": "wait.ended", "call": call, **fields}


TWO_CALLS = [spawn("s"), start("a", subagent="s"), start("b", subagent="s")]


def play(script):
    """Events arrive a millisecond apart, and a number is that many seconds of silence."""
    now, known = START, None
    for index, step in enumerate(script):
        now += timedelta(seconds=step if isinstance(step, int | float) else 0.001)
        if isinstance(step, dict):
            event = EVENT.validate_python({"id": str(index), "turn": "t", **step})
            known = known or TurnFacts(TurnRecord.begin(event.at or now, now))
            folding.apply(known, event, now, f"Read {step.get('call')}")
            folding.time_approval(known, now)
            if "state" in step and not is_silence(step["text"]):
                phase = "queued" if step["state"] == "pending" else step["state"]
                known.replies.append(ReplyFacts(id=index, kind=step["kind"], phase=phase, said_at=event.at or now))
                known.replies.sort(key=lambda reply: reply.said_at)
    return known, now


def judged(script):
    known, now = play(script)
    result = verdict.judge(known, DEFAULTS, now)
    return f"{result.state} {result.reason}".strip()


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ([ASK], "received"),
        ([ASK, BEGIN], "processing"),
        ([ASK, THINK], "processing"),
        ([ASK, BEGIN, reply(), finish()], "responded"),
        ([ASK, BEGIN, finish(), reply()], "responded"),
        ([ASK, BEGIN, reply("pending"), finish(), 1000], "processing delivering"),
        ([ASK, BEGIN, reply("withheld"), finish()], "undelivered withheld"),
        ([ASK, BEGIN, reply(), reply("failed"), finish()], "undelivered failed"),
        ([ASK, BEGIN, reply(kind="tool"), reply("withheld"), finish()], "responded"),
        ([ASK, BEGIN, reply(kind="tool"), reply("failed"), finish()], "undelivered failed"),
        ([ASK, BEGIN, reply("failed", "tool"), reply(), finish()], "responded"),
        ([ASK, BEGIN, reply(kind="tool"), reply(text=""), finish()], "responded"),
        ([ASK, BEGIN, reply(kind="error"), finish()], "error failed"),
        ([ASK, BEGIN, finish("error")], "error failed"),
        ([ASK, BEGIN, reply(kind="tool"), finish("cancelled")], "cancelled"),
        ([ASK, BEGIN, finish("cancelled"), 5, reply()], "responded"),
        ([ASK, BEGIN, {**reply(), "continues": True}, finish("cancelled")], "cancelled"),
        ([ASK, BEGIN, spawn("a"), reply(), finish("yielded"), finish("cancelled"), 200], "cancelled"),
        ([ASK, BEGIN, spawn("a"), finish("yielded"), reply(), report("a", False), finish("cancelled")], "cancelled"),
        ([ASK, BEGIN, reply(), finish("yielded"), BEGIN, finish("cancelled")], "cancelled"),
        ([ASK, BEGIN, reply(), finish("yielded"), BEGIN, reply(), finish("cancelled")], "responded"),
        ([ASK, BEGIN, reply(text="NO_REPLY"), finish()], "silent"),
        ([ASK, BEGIN, finish(), 1], "processing finishing"),
        ([ASK, BEGIN, finish(), 600], "silent"),
        ([ASK, BEGIN, finish(), 5, reply()], "responded"),
        ([ASK, BEGIN, finish(), 5, BEGIN], "processing"),
        ([ASK, BEGIN, finish(), 5, ASK], "processing"),
        ([ASK, BEGIN, reply(), finish(), 5, end(), THINK], "responded"),
        ([ASK, wait("queue")], "waiting queue"),
        ([ASK, wait("queue"), BEGIN], "processing"),
        ([ASK, BEGIN, wait("retry"), BEGIN], "waiting retry"),
        ([ASK, BEGIN, wait("retry"), THINK], "processing"),
        ([ASK, BEGIN, 119], "processing"),
        ([ASK, BEGIN, 121], "timeout stalled"),
        ([ASK, BEGIN, 121, ASK], "timeout stalled"),
        ([ASK, BEGIN, 121, THINK], "processing"),
        ([ASK, BEGIN, start(), 480], "processing"),
        ([ASK, BEGIN, start(), 601], "timeout stalled"),
        ([ASK, BEGIN, end(), start(), 121], "timeout stalled"),
        ([ASK, BEGIN, *[20, THINK] * 45], "processing"),
        ([ASK, BEGIN, *[20, THINK] * 91], "timeout overdue"),
        ([ASK, BEGIN, *[20, THINK] * 91, reply(), finish()], "responded"),
        ([ASK, BEGIN, wait("approval"), 5 * 3600], "waiting approval"),
        ([ASK, BEGIN, wait("approval"), 5 * 3600, THINK, 60], "processing"),
        ([ASK, BEGIN, *[20, THINK] * 85, wait("approval"), 3600, THINK, 110], "timeout overdue"),
        ([ASK, BEGIN, reply(), 121], "responded"),
        ([ASK, BEGIN, reply(kind="tool"), 121], "timeout stalled"),
        ([ASK, BEGIN, 86401], "error abandoned"),
        ([ASK, BEGIN, reply(text="NO_REPLY"), 121], "silent"),
        ([ASK, BEGIN, wait("approval"), reply(), 121], "responded"),
        ([ASK, BEGIN, wait("approval"), 300, ASK], "waiting approval"),
        ([ASK, BEGIN, start(at=LATER), {**wait("approval"), "at": LATER}, 900], "waiting approval"),
        ([{**ASK, "at": LATER}, BEGIN, reply(), finish()], "responded"),
        ([ASK, BEGIN, reply("failed"), finish(), ASK, reply(), finish()], "responded"),
        ([ASK, BEGIN, reply(kind="tool"), finish(), ASK, reply("withheld"), finish()], "undelivered withheld"),
        ([ASK, BEGIN, reply("withheld"), finish(), BEGIN, reply(text="NO_REPLY"), finish()], "undelivered withheld"),
        ([ASK, BEGIN, reply(kind="error"), finish("error"), ASK, reply(text="NO_REPLY"), finish()], "silent"),
        ([ASK, BEGIN, spawn("a"), finish(), 30], "processing"),
        ([ASK, BEGIN, spawn("a"), reply(), finish(), 30], "processing"),
        ([ASK, BEGIN, spawn("a"), finish(), 30, report("a"), 1], "processing finishing"),
        ([ASK, BEGIN, spawn("a"), finish("yielded"), 100, report("a"), 100], "processing"),
        ([ASK, BEGIN, spawn("a"), spawn("b"), finish(), 100, report("a"), 21], "timeout stalled"),
        ([ASK, BEGIN, spawn("a"), finish(), start(subagent="a"), 500], "processing"),
        ([ASK, BEGIN, spawn("a"), wait("approval"), start(subagent="a"), end(), 900], "waiting approval"),
        ([ASK, BEGIN, spawn("a"), wait("approval"), report("a"), 900], "waiting approval"),
        ([ASK, BEGIN, spawn("a"), wait("approval", subagent="a"), THINK, 900], "waiting approval"),
        ([ASK, BEGIN, spawn("a"), wait("approval", subagent="a"), start(subagent="a")], "processing"),
        ([ASK, BEGIN, spawn("a"), wait("approval", subagent="a"), report("a")], "processing"),
        ([ASK, BEGIN, start(), wait("approval"), reply(), 900], "waiting approval"),
        ([ASK, BEGIN, start("a"), start("b"), wait("approval"), end("a"), 900], "waiting approval"),
        ([ASK, BEGIN, start("a"), start("b"), wait("approval", call="b"), end("b")], "processing"),
        ([ASK, BEGIN, start(), wait("approval"), end()], "processing"),
        ([ASK, BEGIN, *TWO_CALLS, wait("approval", subagent="s"), end("a"), 900], "waiting approval"),
        ([ASK, BEGIN, *TWO_CALLS, wait("approval", subagent="s", call="b"), end("a"), 900], "waiting approval"),
        ([ASK, BEGIN, *TWO_CALLS, wait("approval", subagent="s", call="b"), end("b")], "processing"),
        ([ASK, BEGIN, *TWO_CALLS, wait("approval", subagent="s"), end("a"), end("b")], "processing"),
        ([ASK, BEGIN, *asks("a"), start("b"), end("b"), 900], "waiting approval"),
        ([ASK, BEGIN, *asks("a"), *asks("b"), settled("b"), end("b"), 900], "waiting approval"),
        ([ASK, BEGIN, *asks("a"), *asks("b"), settled("a"), 900], "waiting approval"),
        ([ASK, BEGIN, *asks("a"), *asks("b"), settled("a"), end("b")], "processing"),
        ([ASK, BEGIN, *asks("a"), *asks("b"), settled()], "processing"),
        ([ASK, BEGIN, *asks("a"), *asks("b"), settled(), *asks("c"), end("c")], "processing"),
        ([ASK, BEGIN, *asks("a"), THINK], "processing"),
        ([ASK, wait("approval", call="a"), wait("approval", call="b"), end("a"), settled("a")], "waiting approval"),
        ([ASK, BEGIN, *asks("a"), wait("retry")], "waiting retry"),
        ([ASK, BEGIN, spawn("s"), wait("approval", call="a"), start("a", subagent="s")], "processing"),
        ([ASK, BEGIN, spawn("s"), start("a", subagent="s"), wait("approval", call="a"), settled()], "processing"),
        ([ASK, BEGIN, spawn("s"), start("a", subagent="s"), wait("approval", call="a"), settled("a")], "processing"),
        ([ASK, BEGIN, spawn("s"), start("a", subagent="s"), wait("approval", call="a"), end("a")], "processing"),
        ([ASK, BEGIN, *asks("a"), BEGIN], "processing"),
        ([ASK, BEGIN, *asks("a"), finish("yielded")], "processing"),
        ([ASK, BEGIN, *asks("a"), settled("a"), wait("approval", call="a"), start("b")], "waiting approval"),
        ([ASK, BEGIN, wait("approval", call="a"), 900], "waiting approval"),
        ([ASK, BEGIN, wait("approval", call="a"), wait("approval", call="b"), settled("b")], "waiting approval"),
        ([ASK, BEGIN, wait("approval", call="a"), reply(), 121], "waiting approval"),
        ([ASK, BEGIN, start("b"), wait("approval", call="a"), end("b")], "waiting approval"),
        ([ASK, BEGIN, wait("approval", call="a"), finish("yielded")], "processing"),
        ([ASK, BEGIN, spawn("s"), report("s"), *asks("a", subagent="s")], "processing"),
        ([ASK, BEGIN, start("a"), end("a"), wait("approval", call="a")], "waiting approval"),
        ([ASK, BEGIN, *asks("a"), start("b"), wait("approval"), settled("a")], "waiting approval"),
        ([ASK, BEGIN, start("a"), wait("approval"), settled("a")], "processing"),
        ([ASK, BEGIN, start("a"), start("b"), wait("approval"), wait("approval", call="b"), end("b")], "processing"),
        ([ASK, BEGIN, spawn("s"), *asks("a", subagent="s"), settled("a")], "processing"),
        ([ASK, BEGIN, spawn("s"), start("a", subagent="s"), wait("approval", call="a"), report("s")], "processing"),
        (
            [ASK, *({**event, "at": LATER} for event in (THINK, *asks("a"), *asks("b"), settled("b")))],
            "waiting approval",
        ),
        ([ASK, *({**event, "at": LATER} for event in (*asks("a"), settled("a")))], "processing"),
        ([ASK, BEGIN, wait("approval", call="a"), start("a")], "processing"),
        ([ASK, BEGIN, wait("approval", call="never started"), start("b")], "processing"),
        ([ASK, BEGIN, spawn("s"), *asks("a", subagent="s"), *asks("b", subagent="s"), end("b")], "waiting approval"),
        ([ASK, BEGIN, spawn("s"), *asks("a", subagent="s"), THINK, settled()], "waiting approval"),
        ([ASK, BEGIN, spawn("s"), *asks("a", subagent="s"), report("s")], "processing"),
        ([ASK, BEGIN, start(), reply(), 601], "timeout stalled"),
        ([ASK, BEGIN, start(), reply(), finish()], "responded"),
        ([ASK, BEGIN, reply(), start(), end(), 86401], "error unknown"),
        ([ASK, BEGIN, reply(kind="tool"), THINK, 86401], "error unknown"),
        ([ASK, BEGIN, reply("failed", "tool"), 86401], "error abandoned"),
        ([ASK, BEGIN, reply(), finish("yielded"), 86401], "error abandoned"),
        ([ASK, BEGIN, reply(kind="tool"), ASK, 86401], "error abandoned"),
        ([ASK, BEGIN, reply(), finish(), ASK, 86401], "error abandoned"),
        ([ASK, BEGIN, reply(), finish(), ASK, BEGIN, finish(), 5], "silent"),
        ([ASK, BEGIN, reply("failed"), finish(), BEGIN, reply(kind="tool"), finish()], "undelivered failed"),
        ([ASK, BEGIN, reply("failed"), finish(), BEGIN, reply(), finish()], "responded"),
        ([ASK, BEGIN, wait("compaction"), 500], "waiting compaction"),
        ([ASK, BEGIN, wait("compaction"), 601], "timeout stalled"),
        ([ASK, BEGIN, wait("compaction"), 500, {"type": "wait.ended"}], "processing"),
        ([ASK, {**BEGIN, "reports_thinking": False}, 500], "processing"),
        ([ASK, {**BEGIN, "reports_thinking": False}, 601], "timeout stalled"),
        ([ASK, BEGIN, start(subagent="never announced"), 100, end(), 100], "processing"),
    ],
)
def test_the_state_follows_from_the_events(script, expected):
    assert judged(script) == expected


def test_a_skewed_clock_raises_no_alarm():
    assert judged([{**ASK, "at": "2020-01-01T00:00:00Z"}, {**BEGIN, "at": "2020-01-01T00:00:01Z"}, 5]) == "processing"


def test_parallel_calls_count_once_each():
    names = [str(n) for n in range(250)]
    known, _ = play([ASK, *map(start, names), *map(end, names)])
    assert (known.record.tool_calls, known.record.running_calls) == (250, 0)


@st.composite
def runs(draw):
    """The events of one run that ends, in the order in which they happened."""
    script = [ASK, BEGIN]
    for n in range(draw(st.integers(0, 14))):
        ok, name = draw(st.booleans()), str(n)
        script += draw(st.sampled_from([[THINK], [start(name), end(name, ok)], [spawn(name), report(name, ok)]]))
        script += draw(st.sampled_from([[], [], [wait("retry")], [wait("approval")]]))
    answer = draw(st.sampled_from([[], [reply()], [reply("failed")], [reply("withheld")], [reply(text="NO_REPLY")]]))
    return [*script, *answer, finish(draw(st.sampled_from(["ok", "error", "cancelled"])))]


def outcome(script):
    known, _ = play(script)
    children = {name: child.state for name, child in known.subagents.items()}
    return judged([*script, 5]), known.record.thoughts, known.record.tool_calls, known.record.failures, children


@given(runs(), st.randoms())
def test_undated_events_end_in_the_same_state_in_any_order(script, random):
    assert outcome(random.sample(script, len(script))) == outcome(script)


@given(st.lists(runs(), min_size=1, max_size=3), st.data())
def test_dated_events_give_the_same_state_in_any_order_even_midway_through_follow_ups(parts, data):
    renamed = [
        {name: f"{part}-{value}" if name in ("call", "subagent") else value for name, value in event.items()}
        for part, script in enumerate(parts)
        for event in script
    ]
    script = [{**event, "at": START + timedelta(seconds=n)} for n, event in enumerate(renamed)]
    script = script[: data.draw(st.integers(1, len(script)))]
    shuffled = data.draw(st.permutations(script))
    assert outcome(shuffled) == outcome(script)
    assert play(shuffled)[0].calls.keys() == play(script)[0].calls.keys()


@given(st.sampled_from(["", "s"]), st.data())
def test_parallel_approvals_are_each_open_until_settled_in_any_order(owner, data):
    whose = {"subagent": owner}
    lives = {name: [*asks(name, **whose), settled(name, **whose), end(name)] for name in "abc"}
    for life in lives.values():
        if data.draw(st.booleans()):
            del life[2]
    script, unsettled = [ASK, BEGIN, spawn("s")], set()
    for name in data.draw(st.lists(st.sampled_from("abc"), max_size=12)):
        if lives[name]:
            script.append(event := lives[name].pop(0))
            unsettled = unsettled | {name} if event["type"] == "waiting" else unsettled - {name}
    dated = [{**event, "at": START + timedelta(seconds=n)} for n, event in enumerate(script)]
    known, _ = play(data.draw(st.permutations(dated)))
    actor = known.subagents[owner] if owner else known.record
    assert {approval.call for approval in actor.approvals} == unsettled
    assert known.waiting == ("approval" if unsettled else "")


def test_the_waits_that_are_kept_do_not_grow_with_the_turn():
    ended = [event for n in range(50) for event in (*asks(str(n)), end(str(n)), settled(str(n)))]
    assert play([ASK, *ended])[0].record.call_waits == {}
    never_started = [wait("approval", call=str(n)) for n in range(approvals.MOST_KEPT + 5)]
    assert len(play([ASK, *never_started])[0].record.call_waits) == approvals.MOST_KEPT


@given(runs(), st.integers(1, 40))
def test_nothing_changes_before_the_time_that_the_verdict_names(script, cut):
    known, now = play(script[:cut])
    first = verdict.judge(known, DEFAULTS, now)
    later = verdict.judge(
        known, DEFAULTS, first.due - timedelta(milliseconds=1) if first.due else now.replace(year=2030)
    )
    assert (later.state, later.reason) == (first.state, first.reason)
    assert first.due is None or first.due > now
