"""Hooks, most of them recorded from Claude Code 2.1.358 against `rig/claude.py`, with their paths shortened."""

import json
from pathlib import Path

import pytest

from lifecycle.core.states import WARNINGS
from lifecycle.models import Delivery, DeliveryText, Event, SubAgent, ToolCall, TranslatorState, Turn

ROUTE = "/claude-code/hooks"


def recorded(name, without=(), until=None):
    lines = (Path(__file__).parent / "recordings" / f"{name}.jsonl").read_text().splitlines()
    hooks = [hook for hook in map(json.loads, lines) if hook["hook_event_name"] not in without]
    return hooks[: [hook["hook_event_name"] for hook in hooks].index(until) + 1] if until else hooks


def play(world, hooks):
    for hook in hooks:
        response = world.ingest.post(ROUTE, content=json.dumps(hook))
        assert (response.status_code, response.json()) == (200, {})
        world.settle()


def hook(name, **fields):
    return {"hook_event_name": name, "session_id": "s", "prompt_id": "p", **fields}


def states():
    return list(Turn.objects.order_by("pk").values_list("state", flat=True))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("tools", ["responded"]),
        ("spawn", ["responded"]),
        ("background", ["responded"]),
        ("interrupt", ["cancelled", "cancelled"]),
        ("approve", ["responded", "cancelled"]),
        ("queued", ["responded", "responded", "cancelled"]),
        ("joined", ["responded", "responded"]),
        ("typed_ahead", ["responded", "responded"]),
        ("closed", ["cancelled"]),
    ],
)
def test_a_recorded_session_ends_as_it_did_and_raises_no_alarm(world, name, expected):
    play(world, recorded(name))
    world.wait(3600)
    assert states() == expected
    assert not set(world.activity()) & WARNINGS


def test_without_the_interrupt_hook_the_next_prompt_or_the_exit_cancels(world):
    play(world, recorded("interrupt", without=["Interrupt"]))
    assert states() == ["cancelled", "cancelled"]


def test_a_prompt_typed_too_late_to_join_begins_the_next_turn(world):
    play(world, recorded("typed_ahead"))
    assert Turn.objects.latest("pk").request == "And also this [case:tools]"


def test_tools_are_summarised_and_their_commands_and_output_are_not_kept(world):
    play(world, recorded("tools"))
    turn = Turn.objects.get()
    assert (turn.request, turn.agent, turn.chat) == ("Check the notes [case:tools]", "claude-code", None)
    calls = [(call.line, call.state == "ok") for call in turn.calls.order_by("started_at")]
    assert calls == [("Read notes.txt", True), ("List the archive", False)]
    stored = str([list(rows.objects.values()) for rows in (Event, TranslatorState, Turn, ToolCall)])
    assert "no-such-directory" not in stored and "All is well" not in stored
    assert Delivery.objects.get().text == "All is in order."


def test_a_turn_is_narrated(world):
    world.configure("/agents/claude-code", utility_model="utility")
    play(world, recorded("tools", until="PostToolUse"))
    world.wait(2)
    assert Turn.objects.get().narration.text.startswith("Checking the notes")


def test_a_background_sub_agent_stays_with_the_turn_that_began_it(world):
    play(world, recorded("queued", until="Stop"))
    assert states() == ["processing"]
    play(world, recorded("queued")[len(recorded("queued", until="Stop")) :])
    child = SubAgent.objects.get()
    assert (child.task, child.state, child.summary) == ("Audit the notes", "completed", "All is in order.")
    assert list(Turn.objects.order_by("pk").values_list("tool_calls", flat=True)) == [2, 0, 0]


def test_a_provider_error_fails_the_turn(world):
    play(world, recorded("error"))
    assert states() == ["error"] and "400" in Turn.objects.get().record.finish.error


def test_an_approval_may_take_hours_even_while_a_sub_agent_works(world):
    child = {"agent_id": "c", "agent_type": "Explore"}
    play(world, [hook("UserPromptSubmit", prompt="Go"), hook("SubagentStart", **child), hook("PermissionRequest")])
    play(world, [hook("PreToolUse", tool_use_id="t", tool_name="Read", **child), hook("SubagentStop", **child)])
    world.wait(5 * 3600)
    assert states() == ["waiting"]


