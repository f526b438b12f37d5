"""Stalls, dead sources and sub-agents, as the asker and the operator see them."""

from datetime import timedelta

import pytest

from lifecycle.ledger import health, writing
from lifecycle.models import Source, SubAgent, Turn
from narration.tasks import deliver
from tests.rig.discord import Fault


def beat(world, every=1, **fields):
    world.send({"type": "heartbeat", "every": every, **fields})


def test_a_stall_warns_once_and_a_late_answer_clears_it(world):
    turn = world.ask(notify_timeout=True)
    turn.tool(title="Read the notes")
    world.wait(119)
    assert world.state(turn) == "processing"
    world.wait(2)
    assert (world.state(turn), turn.reactions()) == (("timeout", "stalled"), ["⚠️"])
    world.wait(3600)
    draft, notice = turn.shown()
    assert "Clawing" not in draft and "Last step: Read the notes" in draft and "gone quiet" in notice
    turn.answer()
    world.wait(2)
    assert (world.state(turn), turn.reactions()) == ("responded", ["✅"])
    assert world.activity(turn) == ["turn.started", "turn.timeout", "turn.recovered", "turn.responded"]


def test_life_clears_a_stall_and_the_next_one_warns_again(world):
    turn = world.ask(stall_seconds=5)
    world.wait(6)
    turn.tool(title="Read on")
    world.wait(1)
    assert (turn.reactions(), turn.shown()) == (["⏳"], ["Clawing…\n• Read on"])
    world.wait(6)
    assert world.activity(turn).count("turn.timeout") == 2


def test_a_slow_tool_is_named_with_its_time_and_raises_no_alarm(world):
    turn = world.ask()
    turn.send("tool.started", call="c", name="exec", title="Build the site")
    world.wait(485)
    assert "Still running after 8m: Build the site" in turn.shown()[0]
    turn.answer()
    assert world.activity(turn) == ["turn.started", "turn.responded"]


def test_waiting_is_explained_and_an_approval_is_never_a_stall(world):
    turn = world.ask()
    for on, words in (("queue", "Queued"), ("retry", "retrying"), ("approval", "approval")):
        turn.send("waiting", on=on)
        world.wait(2)
        assert words in turn.shown()[0]
    world.wait(5 * 3600)
    turn.tool()
    world.wait(5)
    turn.answer()
    assert world.activity(turn) == ["turn.started", "turn.approval", "turn.responded"]


def test_a_queued_turn_is_as_alive_as_the_work_ahead_of_it(world):
    ahead, queued = world.ask(), world.ask()
    queued.send("waiting", on="queue")
    for _ in range(6):
        ahead.tool()
        world.wait(60)
    assert world.state(queued) == "waiting"
    world.wait(300)
    assert world.state(queued) == world.state(ahead) == ("timeout", "stalled")


def test_silence_leaves_nothing_behind(world):
    turn = world.ask()
    turn.tool()
    world.wait(2)
    turn.answer("NO_REPLY")
    world.wait(600)
    assert (world.state(turn), turn.reactions(), turn.shown()) == ("silent", [], [])
    assert world.activity(turn) == ["turn.started"]


def test_changed_settings_reach_an_open_turn(world):
    turn = world.ask()
    world.configure("/settings", stall_seconds=3)
    world.wait(4)
    assert world.state(turn) == ("timeout", "stalled")


def test_our_own_absence_raises_no_alarm(world):
    turn = world.ask()
    beat(world, 10)
    world.send({"type": "job.scheduled", "job": "j", "name": "Report", "every": 60})
    world.be_down_for(900)
    world.wait(5)
    assert world.activity() == ["turn.started", "service.back"]
    world.wait(30)
    assert world.state(turn) == ("timeout", "source_down") and "job.missed" in world.activity()


