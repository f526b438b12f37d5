"""What the bridge sent from the real gateway, played through the product. `RECORD_OPENCLAW=1` records them anew."""

import itertools
import re
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lifecycle.models import Activity, Job, JobRun, Source, SubAgent, ToolCall, Turn
from lifecycle.sources.openclaw import replay
from lifecycle.sources.openclaw.translate import translate
from lifecycle.sources.openclaw.translate.memory import Memory
from tests.openclaw.playback import Playback, recorded
from tests.openclaw.real import RECORDINGS
from tests.rig.discord import USER, Fault

NAMES = sorted(path.stem for folder in (RECORDINGS, replay.RECORDINGS) for path in folder.glob("*.jsonl"))
DELIVERED, WITHHELD = ("final", "delivered"), ("final", "withheld")


@pytest.fixture
def bridge(world):
    return Playback(world)


def until(records, **fields):
    """Those before the first that has these fields, and the rest."""
    head = [*itertools.takewhile(lambda record: not fields.items() <= record.items(), records)]
    assert len(head) < len(records)
    return head, records[len(head) :]


def refuse_answers(bridge, name):
    channel = next(r for r in recorded(name) if r["hook"] == "received")["to"].removeprefix("channel:")
    bridge.discord.faults.append(Fault(channel, 403, match="FINAL"))


def test_twenty_tools(bridge):
    bridge.play("tools")
    assert (bridge.turns("state", "thoughts", "tool_calls"), bridge.reactions()) == ([("responded", 2, 20)], ["✅"])
    [receipt] = bridge.told("append")
    assert receipt.startswith("\n-# 🧠 2 thoughts · 🛠️ 20 tool calls · ⏱️ ")
    assert bridge.told("offers")[-1][0][:40] == receipt[:40]
    assert (len(bridge.shown()), bridge.told("note")) == (1, [])
    assert Turn.objects.get().record.failures == 1, "a command that exits non-zero has failed"
    assert "⏱️" not in Turn.objects.get().deliveries.get().text


def test_a_parent_that_yields_stays_open_until_its_follow_up_answers(bridge):
    before, after = until(recorded("subagent"), hook="child_ended")
    bridge.play(before)
    assert (bridge.turns(), bridge.reactions(), bridge.deliveries()) == (["processing"], ["⏳"], [])
    bridge.play(after)
    assert (bridge.turns("state", "tool_calls"), bridge.deliveries()) == ([("responded", 6)], [DELIVERED])
    assert len(bridge.told("append")) == 1, "the holding line gets no receipt"
    child = SubAgent.objects.get()
    assert (child.state, child.task[:22], child.summary[:9]) == ("completed", "Audit the dependencies", "Two of 41")


@pytest.mark.parametrize("name", ["thread", "auto-thread", "direct"])
def test_threads_and_direct_messages(bridge, name):
    bridge.play(name)
    assert (bridge.turns("state", "direct"), bridge.reactions()) == ([("responded", name == "direct")], ["✅"])
    assert bridge.turns("channel") == [f"user:{USER['id']}" if name == "direct" else bridge.channel]


@pytest.mark.parametrize("place", ["direct", "group", "topic"])
def test_telegram(bridge, place):
    [(state, channel, thread, direct)] = bridge.play(f"telegram-{place}").turns("state", "channel", "thread", "direct")
    assert (state, channel.lstrip("-").isdecimal()) == ("responded", True)
    assert (bool(thread), direct) == (place == "topic", place == "direct")


@pytest.mark.parametrize("place", ["channel", "thread", "direct", "direct-thread"])
@pytest.mark.parametrize("account", ["default", "grid"])
def test_on_slack_a_lost_answer_is_looked_for_where_openclaw_put_it(account, place):
    """The grid account has `replyToMode: "first"`, and so answers in a new thread."""
    records = recorded(f"slack-{account}-{place}")
    asked, events = next(record for record in records if record["hook"] == "received"), translated([records])
    [chat] = [event.chat for event in events if event.type == "message.received"]
    assert re.fullmatch(r"user:U0ASKER" if "direct" in place else r"C\d+", chat.channel)
    assert chat.thread == (asked["reply_to"] if "thread" in place else asked["message"] if account == "grid" else "")
    reports = [event for event in events if event.type == "reply.reported"]
    assert {(report.kind, report.reply) for report in reports} == {("final", reports[0].reply)}
    assert (reports[-1].outcome, reports[-1].rescue) == ("unknown", True)


