"""Cases that the scripted gateway does not produce, written as the plugin would report them."""

import json

import pytest
from django.db import OperationalError

from lifecycle.core import folding
from lifecycle.models import Activity, Delivery, Job, JobRun, SubAgent, Turn
from lifecycle.sources.openclaw.translate import translate
from lifecycle.sources.openclaw.translate.memory import Memory
from tests.openclaw.playback import Playback

SESSION = "agent:main:discord:channel:1"
HERE = {"session": SESSION, "platform": "discord", "account": "default", "to": "channel:1"}


@pytest.fixture
def bridge(world):
    return Playback(world)


def received(message, text="Hello", **more):
    return {"hook": "received", **HERE, "message": message, "text": text, "fingerprint": text, **more}


def prompt(run, text="Hello", **more):
    return {"hook": "prompt", "run": run, "session": SESSION, "fingerprint": text, **more}


def lifecycle(run, phase="end", **more):
    return {"hook": "lifecycle", "run": run, "session": SESSION, "phase": phase, **more}


def tool(run, name, phase="start", **more):
    return {"hook": "tool", "run": run, "phase": phase, "call": name + str(more.get("args")), "name": name, **more}


def sends(text, run="", success=True, **more):
    going = {**HERE, "text": text}
    return [
        {"hook": "payload", **going, "run": run, **more},
        {"hook": "sending", **going, "filtered": False},
        {"hook": "sent", **going, "success": success},
    ]


def answers(run, text="Done."):
    return [lifecycle(run, disposition="visible", text=text), *sends(text, run)]


def spawns(run, session, child, task):
    started = tool(run, "sessions_spawn", args={"task": task, "label": child})
    return [started, {"hook": "spawned", "session": session, "child": child, "label": child}]


@pytest.mark.parametrize("end", [{"disposition": "silent"}, {"disposition": "visible", "text": "NO_REPLY"}, {}])
def test_silence_is_no_withheld_reply(bridge, end):
    bridge.play([received("1"), prompt("a"), lifecycle("a", **end)])
    assert (bridge.turns(), bridge.reactions(), bridge.deliveries()) == (["silent"], [""], [])


def test_a_withheld_final_that_reads_as_empty(bridge):
    end = lifecycle("a", disposition="empty", code="message-tool-not-called", text="A plan.")
    assert bridge.play([received("1"), prompt("a"), end]).deliveries() == [("final", "withheld")]


def test_a_reply_that_another_plugin_cancels_is_withheld_and_never_rescued(bridge):
    bridge.play([received("1"), prompt("a"), *answers("a")[:2]], pause=20)
    bridge.play([{"hook": "heartbeat", "every": 2000}])
    assert (bridge.deliveries(), bridge.shown()) == ([("final", "withheld")], [])


def test_an_abort_is_not_made_an_error_by_what_follows(bridge):
    bridge.play([received("1"), prompt("a"), lifecycle("a", aborted=True), lifecycle("a", "error", error="Aborted")])
    assert (bridge.turns(), bridge.shown()) == (["cancelled"], [])


def test_running_out_of_time_is_an_error_and_a_restart_is_not(bridge):
    bridge.play([received("1"), prompt("a"), lifecycle("a", aborted=True, stop_reason="timeout")])
    bridge.play([received("2"), prompt("b"), lifecycle("b", aborted=True, stop_reason="restart")])
    assert bridge.turns() == ["error", "processing"]


def test_an_approval_may_take_hours(bridge):
    bridge.play([received("1"), prompt("a"), tool("a", "exec"), lifecycle("a", "waiting-approval")], pause=5 * 3600)
    assert bridge.turns("state", "reason") == [("waiting", "approval")]
    assert bridge.play([lifecycle("a", "approval-resolved")]).turns() == ["processing"]


def test_a_long_queue_is_no_stall_while_the_agent_works(bridge):
    bridge.play([received("1"), prompt("a"), received("2", "More", queue="followup")])
    bridge.play([{"hook": "pulse", "run": "a", "stream": "thinking", "at": n * 30_000} for n in range(10)])
    assert bridge.turns("state", "thoughts") == [("processing", 1), ("waiting", 0)]


def test_collected_messages_share_one_turn(bridge):
    more = [received(text, text, queue="collect") for text in "23"]
    bridge.play([received("1"), prompt("a"), *more, *answers("a"), prompt("b", "Queued…"), *answers("b", "Both.")])
    assert (bridge.turns(), bridge.reactions()) == (["responded"] * 2, ["✅"] * 3)