def test_every_asker_is_told_when_the_source_dies_and_what_it_never_resumes_is_closed(world):
    resumed, lost = world.ask(), world.ask()
    resumed.send("tool.started", call="killed", name="exec")
    lost.send("waiting", on="queue")
    beat(world, boot="a")
    world.wait(4)
    for turn in (resumed, lost):
        assert (world.state(turn), turn.reactions()) == (("timeout", "source_down"), ["⚠️"])
        assert "offline" in turn.shown()[0]
    beat(world, 3600, boot="b")
    resumed.send("turn.started")
    world.wait(1)
    assert resumed.reactions() == ["⏳"] and len(resumed.calls("create")) == 1
    resumed.answer()
    world.wait(200)
    assert (world.state(resumed), world.state(lost)) == ("responded", "error")
    assert lost.shown()[0] == "Stopped before it finished." and "interrupted" in lost.shown()[1]
    assert [kind for kind in world.activity() if "source" in kind] == ["source.down", "source.up"]


def test_a_restart_too_quick_to_be_missed_still_interrupts(world):
    beat(world, 60, boot="a")
    turn = world.ask()
    beat(world, 60, boot="b")
    assert world.state(turn) == ("timeout", "source_down")


def test_a_source_that_was_only_cut_off_carries_on(world):
    turn = world.ask()
    beat(world, boot="a")
    world.wait(4)
    beat(world, boot="a")
    assert world.state(turn) == "processing"


def test_a_held_connection_tells_death_from_slowness(world):
    turn = world.ask()
    source = world.row(turn).source_id
    with writing(source, world.clock.now()) as ledger:
        health.connected(ledger, "socket", "a")
    world.wait(45)
    assert Source.objects.get(pk=source).health == "up"
    with writing(source, world.clock.now()) as ledger:
        health.disconnected(ledger, "socket")
    world.wait(4)
    assert world.state(turn) == ("timeout", "source_down")


def test_one_unreadable_turn_does_not_keep_the_others_from_their_deadlines(world, caplog):
    broken, sound = world.ask(stall_seconds=3), world.ask(stall_seconds=3)
    world.wait(1)
    Turn.objects.filter(key=broken.key).update(record_json="{}")
    world.wait(3)
    assert world.state(sound) == ("timeout", "stalled") and "put off" in caplog.text
    caplog.clear()


def spawn(turn, *names, **fields):
    for name in names:
        turn.send("subagent.spawned", subagent=name, task=f"Audit the {name}", **fields)


def test_one_child_finishes_and_the_other_goes_quiet(world):
    turn = world.ask()
    spawn(turn, "logs", "bills")
    turn.send("turn.finished", outcome="ok")
    world.wait(30)
    turn.send("subagent.finished", subagent="logs", ok=True, summary="Fine")
    world.wait(1)
    assert "1 of 2 done" in turn.shown()[0] and turn.reactions() == ["⏳"]
    world.wait(600)
    assert "Audit the bills (no word from it)" in turn.shown()[0]
    assert world.activity(turn)[-2:] == ["subagent.completed", "turn.timeout"]


def test_a_quiet_child_is_noticed_once_beside_a_busy_one(world):
    turn = world.ask()
    spawn(turn, "logs", "bills")
    spawn(turn, "archive", parent="logs")
    for _ in range(10):
        turn.tool(subagent="archive")
        world.wait(30)
    assert world.state(turn) == "processing" and world.activity(turn).count("subagent.stalled") == 1
    assert [child.key for child in SubAgent.objects.filter(quiet=True)] == ["bills"]
    turn.tool(subagent="bills")
    assert not SubAgent.objects.filter(quiet=True).exists()


def test_a_childs_end_is_told_in_the_thread_where_it_began(world):
    channel = world.channel(notify_subagents=True)
    here, there = (world.discord.new_thread(channel) for _ in range(2))
    turn = world.ask(channel=here, fields={"chat": {"platform": "discord", "channel": channel, "thread": here}})
    spawn(turn, "logs")
    other = world.ask(channel=there, fields={"chat": {"platform": "discord", "channel": channel, "thread": there}})
    turn.send("subagent.finished", subagent="logs", ok=True, summary="Two errors, @everyone")
    assert turn.shown() == ["Sub-agent completed: Audit the logs\nTwo errors, @\u200beveryone"]
    assert other.shown() == world.discord.shown(channel) == []


