"""The facts that events leave behind, and the times at which a verdict changes."""

from datetime import timedelta

import pytest

from lifecycle.core import folding, verdict
from lifecycle.core.settings import DEFAULTS
from tests.lifecycle.test_verdict import ASK, BEGIN, START, THINK, end, finish, play, reply, report, spawn, start, wait

DAY = 86400


def at(seconds, event):
    return {**event, "at": START + timedelta(seconds=seconds)}


@pytest.mark.parametrize(
    ("script", "states"),
    [
        ([start()], ["running"]),
        ([start(), end()], ["ok"]),
        ([end(ok=False), start()], ["failed"]),
        ([start(), {**end(ok=False), "denied": True}], ["denied"]),
        ([start(), finish()], ["abandoned"]),
        ([start(), finish(), end()], ["ok"]),
        ([at(2, finish()), at(1, start("a")), at(3, start("b"))], ["abandoned", "running"]),
        ([spawn("s"), start("a"), start("b", subagent="s"), finish()], ["abandoned", "running"]),
        ([spawn("s"), start("a"), start("b", subagent="s"), report("s")], ["running", "abandoned"]),
        ([at(2, report("s")), at(1, start(subagent="s"))], ["abandoned"]),
    ],
)
def test_each_call_has_its_state_and_only_running_ones_are_counted(script, states):
    facts, _ = play(script)
    assert [call.state for call in facts.calls.values()] == states
    assert all(call.is_running == (call.ended_at is None) for call in facts.calls.values())
    assert sum(actor.running_calls for actor in [facts.record, *facts.subagents.values()]) == states.count("running")


@pytest.mark.parametrize(
    ("script", "counts"),
    [
        ([THINK, THINK, start(), end()], (2, 1, 0, 0, 0, 4)),
        ([start(), end(ok=False), end(ok=False)], (0, 1, 1, 0, 0, 3)),
        ([spawn("a"), spawn("a"), spawn("b"), report("a", False), report("a", False)], (0, 0, 1, 2, 1, 5)),
        ([report("a"), report("b"), spawn("a")], (0, 0, 0, 2, 2, 3)),
        ([{**THINK, "subagent": "never announced"}], (1, 0, 0, 0, 0, 1)),
    ],
)
def test_the_counts(script, counts):
    record = play(script)[0].record
    names = ("thoughts", "tool_calls", "failures", "subagents", "subagents_ended", "work")
    assert tuple(getattr(record, name) for name in names) == counts


def test_a_sub_agents_latest_report_stands():
    facts, _ = play([spawn("a"), at(9, {**report("a"), "summary": "Done"}), at(8, report("a", False))])
    assert (facts.subagents["a"].state, facts.subagents["a"].summary) == ("completed", "Done")


def test_giving_up_on_a_sub_agent_ends_its_calls():
    facts, now = play([spawn("a"), start(subagent="a"), 50])
    folding.give_up_on(facts, facts.subagents["a"], now)
    assert (facts.subagents["a"].state, facts.calls["c"].state, facts.record.subagents_running) == (
        "failed",
        "abandoned",
        0,
    )
    assert facts.subagents["a"].given_up


def test_a_sub_agents_ancestors_are_as_alive_as_it_is_even_in_a_cycle():
    facts, now = play([spawn("a", parent="b"), spawn("b", parent="a"), spawn("c"), 60, {**THINK, "subagent": "b"}])
    assert [facts.subagents[key].heard == now for key in "abc"] == [True, True, False]
    assert (facts.record.last_heard, facts.record.heard < now) == (now, True)


@pytest.mark.parametrize(
    ("script", "seconds"),
    [
        ([ASK], 120),
        ([ASK, start()], 600),
        ([ASK, wait("retry")], 120),
        ([ASK, wait("approval")], 14 * DAY),
        ([ASK, 200], 1600),
        ([ASK, 1700, THINK], 100),
        ([ASK, 1900], DAY - 1900),
        ([ASK, finish()], 2),
        ([ASK, reply(), finish(), 1750, ASK], 120),
    ],
)
def test_when_time_alone_next_changes_the_verdict(script, seconds):
    facts, now = play(script)
    assert round((verdict.judge(facts, DEFAULTS, now).due - now).total_seconds()) == seconds


@pytest.mark.parametrize(
    ("resume_within", "later", "expected"),
    [
        (None, DAY - 1, ("timeout", "source_down")),
        (None, DAY, ("error", "interrupted")),
        (180, 179, ("timeout", "source_down")),
        (180, 180, ("error", "interrupted")),
    ],
)
def test_an_interrupted_turn_waits_for_its_agent(resume_within, later, expected):
    facts, now = play([ASK, BEGIN])
    folding.interrupt(facts.record, resume_within and now + timedelta(seconds=resume_within))
    judged = verdict.judge(facts, DEFAULTS, now + timedelta(seconds=later))
    assert (judged.state, judged.reason) == expected


def test_a_turn_that_carries_on_counts_its_silence_afresh():
    facts, now = play([ASK, BEGIN, 500])
    folding.interrupt(facts.record, now)
    folding.carry_on(facts.record, now)
    assert verdict.judge(facts, DEFAULTS, now) == verdict.Verdict("processing", due=now + timedelta(seconds=120))
