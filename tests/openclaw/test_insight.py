"""Usage, loops, progress and the steps of jobs, written as the plugin would report them."""

import pytest

from lifecycle.models import JobRun
from tests.openclaw.playback import Playback
from tests.openclaw.test_translate import SESSION, lifecycle, prompt, received, spawns, tool

USAGE = {"hook": "usage", "run": "a", "provider": "anthropic", "model": "claude-sonnet-4-5", "output": 100}


@pytest.fixture
def bridge(world):
    return Playback(world)


@pytest.mark.parametrize(("given", "cost"), [(0, 0.00207), (0.5, 0.5)])
def test_cached_tokens_are_counted_once(bridge, given, cost):
    bridge.play([received("1"), prompt("a"), {**USAGE, "input": 100, "cache_read": 900, "cost": given}], pause=0)
    assert bridge.turns("input_tokens", "cost") == [(1000, cost)]


@pytest.mark.parametrize(("fingerprint", "reason"), [({"fingerprint": "f"}, "looping"), ({}, "")])
def test_only_a_fingerprint_makes_calls_the_same(bridge, fingerprint, reason):
    calls = [{**tool("a", "read", args={"path": "a"}, **fingerprint), "call": str(number)} for number in range(10)]
    records = [{**call, "phase": phase} for call in calls for phase in ("start", "result")]
    assert bridge.play([received("1"), prompt("a"), *records], pause=0).turns("reason") == [reason]


@pytest.mark.parametrize(
    ("platform", "chat", "command"),
    [
        ("discord", "channel:1", {"to": "channel:1", "origin": "discord:channel:1"}),
        ("discord", "channel:1", {"to": "slash:5", "origin": "discord:channel:1"}),
        ("discord", "user:5", {"to": "slash:5", "origin": "discord:5"}),
        ("telegram", "telegram:5", {"to": "slash:5", "origin": "telegram:5"}),
        ("telegram", "telegram:-7:topic:3", {"to": "telegram:-7", "thread": 3}),
    ],
)
def test_the_command_answers_for_its_own_chat(bridge, platform, chat, command):
    elsewhere = received("2", "A private matter", session="agent:main:other", platform=platform, to="channel:2")
    asked = {"hook": "progress_command", "platform": platform, "account": "default", **command}
    bridge.play([received("1", "Ask @ann *now*", platform=platform, to=chat), elsewhere, asked], pause=0)
    [text] = bridge.told("text")
    assert text.startswith("“Ask @\u200bann \\*now\\*”") and "private" not in text


def test_the_tool_answers_only_a_run_that_has_a_chat(bridge):
    asked = {"hook": "progress_tool", "session": SESSION}
    bridge.play([received("1"), prompt("a"), asked], pause=0)
    bridge.play([lifecycle("a"), prompt("b", "Look around", trigger="heartbeat"), asked], pause=0)
    assert [text.startswith("“Hello”") for text in bridge.told("text")] == [True]


def test_a_jobs_run_has_its_tools_sub_agents_and_usage(bridge):
    session, job = "agent:main:cron:j:run:1", {"hook": "job", "job": {"id": "j", "every_ms": 60_000}}
    records = [{**job, "action": "started"}, prompt("a", session=session, trigger="cron")]
    records += [*spawns("a", session, "child", "Audit"), prompt("b", session="child")]
    records += [tool("b", "read"), tool("b", "read", "result", failed=True), {**USAGE, "run": "b", "input": 5}]
    records += [lifecycle("b", session="child", text="No luck."), {**job, "action": "finished", "status": "ok"}]
    assert bridge.play(records, pause=0).turns() == []
    run = JobRun.objects.get()
    assert list(run.steps.order_by("at").values_list("line", "subagent", "ok", "detail")) == [
        ("Start a sub-agent: child", "", None, ""),
        ("Audit", "", True, "No luck."),
        ("Read", "child", False, "it failed"),
    ]
    assert run.input_tokens == 5