def test_a_send_that_resumes_before_the_watchdog_does_raises_no_alarm(world):
    turn = world.ask()
    world.working = False
    turn.send("reply", text="Working on it", kind="tool")
    world.tick()
    world.clock.moment += timedelta(minutes=10)
    deliver()
    assert (turn.shown(), world.activity(turn)) == (["Working on it"], ["turn.started"])


def test_only_a_reply_that_arrives_clears_overdue(world):
    turn = world.ask(timeout_seconds=5)
    world.wait(7)
    turn.send("reply", text="NO_REPLY", kind="tool")
    turn.send("reply", text="For you.", kind="tool", chat={"platform": "discord", "channel": world.channel()})
    turn.send("reply.reported", text="Lost", kind="tool", outcome="failed")
    assert world.state(turn) == ("timeout", "overdue")
    turn.send("reply", text="Nearly there", kind="tool")
    assert world.state(turn) == "processing"


def test_a_timeout_notice_that_is_overtaken_by_the_answer_is_dropped(world):
    turn = world.ask(stall_seconds=10, notify_timeout=True)
    world.discord.faults.append(Fault(turn.channel, 429, seconds=50))
    turn.tool()
    world.wait(20)
    turn.answer()
    world.wait(45)
    assert len(turn.shown()) == 1 and "turn.timeout" in world.activity(turn)


def test_a_stopped_turns_children_are_given_up_once_they_go_quiet(world):
    turn = world.ask()
    spawn(turn, "logs")
    turn.send("turn.finished", outcome="cancelled")
    world.wait(125)
    assert (world.state(turn), SubAgent.objects.get().state) == ("cancelled", "failed")


def test_a_lone_silent_sub_agent_goes_quiet_and_wakes(world):
    turn = world.ask(stall_seconds=5)
    turn.send("subagent.spawned", subagent="a", task="Audit")
    world.wait(6)
    assert turn.status()["subagents"][0]["quiet"] and "no word from it" in turn.shown()[0]
    turn.send("thought", subagent="a")
    assert not turn.status()["subagents"][0]["quiet"]


def test_a_sub_agents_late_dated_success_counts_after_we_gave_up(world):
    turn = world.ask(stall_seconds=5)
    turn.send("subagent.spawned", subagent="a", task="Audit")
    finished_at = world.clock.now().isoformat()
    turn.send("turn.finished", outcome="cancelled")
    world.wait(6)
    assert turn.status()["subagents"][0]["state"] == "failed"
    turn.send("subagent.finished", subagent="a", ok=True, summary="Clean", at=finished_at)
    assert [(each["state"], each["summary"]) for each in turn.status()["subagents"]] == [("completed", "Clean")]
    assert world.activity(turn)[-1] == "subagent.completed"


def test_a_sub_agents_work_does_not_end_its_parents_wait_for_approval(world):
    turn = world.ask(stall_seconds=5)
    turn.send("subagent.spawned", subagent="a", task="Audit")
    turn.send("waiting", on="approval")
    turn.tool(subagent="a")
    turn.send("subagent.finished", subagent="a", ok=True)
    world.wait(30)
    assert world.state(turn) == "waiting" and "approval" in turn.shown()[0]


def test_the_last_step_is_the_call_that_hangs(world):
    turn = world.ask(tool_stall_seconds=5)
    turn.send("tool.started", call="hung", name="exec", title="Restore the backup")
    turn.tool(title="Read the notes")
    world.wait(6)
    assert turn.shown()[0].endswith("Last step: Restore the backup")


def test_a_denied_call_is_not_called_failed(world):
    turn = world.ask()
    turn.send("tool.started", call="c", name="exec", title="Drop the table")
    turn.send("tool.finished", call="c", ok=False, denied=True)
    world.wait(2)
    assert turn.shown() == ["Clawing…\n• Drop the table (denied)"]


def test_the_asker_of_an_interrupted_turn_is_told_to_ask_again(world):
    world.send({"type": "heartbeat", "every": 600, "boot": "a"})
    turn = world.ask(progress=False)
    world.send({"type": "heartbeat", "every": 600, "boot": "b"})
    world.wait(200)
    assert turn.shown() == ["⚠️ The agent was interrupted and did not pick this up again. Please ask again."]