def test_a_message_that_came_too_late_to_steer_reopens_the_turn(bridge):
    bridge.play([received("1"), prompt("a"), received("2", "More"), *answers("a"), prompt("b", "More")])
    assert bridge.reactions() == ["⏳", "⏳"]
    assert bridge.play(answers("b", "And more.")).turns() == ["responded"]


def test_the_same_words_again_are_a_new_request(bridge):
    bridge.play([received("1"), prompt("a"), received("2", "Yes"), *answers("a")])
    bridge.play([received("3", "Yes"), prompt("b", "Yes"), *answers("b", "Again.")])
    assert bridge.turns() == ["responded"] * 2


def test_a_resumed_run_finds_its_turn_though_another_came_between(bridge):
    resumed = prompt("c", "", origin="internal_system", origin_tool="main_session_restart_recovery")
    later = [received("2", "Hello?"), prompt("b", "Hello?"), *answers("b"), resumed, *answers("c", "Resumed.")]
    bridge.play([received("1"), prompt("a"), *({**record, "boot": "next"} for record in later)])
    assert Delivery.objects.get(body__text="Resumed.").turn.request == "Hello"


def test_a_dropped_request_does_not_take_the_next_ones_run(bridge):
    bridge.play([received("1", "Lost")], pause=60)
    bridge.play([received("2"), prompt("a"), *answers("a")])
    assert bridge.turns() == ["cancelled", "responded"]


def test_people_who_share_a_conversation_keep_their_own_turns_and_notes(bridge):
    first, second = ({"to": f"user:{user}"} for user in "78")
    bridge.play([received("1", **first), prompt("a"), received("2", "Mine", **second)])
    bridge.play([lifecycle("a", disposition="visible", text="Private.")]).play([prompt("b", "Mine")])
    assert (bridge.turns("channel"), bridge.told("note")) == (["user:7", "user:8"], [])


def test_a_command_that_runs_the_model_gets_a_turn_but_no_rescue(bridge):
    assert bridge.play([received("1", "/skill report")]).turns() == []
    bridge.play([prompt("a", "Use the skill"), lifecycle("a"), *sends("Report.", "a", success=False)])
    assert (bridge.turns("request", "state"), bridge.shown()) == ([("/skill report", "undelivered")], [])


def test_a_slash_command_stays_private(bridge):
    bridge.play([received("1", "/skill pay", via="slash:3"), prompt("a"), tool("a", "read")])
    bridge.play([lifecycle("a", text="Salary"), *sends("Salary", "a", success=False)])
    assert (bridge.turns(), bridge.deliveries(), bridge.discord.log) == ([], [], [])


@pytest.mark.parametrize(("is_error", "state"), [(False, "responded"), (True, "error")])
def test_a_request_that_is_answered_without_a_run(bridge, is_error, state):
    bridge.play([received("1"), *sends("No key is set.", answering="1", is_error=is_error)])
    assert (bridge.turns(), bridge.shown()) == ([state], ["No key is set."])


def test_an_apology_gives_up_on_its_own_thread_only(bridge):
    for thread in ("1.1", "2.2"):
        place = {"platform": "slack", "to": "channel:C1", "session": thread}
        payload, sending, _ = ({**record, **place} for record in sends(f"For {thread}", thread))
        asked = [received(thread, thread=thread, **place), prompt(thread, session=thread), lifecycle(thread)]
        bridge.play([*asked, payload, {**sending, "thread": thread}], pause=1)
    apology = {**sending, "session": "", "thread": "1.1", "text": "I couldn’t confirm whether my previous reply"}
    assert bridge.play([apology]).turns("thread", "state") == [("1.1", "undelivered"), ("2.2", "processing")]


def test_blocks_attachments_and_asides(bridge):
    bridge.play(
        [received("1"), prompt("a"), *sends("Compacting", "a", is_notice=True), *sends("One", "a", kind="block")]
    )
    bridge.play([*sends("", "a", media=True), lifecycle("a", disposition="visible", text="One")])
    assert (bridge.turns(), [*Delivery.objects.values_list("body__text", flat=True)]) == (
        ["responded"],
        ["One", "[attachment]"],
    )