@pytest.mark.parametrize("agent", [{}, {"agent_id": "c", "agent_type": "Explore"}], ids=["main", "sub-agent"])
@pytest.mark.parametrize(("ended", "state"), [("allowed", "waiting"), ("asked", "processing")])
def test_only_the_call_that_was_asked_about_ends_an_approval(world, agent, ended, state):
    calls = {url: {"tool_name": "WebFetch", "tool_input": {"url": url}, **agent} for url in ("allowed", "asked")}
    play(world, [hook("UserPromptSubmit", prompt="Go"), hook("SubagentStart", **agent)])
    play(world, [hook("PreToolUse", tool_use_id=url, **call) for url, call in calls.items()])
    play(world, [hook("PermissionRequest", **calls["asked"]), hook("PostToolUse", tool_use_id=ended, **calls[ended])])
    assert states() == [state]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("two_prompts", [*["processing"] * 5, *["waiting"] * 7, "processing", "responded"]),
        # No hook reports the refusal, so the wait lasts until Claude starts a tool other than a read.
        ("refused", [*["processing"] * 2, *["waiting"] * 4, *["processing"] * 2, "responded"]),
    ],
)
def test_the_state_after_each_hook_of_recorded_prompts(world, name, expected):
    seen = []
    for each in recorded(name):
        play(world, [each])
        seen += states()
    assert seen == expected


def fetch(event, url):
    identity = {} if event == "PermissionRequest" else {"tool_use_id": url}
    return hook(event, tool_name="WebFetch", tool_input={"url": url}, **identity)


ASKS_A, ASKS_B = ([fetch("PreToolUse", url), fetch("PermissionRequest", url)] for url in "ab")
BASH = {"tool_name": "Bash", "tool_input": {"command": "make"}}


@pytest.mark.parametrize(
    ("hooks", "state"),
    [
        ([*ASKS_A, fetch("PreToolUse", "b"), fetch("PostToolUse", "b")], "waiting"),
        ([*ASKS_A, *ASKS_B, fetch("PostToolUse", "b")], "waiting"),
        ([*ASKS_A, *ASKS_B, fetch("PostToolUse", "a")], "waiting"),
        ([*ASKS_A, *ASKS_B, fetch("PostToolUse", "b"), fetch("PostToolUse", "a")], "processing"),
        ([*ASKS_A, hook("PreToolUse", tool_use_id="c", **BASH)], "processing"),
        ([*ASKS_A, hook("PreToolUse", tool_use_id="c", tool_name="Agent")], "processing"),
        ([ASKS_A[0], fetch("PermissionRequest", "changed"), ASKS_B[0], fetch("PostToolUse", "b")], "waiting"),
        ([hook("PreToolUse", tool_use_id="c", **BASH), hook("PermissionRequest", **BASH), ASKS_A[0]], "processing"),
        ([*ASKS_A, hook("PreToolUse", tool_use_id="c", tool_name="Read", agent_id="unannounced")], "waiting"),
    ],
)
def test_a_prompt_outlasts_parallel_calls_but_not_one_that_shows_it_was_answered(world, hooks, state):
    play(world, [hook("UserPromptSubmit", prompt="Go"), *hooks])
    assert states() == [state]


def test_a_session_that_dies_is_noticed(world):
    play(world, recorded("tools", until="PostToolUse"))
    world.wait(605)
    assert states() == ["timeout"]


def test_an_interrupt_ends_a_foreground_sub_agent(world):
    hooks = recorded("spawn", until="SubagentStart")
    play(world, [*hooks, {**hooks[0], "hook_event_name": "Interrupt"}])
    assert (states(), SubAgent.objects.get().state) == (["cancelled"], "failed")


def test_an_idle_prompt_closes_a_turn_whose_ending_was_lost(world):
    play(world, [hook("UserPromptSubmit", prompt="Go"), hook("Notification", notification_type="idle_prompt")])
    assert states() == ["cancelled"]