def test_a_tool_name_that_grows_when_redacted_is_stored(world):
    turn = world.ask()
    turn.tool("x" * 241 + " password=a1B2", ok=False)
    assert len(world.row(turn).calls.get(state="failed").name) <= 255


@pytest.mark.parametrize("late", ["old", "new"])
def test_a_late_heartbeat_interrupts_no_turn_of_the_new_process(world, late):
    beats = {boot: {"type": "heartbeat", "every": 600, "boot": boot} for boot in ("old", "new")}
    world.send({**beats["old"], "at": world.clock.now().isoformat()})
    for beat in beats.values():
        beat["at"] = world.clock.now().isoformat()
    world.send(beats["new" if late == "old" else "old"])
    turn = world.ask()
    world.send(beats[late])
    assert world.state(turn) == "processing"


@pytest.mark.parametrize(("boot", "state"), [("a", "waiting"), ("b", "error")])
def test_a_source_that_was_cut_off_may_send_other_events_before_its_heartbeat(world, boot, state):
    beat(world, boot="a")
    turn = world.ask()
    turn.send("waiting", on="approval")
    world.wait(4)
    world.ask()
    for _ in range(2):
        beat(world, every=600, boot=boot)
    world.wait(200)
    assert world.state(turn) == state


def test_a_batch_that_spans_a_restart_interrupts_only_the_earlier_processes_turns(world):
    old, new = ({"type": "heartbeat", "every": 600, "boot": boot} for boot in "ab")
    before, after = ({"type": "message.received", "turn": key, "text": "Hi"} for key in ("before", "after"))
    world.send(old, before, new, after)
    assert dict(Turn.objects.values_list("key", "reason")) == {"before": "source_down", "after": ""}


@pytest.mark.parametrize("busy", [{"type_": "tool.started", "name": "exec"}, {"type_": "waiting", "on": "compaction"}])
def test_a_sub_agent_is_not_quiet_while_its_descendant_may_be(world, busy):
    turn = world.ask()
    spawn(turn, "logs")
    spawn(turn, "archive", parent="logs")
    spawn(turn, "tapes", parent="archive")
    turn.send(call="c", subagent="tapes", **busy)
    world.wait(595)
    assert not SubAgent.objects.filter(quiet=True).exists() and "subagent.stalled" not in world.activity()
    world.wait(10)
    assert (world.state(turn), SubAgent.objects.filter(quiet=True).count()) == (("timeout", "stalled"), 3)


@pytest.mark.parametrize(
    ("ok", "resumes", "state"), [(False, False, "timeout"), (False, True, "responded"), (True, False, "responded")]
)
def test_a_sub_agent_that_a_restart_killed_leaves_its_turn_unanswered(world, ok, resumes, state):
    world.send({"type": "heartbeat", "every": 600, "boot": "one"})
    turn = world.ask()
    turn.send("subagent.spawned", subagent="s", task="Dig")
    turn.send("reply", text="I have started a helper.")
    turn.send("turn.finished", outcome="ok")
    world.send({"type": "heartbeat", "every": 600, "boot": "two"})
    turn.send("subagent.finished", subagent="s", ok=ok)
    if resumes:
        turn.send("turn.started")
        turn.answer()
    world.wait(130)
    assert (world.row(turn).state, turn.reactions()) == (state, ["✅" if state == "responded" else "⚠️"])


def test_a_killed_sub_agents_approval_is_not_awaited_once_the_turn_resumes(world):
    beat(world, every=600, boot="a")
    turn = world.ask()
    spawn(turn, "logs")
    turn.send("tool.started", call="c", name="exec", subagent="logs")
    turn.send("waiting", on="approval", subagent="logs")
    beat(world, every=600, boot="b")
    turn.send("turn.started")
    assert world.state(turn) == "processing"


def test_a_turn_that_a_restart_killed_is_not_revived_when_the_new_process_reconnects(world):
    beat(world, boot="a")
    turn = world.ask()
    beat(world, boot="b")
    world.wait(4)
    beat(world, every=600, boot="b")
    assert world.state(turn) == ("timeout", "source_down")
    world.wait(200)
    assert world.row(turn).reason == "interrupted"