def test_a_proactive_message_survives_the_reset_that_its_answer_causes(bridge):
    bridge.play([received("1"), prompt("a"), *answers("a"), *sends("Shall I deploy?")[1:]])
    bridge.play(
        [received("2", "Yes"), {"hook": "session_ended", "session": SESSION, "reason": "daily"}, prompt("b", "Yes")]
    )
    assert "Shall I deploy?" in bridge.told("note")[0]


def test_nested_sub_agents_report_to_the_turn_that_began_them(bridge):
    bridge.play([received("1"), prompt("a"), *spawns("a", SESSION, "child", "Audit"), lifecycle("a", yielded=True)])
    bridge.play([prompt("c", session="child"), *spawns("c", "child", "grandchild", "Count")])
    bridge.play([received("2", "Other"), prompt("b", "Other"), *answers("b")])
    bridge.play([{"hook": "child_ended", "session": "grandchild", "outcome": "timeout"}, lifecycle("c", text="Fine")])
    bridge.play([prompt("d", "", origin="inter_session", origin_session="child"), *answers("d", "Audited.")])
    children = SubAgent.objects.order_by("pk").values_list("task", "parent", "state")
    assert [*children] == [("Audit", "", "completed"), ("Count", "child", "failed")]
    assert Delivery.objects.get(body__text="Audited.").turn.request == "Hello"


def test_stopping_the_sub_agents_ends_the_turn_that_waits_for_them(bridge):
    bridge.play([received("1"), prompt("a"), *spawns("a", SESSION, "child", "Audit"), lifecycle("a", yielded=True)])
    assert bridge.play([{"hook": "child_ended", "session": "child", "outcome": "killed"}]).turns() == ["cancelled"]


def test_only_jobs_that_should_have_run_are_missed(bridge, world):
    soon = round(world.clock.time() * 1000) + 60_000
    jobs = {
        "hourly": {"cron": "0 * * * *", "tz": "Asia/Tokyo"},
        "unusual": {"cron": "0 0 15W * ?", "next_run": soon},
        "once": {"next_run": soon},
        "done": {"next_run": soon},
        "disabled": {"every_ms": 60_000, "enabled": False},
        "on exit": {},
        "heartbeat": {"every_ms": 60_000, "does": "heartbeat"},
        "removed": {"every_ms": 60_000},
    }
    listed = [{"id": name, **job} for name, job in jobs.items()]
    bridge.play([{"hook": "jobs", "jobs": listed}, {"hook": "jobs", "jobs": listed[:-1]}], pause=60)
    run = {"hook": "job", "job": {"id": "done", "enabled": False}, "status": "ok", "delivery": "delivered"}
    bridge.play([{**run, "action": "started"}, {**run, "action": "finished"}], pause=2 * 3600)
    assert {*Activity.objects.filter(kind="job.missed").values_list("job__key", flat=True)} == {
        "hourly",
        "unusual",
        "once",
    }
    assert JobRun.objects.get(job__key="done").delivery == "unknown", "no message was seen"
    assert Job.objects.get(key="hourly").tz == "Asia/Tokyo"


def test_the_route_needs_an_ingest_token_and_a_batch(world):
    assert world.client("read").post("/openclaw/records", json={"boot": "b", "records": []}).status_code == 403
    refusal = world.ingest.post("/openclaw/records", json={"records": []})
    assert (refusal.status_code, refusal.json()["detail"]) == (400, "boot: Field required")


FALLBACK = "⚠️ OpenClaw couldn't produce or deliver a reply. Please try again."


@pytest.mark.parametrize("text", [FALLBACK, "Half an ans"])
def test_nothing_that_follows_an_abort_is_an_answer(bridge, text):
    bridge.play([received("1"), prompt("a"), tool("a", "read"), lifecycle("a", aborted=True), *sends(text, "a")])
    assert (bridge.turns(), bridge.reactions(), bridge.told("append")) == (["cancelled"], [""], [])


def test_openclaws_own_line_in_place_of_an_answer_is_an_error(bridge):
    bridge.play([received("1"), prompt("a"), tool("a", "read"), lifecycle("a"), *sends(FALLBACK, "a")])
    full = "This message was not queued because the session queue is full. Please try again."
    bridge.play([received("2", "More"), *sends(full, answering="2")])
    assert (bridge.turns(), bridge.reactions(), bridge.told("append")) == (["error"] * 2, ["⚠️"] * 2, [])