def test_work_after_a_refused_stop_reopens_the_turn(world):
    stop = hook("Stop", last_assistant_message="Done.")
    play(world, [hook("UserPromptSubmit", prompt="Go"), stop, hook("PreToolUse", tool_use_id="t", tool_name="Read")])
    assert states() == ["processing"]
    play(world, [stop])
    assert states() == ["responded"]


def test_a_turn_whose_prompt_was_missed_still_shows(world):
    play(world, recorded("tools", without=["UserPromptSubmit"]))
    assert states() == ["responded"]


def test_huge_and_odd_payloads_are_taken_and_secrets_are_not_kept(world):
    secret, call = "sk-ant-A1b2C3d4E5f6G7h8I9j0", {"tool_use_id": "t", "tool_name": "Write"}
    play(
        world,
        [
            hook("UserPromptSubmit", prompt=f"Use {secret} \ud83d\0" + "word " * 200_000),
            hook("PreToolUse", tool_input={"file_path": "/a/big.txt", "content": "x" * (9 << 20)}, **call),
            hook("PostToolUse", tool_response="x" * (9 << 20), error={"odd": 1}, **call),
            hook("SomethingNew", session_id=None),
            hook("Stop", last_assistant_message=f"I used {secret}"),
        ],
    )
    assert [*ToolCall.objects.values_list("line", "state")] == [("Write big.txt", "ok")]
    assert secret not in str([list(rows.objects.values()) for rows in (Turn, Delivery, DeliveryText, ToolCall)])


def test_the_route_needs_an_ingest_token_and_a_session(world):
    assert world.client("read").post(ROUTE, json=hook("Stop")).status_code == 403
    assert "session_id" in world.ingest.post(ROUTE, json={"hook_event_name": "Stop"}).json()["detail"]


def test_minutes_of_thinking_or_compaction_are_no_stall(world):
    play(world, [hook("UserPromptSubmit", prompt="Think hard")])
    world.wait(300)
    assert states() == ["processing"]
    play(world, [hook("PreCompact")])
    world.wait(300)
    assert [*Turn.objects.values_list("reason", "tool_calls")] == [("compaction", 0)]
    play(world, [hook("PostCompact")])
    assert states() == ["processing"]


def log(*records):
    def attributes(fields):
        kinds = {str: "stringValue", int: "intValue", float: "doubleValue"}
        return [{"key": name, "value": {kinds[type(value)]: value}} for name, value in fields.items()]

    return {"resourceLogs": [{"scopeLogs": [{"logRecords": [{"attributes": attributes(each)} for each in records]}]}]}


def api_request(sequence, **fields):
    event = {"event.name": "api_request", "event.timestamp": "2026-03-01T10:00:00Z", "event.sequence": sequence}
    used = {"input_tokens": 10, "cache_read_tokens": 80, "cache_creation_tokens": 10, "output_tokens": 5}
    return {"session.id": "s", "prompt.id": "p", "model": "opus", "cost_usd": 0.25, **event, **used, **fields}


def test_the_log_gives_each_turn_its_usage_even_after_the_next_prompt(world):
    play(world, [hook("UserPromptSubmit", prompt="One"), hook("SubagentStart", agent_id="a", agent_type="Explore")])
    play(world, [hook("Stop"), hook("UserPromptSubmit", prompt="Two", prompt_id="q")])
    records = [api_request(1), api_request(2, agent_id="a", **{"prompt.id": "q"}), {"event.name": "user_prompt"}]
    records.append(api_request(3, **{"prompt.id": "never heard of"}))
    for _ in range(2):
        assert world.ingest.post("/claude-code/logs", json=log(*records)).status_code == 200
    assert list(Turn.objects.order_by("pk").values_list("input_tokens", "cost")) == [(200, 0.5), (0, None)]


@pytest.mark.parametrize("body", [{"resourceLogs": 1}, log(api_request(1, output_tokens=-1))])
def test_a_log_that_makes_no_sense_is_refused(world, body):
    play(world, [hook("UserPromptSubmit", prompt="One")])
    assert world.ingest.post("/claude-code/logs", json=body).status_code == 400