def test_on_slack_a_message_in_a_thread_of_a_direct_chat_joins_the_turn_outside_it(bridge):
    assert bridge.play("slack-steered").turns("state", "thread") == [("responded", "")]


def test_a_steering_message_joins_the_turn(bridge):
    assert (bridge.play("steered").turns(), bridge.reactions()) == (["responded"], ["✅", "✅"])


def test_a_queued_message_waits_in_a_turn_of_its_own(bridge):
    before, after = until(recorded("queued"), phase="end")
    assert bridge.play(before, pause=0).turns("state", "reason") == [("processing", ""), ("waiting", "queue")]
    assert bridge.play(after).turns("state", "tool_calls") == [("responded", 4), ("responded", 0)]


def test_commands_get_nothing_and_stop_cancels(bridge):
    bridge.play("commands")
    assert (bridge.turns(), bridge.reactions(), bridge.deliveries()) == (["cancelled"], ["", "", ""], [])


def test_a_denied_approval(bridge):
    before, after = until(recorded("denied"), phase="approval-resolved")
    assert bridge.play(before, pause=0).turns("state", "reason") == [("waiting", "approval")]
    assert (bridge.play(after).turns(), ToolCall.objects.get().state) == (["responded"], "denied")


def test_an_aborted_run_gets_no_tick(bridge):
    assert (bridge.play("aborted").turns(), bridge.reactions()) == (["cancelled"], [""])


def test_a_request_waits_for_a_compaction(bridge):
    before, after = until(recorded("compaction"), hook="compaction", phase="end")
    assert bridge.play(before, pause=0).turns("state", "reason") == [("responded", ""), ("waiting", "compaction")]
    assert bridge.play(after).turns() == ["responded", "responded"]


def test_chatter_gets_nothing(bridge):
    assert (bridge.play("ambient").reactions(), bridge.deliveries()) == (["", "✅"], [("tool", "delivered")])


def test_a_heartbeat_opens_no_turn(bridge):
    assert (bridge.play("heartbeat").turns(), Job.objects.count()) == ([], 0)


def test_a_turn_on_openclaws_own_page_is_on_the_dashboard_only(bridge):
    assert bridge.play("web-page").turns("state", "platform") == [("responded", "")]


def test_two_agents_answer_one_message(bridge):
    turns = bridge.play("two-agents").turns("agent", "account", "state", "tool_calls")
    assert sorted(turns) == [("helper", "ops", "responded", 4), ("main", "", "responded", 4)]


def test_an_account_without_a_token_is_only_observed(bridge):
    records = recorded("two-agents")
    runs = {record.get("run") for record in records if ":helper:" in record.get("session", "")} - {None}
    theirs = [record for record in records if record.get("account") == "ops" or record.get("run") in runs]
    assert bridge.play(theirs).turns("account", "state") == [("ops", "responded")]
    assert (bridge.discord.log, bridge.told("append")) == ([], [])


@pytest.mark.parametrize("name", ["given-up", "impatient"])
def test_a_lost_answer_is_delivered_once_and_the_apology_dropped(bridge, name):
    bridge.play(name)
    assert (bridge.reactions(), bridge.told("cancel"), bridge.deliveries()) == (["✅"] * 2, [True], [DELIVERED] * 2)
    assert [text.count("🛠️") for text in bridge.shown()] == [name == "given-up", 0]


def test_an_answer_that_landed_unconfirmed_is_not_repeated(bridge):
    before, after = until(recorded("given-up"), success=False)
    bridge.play(before, pause=0).enact({**after[0], "success": True})
    assert (bridge.play(after).reactions(), len(bridge.shown())) == (["✅"] * 2, 2)


def test_an_answer_that_openclaw_may_still_send_is_left_to_it_until_it_must_have_stopped(bridge):
    before, _ = until(recorded("given-up"), success=False)
    bridge.play(before, pause=50)
    assert (bridge.turns(), bridge.reactions()) == (["undelivered"], ["⚠️"])
    assert "FINAL" not in str(bridge.play([{"hook": "heartbeat", "every": 23 * 60}]).shown())
    assert (bridge.play([{"hook": "heartbeat", "every": 3 * 60}]).reactions(), len(bridge.shown())) == (["✅"], 1)