@pytest.mark.parametrize(("age_ms", "took"), [(180_000, "3m"), (-5000, "0s"), (10**10, "0s")])
def test_the_clock_starts_at_the_message(bridge, age_ms, took):
    bridge.play([received("1", age_ms=age_ms), prompt("a"), tool("a", "read"), *answers("a")])
    assert f"⏱️ {took}" in bridge.told("append")[0]
    assert bridge.turns() == ["responded"]


def numbered(records, first=1):
    return [{**record, "seq": seq, "at": 1_800_000_000_000} for seq, record in enumerate(records, first)]


def test_records_of_one_millisecond_keep_their_order():
    stored, times = {}, []
    for record in numbered([{"hook": "heartbeat", "every": 20}] * 1200, first=990):
        memory = Memory(stored.get)
        times += [event.at for event in translate("boot", [record], memory).events]
        stored.update(memory.changes())
    assert times == sorted(set(times)) and len(times) == 1200


def test_a_heartbeat_or_one_more_send_does_not_write_the_unconfirmed_texts_again():
    def bytes_written(records, first):
        memory = Memory(stored.get)
        translate("boot", numbered(records, first), memory)
        stored.update(memory.changes())
        return len(json.dumps(memory.changes()))

    stored = {}
    assert bytes_written([sends(f"{number} " + "x" * 5000)[1] for number in range(500)], 1) > 2_500_000
    assert bytes_written([{"hook": "heartbeat", "every": 20}], 1000) < 200
    assert bytes_written([sends("One more")[1]], 1001) < 150_000


def test_a_send_that_0_1_0_left_unconfirmed_is_still_rescued_on_time():
    chat = {"platform": "discord", "channel": "1"}
    send = {"key": "old:7", "at": 1_799_999_000_000, "chat": chat, "text": "Done.", "kind": "final", "turn": "t"}
    stored = {"outbox": {"sends": [{**send, "to": "channel:1", "rescue": True, "filtered": False, "waited": 1470}]}}
    stored["cursor boot"] = {"seq": 7}
    reports = []
    for record in numbered([{"hook": "heartbeat", "every": 20}] * 3, first=7):
        memory = Memory(stored.get)
        events = translate("boot", [record], memory).events
        reports.append([(event.reply, event.text, event.rescue) for event in events[1:]])
        stored.update(memory.changes())
    assert reports == [[], [], [("old:7", "Done.", True)]]
    assert "Done." not in str(stored)


@pytest.mark.parametrize(
    ("mode", "thread", "rescues"),
    [
        ("off", "", [True, True]),
        ("all", "1.1", [True, True]),
        ("first", "1.1", [True, False]),
        ("batched", "", [False] * 2),
    ],
)
def test_a_slack_reply_is_rescued_only_if_we_know_its_thread(mode, thread, rescues):
    records = [received("1.1", reply_mode=mode), prompt("a"), *sends("One", "a", False), *sends("Two", "a", False)]
    records = [{**record, "platform": "slack", "to": "team:T1:channel:C1"} for record in records]
    events = translate("boot", numbered(records), Memory({}.get)).events
    assert events[0].chat.place == ("slack", "C1", thread)
    assert [event.rescue for event in events if "could not confirm" in getattr(event, "error", "")] == rescues


def test_a_run_that_is_stopped_between_blocks_is_not_answered(bridge):
    block = sends("Let me look.", "a", kind="block")
    bridge.play([received("1"), prompt("a"), *block, tool("a", "exec"), lifecycle("a", aborted=True)])
    assert (bridge.turns(), bridge.reactions()) == (["cancelled"], [""])


@pytest.mark.parametrize("ends", [False, True])
def test_a_block_of_text_is_the_answer_only_once_its_run_ends(bridge, ends):
    block = sends("The first half.", "a", kind="block")
    bridge.play([received("1"), prompt("a"), *block, *[lifecycle("a")] * ends], pause=200)
    assert bridge.reactions() == ["✅" if ends else "⚠️"]


def test_a_denied_call_says_so(bridge):
    started = tool("a", "exec", args={"title": "Drop the table"})
    bridge.play([received("1"), prompt("a"), started, {**started, "phase": "result", "failed": True, "denied": True}])
    assert bridge.shown() == ["Clawing…\n• Drop the table (denied)"]


@pytest.mark.parametrize("run", ["a", ""], ids=["in a run", "before the run"])
def test_compaction_is_a_wait_and_no_stall(bridge, run):
    compaction = {"hook": "compaction", "run": run, "session": SESSION}
    bridge.play([received("1"), *([prompt("a")] if run else []), {**compaction, "phase": "start"}], pause=200)
    assert bridge.turns("state", "reason") == [("waiting", "compaction")]
    assert bridge.play([{**compaction, "phase": "end"}]).turns("reason") == [""]


def test_a_message_that_comes_during_a_compaction_waits_for_it(bridge):
    compaction = {"hook": "compaction", "session": SESSION, "phase": "start"}
    bridge.play([received("1"), prompt("a"), *answers("a"), compaction, received("2", "More")], pause=200)
    assert bridge.turns("state", "reason") == [("responded", ""), ("waiting", "compaction")]


def test_a_skipped_run_is_not_a_success(bridge):
    bridge.play(
        [{"hook": "job", "action": "finished", "job": {"id": "j"}, "status": "skipped", "error": "No provider"}]
    )
    assert list(Job.objects.get().runs.values_list("state", "summary")) == [("skipped", "Skipped: No provider")]


def test_an_approval_ends_only_with_the_work_of_whoever_waits(bridge):
    bridge.play([received("1"), prompt("a"), *spawns("a", SESSION, "child", "Audit"), prompt("c", session="child")])
    bridge.play([lifecycle("a", "waiting-approval"), tool("c", "read"), tool("c", "read", "result")], pause=900)
    assert bridge.turns("state", "reason") == [("waiting", "approval")]
    bridge.play([lifecycle("c", "waiting-approval"), lifecycle("a", "approval-resolved"), tool("a", "read")], pause=900)
    assert bridge.turns("state", "reason") == [("waiting", "approval")]
    assert bridge.play([lifecycle("c", "approval-resolved")]).turns() == ["processing"]


def test_parallel_calls_each_wait_for_their_own_approval(bridge):
    def asks(name):
        return [tool("a", name), lifecycle("a", "waiting-approval", call=tool("a", name)["call"])]

    def allows(name):
        return [lifecycle("a", "approval-resolved", call=tool("a", name)["call"]), tool("a", name, "result")]

    bridge.play([received("1"), prompt("a"), *asks("exec"), *asks("write"), tool("a", "read")], pause=700)
    assert bridge.turns("state", "reason") == [("waiting", "approval")]
    assert bridge.play(allows("write"), pause=700).turns("state", "reason") == [("waiting", "approval")]
    assert bridge.play(allows("exec")).turns() == ["processing"]


@pytest.mark.parametrize(("error", "status"), [(OverflowError, 200), (OperationalError, 503)])
def test_a_bad_record_blocks_no_other_and_an_outage_loses_none(bridge, monkeypatch, caplog, error, status):
    def apply(facts, event, *rest):
        if event.type == "tool.started" and event.name == "bad":
            raise error
        real(facts, event, *rest)

    real = folding.apply
    monkeypatch.setattr(folding, "apply", apply)
    records = numbered([received("1"), prompt("a"), tool("a", "bad"), tool("a", "read"), lifecycle("a")])
    response = bridge.client.post("/openclaw/records", json={"boot": "boot", "records": records})
    assert response.status_code == status
    assert bridge.turns("tool_calls") == ([1] if status == 200 else [])
    assert ("2" in response.json().get("answers", {})) == (status == 200), "the note is still given"
    assert ("Skipped a 'tool' record" in caplog.text) == (status == 200)
    caplog.clear()


@pytest.mark.parametrize(("end", "is_chosen"), [({"disposition": "silent"}, True), ({"disposition": "empty"}, False)])
def test_chosen_silence_is_told_from_an_empty_answer(world, bridge, end, is_chosen):
    bridge.play([received("1"), prompt("a"), lifecycle("a", **end)])
    assert bool(Turn.objects.get().record.silent_at) == is_chosen


def test_a_message_held_for_pairing_is_a_turn_and_nothing_is_said_to_its_sender(world, bridge):
    calls = len(world.discord.log)
    who = {"platform": "discord", "account": "default", "sender": "5", "sender_name": "Eve"}
    bridge.post({"hook": "pairing", "at": round(world.clock.time() * 1000), **who})
    world.wait(10)
    [turn] = world.get("/turns", q="eve", sender="5")["results"]
    assert (turn["state"], turn["reason"], turn["agent"]) == ("silent", "pairing", None)
    assert (world.activity(), world.discord.log[calls:]) == ([], [])