def test_a_refused_answer_is_in_the_note_until_a_reset(bridge):
    refuse_answers(bridge, "refused")
    bridge.play("refused")
    assert (bridge.reactions(), bridge.told("cancel")) == (["⚠️", "✅", "", "✅"], [])
    assert ["NOT delivered" in note for note in bridge.told("note")] == [True]


def test_a_withheld_proposal_and_a_proactive_send_are_in_every_later_note(bridge):
    bridge.play("withheld")
    assert bridge.reactions() == ["⚠️", "✅", "✅", "✅"]
    assert bridge.deliveries().count(WITHHELD) == 1, "OpenClaw's retry is the same reply"
    notes = [note for note in bridge.told("note") if "Deploys stop at noon" in note]
    assert len(notes) >= 2 and all("old backups" in note and "NOT delivered" in note for note in notes)


def test_a_rescue_never_bypasses_another_plugins_filter(bridge):
    bridge.play("filtered")
    assert bridge.reactions()[:3] == ["✅", "✅", "⚠️"]
    assert [answer["cancel"] for answer in bridge.answers if "cancel" in answer] == [True, False]
    assert "Another password is [censored]." in bridge.shown()
    assert "swordfish" not in str(bridge.discord.log)


def test_a_provider_outage_waits_and_then_fails_in_one_message(bridge):
    before, after = until(recorded("provider-outage"), phase="error")
    assert bridge.play(before, pause=0).turns("state", "reason") == [("waiting", "retry")]
    assert (bridge.play(after).turns(), bridge.deliveries()) == (["error"], [("error", "delivered")])


def test_after_a_crash_the_same_turn_carries_on(bridge):
    bridge.play("crash")
    assert (bridge.turns(), bridge.reactions(), bridge.deliveries()) == (["responded"], ["✅"], [DELIVERED])
    assert "Clawing" not in str(bridge.shown())


def test_a_job_runs_and_its_message_reaches_the_chats_next_turn(bridge):
    bridge.play("job", pause=3600)
    assert {*JobRun.objects.values_list("state", "delivery")} == {("ok", "delivered")}
    assert not Activity.objects.filter(kind="job.missed"), "it was disabled"
    assert (len(bridge.turns()), "Two checklist items" in bridge.told("note")[0]) == (1, True)


def test_a_token_kept_to_other_channels_records_nothing_and_is_not_refused(world):
    bridge = Playback(world, world.client("ingest", channels=["1"])).play("tools")
    assert (bridge.turns(), any(bridge.answers)) == ([], False)


@pytest.mark.parametrize("name", ["tools", "subagent"])
def test_the_demo_can_play_a_turn_again_and_again(world, name):
    source = Source.objects.create(name="demo").pk
    yesterday = world.clock.now() - timedelta(days=1)
    replay.replay(name, source, channel="1", start=yesterday)
    replay.replay(name, source, channel="1", chat_name="#ops", sleep=world.wait)
    assert Playback.turns() == ["responded"] * 2
    assert abs(Turn.objects.earliest("pk").opened_at - yesterday) < timedelta(seconds=1)


def translated(batches):
    stored, events = {}, []
    for batch in batches:
        for boot, records in itertools.groupby(batch, lambda record: record.get("boot")):
            memory = Memory(stored.get)
            events += translate(str(boot), records, memory).events
            stored.update(memory.changes())
    return events


@pytest.mark.parametrize("name", NAMES)
def test_batching_and_resending_change_nothing(name):
    records = recorded(name)
    overlapping = [records[max(0, end - 3) : end] for end in range(1, len(records) + 1)]
    assert translated(overlapping) == translated([records])


JUNK = st.sampled_from([None, "", "x" * 300, "user:", "/queue", "#1", -1, 0, 10**15, 1e308, True, [], {}, {"id": 1}])


@settings(max_examples=300)
@given(st.sampled_from(NAMES), st.data())
def test_damaged_or_missing_records_never_stop_the_rest(name, data):
    records = recorded(name)
    for _ in range(data.draw(st.integers(1, 6))):
        record = records[data.draw(st.integers(0, len(records) - 1))]
        record[data.draw(st.sampled_from(sorted(record)))] = data.draw(JUNK)
    last = {"boot": "next", "seq": 1, "at": 1_800_000_000_000, "hook": "heartbeat", "every": 20}
    assert translated([[*records, last]])[-1].type == "heartbeat"
