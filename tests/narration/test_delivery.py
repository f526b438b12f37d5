"""No answer is lost or doubled, whatever Discord or our own workers do."""

import re
from datetime import timedelta

import pytest

from lifecycle.ledger import routing, writing
from lifecycle.models import Delivery
from lifecycle.work import network
from narration import platforms
from narration.delivery.attempts import REPEAT_LABEL
from narration.delivery.sender import sender
from narration.progress.reconciler import reconciler
from tests.rig.discord import BOT, Fault

PLAN = "I will build the HTML page, with one section for each note."
WORDS = [f"w{i:05}" for i in range(1300)]


class Killed(BaseException):
    pass


def spoil(turn, mode, **options):
    turn.discord.faults.append(fault := Fault(turn.channel, mode, **options))
    return fault


def working(world, **options):
    turn = world.ask(**options)
    turn.tool()
    world.wait(2)
    return turn


def ends_well(world, turn, text=PLAN):
    assert [shown.split("\n-# ")[0] for shown in turn.shown()] == [text]
    assert (world.state(turn), turn.reactions()) == ("responded", ["✅"])


def die_in(monkeypatch, worker, *, after_the_call):
    """The next call that this worker makes is its last."""
    start = network.start

    def dying(call):
        if call.cr_code is not worker.kind.call.__code__:
            return start(call)
        monkeypatch.setattr(network, "start", start)
        start(call).result() if after_the_call else call.close()
        raise Killed

    monkeypatch.setattr(network, "start", dying)
    return pytest.raises(Killed)


@pytest.mark.parametrize("mode", [429, 500, 503, "drop"])
@pytest.mark.parametrize("seconds", [12, 600])
def test_an_answer_outlasts_a_fault(world, mode, seconds):
    turn = working(world)
    fault = spoil(turn, mode, match=PLAN, times=1e9)
    turn.answer(PLAN)
    world.wait(seconds)
    fault.times = 0
    world.wait(10 if seconds < 60 else 61)
    ends_well(world, turn)


def test_retries_come_every_ten_seconds_at_first_and_stop_after_an_hour(world):
    turn = working(world)
    spoil(turn, 503, match=PLAN, times=1e9)
    turn.answer(PLAN)
    world.wait(60)
    times = [call["t"] for call in turn.calls("create") if PLAN in call["content"]]
    assert max(b - a for a, b in zip(times, [*times[1:], world.clock.time()], strict=True)) <= 10
    assert "Still trying" in turn.shown()[0] and turn.reactions() == ["⏳"]
    world.wait(3700)
    assert (world.state(turn), Delivery.objects.get().state) == ("undelivered", "failed")


@pytest.mark.parametrize("landed", [True, False])
@pytest.mark.parametrize("downtime", [7, 900])
def test_a_worker_killed_in_the_send_loses_and_doubles_nothing(world, monkeypatch, landed, downtime):
    turn = working(world)
    with die_in(monkeypatch, sender, after_the_call=landed):
        turn.send("reply", text=PLAN)
    world.be_down_for(downtime)
    turn.send("turn.finished", outcome="ok")
    world.wait(2)
    ends_well(world, turn)


@pytest.mark.parametrize("finished_meanwhile", [True, False])
@pytest.mark.parametrize("downtime", [7, 900])
def test_a_worker_killed_while_posting_the_draft_leaves_no_orphan(world, monkeypatch, finished_meanwhile, downtime):
    turn = world.ask()
    turn.tool()
    with die_in(monkeypatch, reconciler, after_the_call=True):
        world.wait(2)
    if finished_meanwhile:
        turn.answer(PLAN)
    world.be_down_for(downtime)
    world.wait(2)
    if not finished_meanwhile:
        assert len(turn.shown()) == 1
        turn.answer(PLAN)
    world.wait(2)
    ends_well(world, turn)


def test_lost_tasks_are_made_up_for(world):
    world.working = False
    turn = working(world)
    turn.answer(PLAN)
    world.working = True
    world.wait(3)
    ends_well(world, turn)


def test_an_earlier_identical_answer_is_not_taken_for_this_one(world):
    first = world.ask()
    first.answer("Yes.")
    second = world.ask(channel=first.channel)
    fault = spoil(second, 503, times=1e9)
    second.answer("Yes.")
    world.wait(200)
    fault.times = 0
    world.wait(61)
    assert second.shown() == ["Yes.", "Yes."]


def test_where_history_is_unreadable_a_late_resend_says_that_it_may_be_a_repeat(world, monkeypatch):
    turn = world.ask()
    world.discord.unreadable.add(turn.channel)
    with die_in(monkeypatch, sender, after_the_call=True):
        turn.send("reply", text=PLAN)
    world.be_down_for(900)
    world.wait(2)
    assert turn.shown() == [PLAN, REPEAT_LABEL + PLAN]


def test_a_long_answer_resumes_at_the_part_that_failed(world):
    turn = working(world)
    spoil(turn, 429, match="w00400", seconds=3)
    spoil(turn, "drop", match="w00900")
    turn.answer(" ".join(WORDS))
    world.wait(20)
    assert re.findall(r"w\d+", " ".join(turn.shown())) == WORDS
    assert ["1 tool call" in text for text in turn.shown()] == [False] * 4 + [True]
    assert (Delivery.objects.get().state, len(Delivery.objects.get().message_ids)) == ("delivered", 5)


@pytest.mark.parametrize(("match", "state"), [("w00000", "failed"), ("w00400", "partial")])
def test_a_refusal_is_not_retried_until_an_admin_asks(world, match, state):
    turn = working(world)
    fault = spoil(turn, 403, match=match, times=1e9)
    turn.answer(" ".join(WORDS))
    world.wait(120)
    delivery = Delivery.objects.get()
    assert (delivery.state, world.state(turn), turn.reactions()) == (state, "undelivered", ["⚠️"])
    assert "Give the bot" in delivery.reason and turn.shown()[0].startswith("⚠️")
    assert sum(match in call["content"] for call in turn.calls("create")) == 1
    fault.times = 0
    with writing(delivery.source_id, world.clock.now()) as ledger:
        assert routing.retry(ledger, delivery.pk)
    world.wait(10)
    assert re.findall(r"w\d+", " ".join(turn.shown())) == WORDS and turn.reactions() == ["✅"]
    assert turn.read("context")["facts"] == []


def test_a_revoked_token_stops_all_calls_and_a_new_one_needs_no_restart(world, monkeypatch):
    monkeypatch.setenv("DISCORD_BOT_TOKEN", "old.bot.token")
    working(world)
    world.discord.revoked.add("old.bot.token")
    for _ in range(3):
        working(world).answer()
    world.wait(60)
    assert len(world.discord.calls(None)) == 2
    assert all("Set DISCORD_BOT_TOKEN" in delivery.reason for delivery in Delivery.objects.all())
    monkeypatch.setenv("DISCORD_BOT_TOKEN", "new.bot.token")
    turn = working(world)
    turn.answer(PLAN)
    world.wait(1)
    ends_well(world, turn)


def test_a_crowded_chat_stays_within_discords_limits(world):
    channel = world.channel()
    turns = [world.ask(channel=channel) for _ in range(12)]
    for turn in turns:
        turn.tool()
    world.wait(3)
    for turn in turns:
        turn.answer(PLAN)
    world.wait(20)
    assert {call["status"] for call in turns[0].calls()} == {200, 204}
    assert len(turns[0].shown()) == 12 and all(turn.reactions() == ["✅"] for turn in turns)


def test_a_turns_replies_arrive_in_order(world):
    turn = world.ask()
    spoil(turn, 503, match="One", times=3)
    for text in ("One", "Two", "Three"):
        turn.send("reply", text=text, kind="tool")
    world.wait(10)
    assert turn.shown() == ["One", "Two", "Three"]


def test_a_deleted_draft_or_request_never_costs_the_answer(world):
    turn = working(world)
    world.discord.messages.clear()
    turn.tool(title="More")
    world.wait(20)
    assert turn.shown() == []
    turn.answer(PLAN)
    world.wait(20)
    assert (len(turn.shown()), world.state(turn)) == (1, "responded")
    assert len(turn.calls("edit")) == 1 and len(turn.calls("reaction")) <= 3


def test_a_thread_that_refuses_edits_and_reactions_until_the_answer_reopens_it_ends_well(world):
    turn = working(world)
    faults = [spoil(turn, 400, kind=kind, times=1e9) for kind in ("edit", "reaction")]
    for i in range(5):
        turn.tool(title=f"Step {i}")
        world.wait(6)
    assert len(turn.calls("edit")) == 1
    for fault in faults:
        fault.times = 0
    turn.answer(PLAN)
    world.wait(2)
    ends_well(world, turn)


@pytest.mark.parametrize("kind", ["create", "edit", "delete", "reaction"])
@pytest.mark.parametrize("mode", [500, "drop"])
def test_the_chat_ends_clean_whichever_call_fails(world, kind, mode):
    turn = world.ask()
    spoil(turn, mode, kind=kind, times=3)
    for i in range(2):
        turn.tool(title=f"Step {i}")
        world.wait(6)
    turn.answer(PLAN)
    world.wait(20)
    ends_well(world, turn)


def test_stale_messages_expire_unsent_and_are_reported_once(world):
    world.working, chat = False, {"platform": "discord", "channel": world.channel()}
    world.send(*({"type": "reply", "chat": chat, "text": f"Report {n}"} for n in range(110)))
    for _ in range(2):
        world.be_down_for(15 * 3600)
        world.wait(3)
    assert world.discord.shown(chat["channel"]) == []
    assert world.activity() == ["service.back", "delivery.failed", "service.back"]


def test_a_notice_that_cannot_be_sent_is_one_alert_and_leaves_the_work_intact(world):
    turn = world.ask(notify_subagents=True)
    spoil(turn, 403, match="Sub-agent completed", times=1e9)
    turn.send("subagent.spawned", subagent="s", task="Audit")
    turn.send("subagent.finished", subagent="s", ok=True, summary="Fine")
    world.wait(5)
    assert world.row(turn).subagents.get().state == "completed" and Delivery.objects.get().can_retry
    assert world.activity(turn).count("delivery.failed") == 1


def give_up(turn, text=PLAN, **fields):
    turn.send("reply.reported", text=text, outcome="unknown", rescue=True, **fields)
    turn.send("turn.finished", outcome="ok")


def test_an_answer_that_its_agent_gave_up_on_is_rescued(world):
    turn = working(world)
    give_up(turn)
    world.wait(2)
    ends_well(world, turn)
    assert turn.read("context")["note"] == ""


@pytest.mark.parametrize("parts_landed", [1, 2, 3])
def test_a_rescue_sends_only_what_the_chat_lacks(world, parts_landed):
    turn, parts = world.ask(), [" ".join(WORDS[start : start + 100]) for start in (0, 100, 200)]
    for part in parts[:parts_landed]:
        world.discord.store(turn.channel, BOT, part + "\n-# 🛠️ 1 tool call · ⏱️ 3s" * (part == parts[-1]))
    give_up(turn, "\n".join(parts))
    world.wait(2)
    assert re.findall(r"w\d+", " ".join(turn.shown())) == WORDS[:300] and world.state(turn) == "responded"


def test_a_presumption_waits_for_the_real_report(world):
    proven, silent = world.ask(), world.ask()
    for turn in (proven, silent):
        give_up(turn, reply=turn.key, after=30)
    world.wait(20)
    assert (world.state(proven), proven.shown()) == ("processing", [])
    proven.send("reply.reported", text=PLAN, outcome="delivered", message="1", reply=proven.key)
    proven.send("reply.reported", text=PLAN, outcome="withheld", reply=proven.key, after=1)
    world.wait(20)
    assert (world.state(proven), proven.shown()) == ("responded", [])
    ends_well(world, silent)


def test_an_answer_for_a_platform_we_cannot_write_to_is_still_tracked(world):
    turn = world.ask(fields={"chat": {"platform": "signal", "channel": "1"}})
    give_up(turn)
    assert "signal" not in platforms.NAMES and world.state(turn) == "undelivered"
    assert "NOT delivered" in turn.read("context")["note"]


def test_an_answer_that_is_given_up_on_twice_is_rescued_once(world):
    turn = world.ask()
    for _ in range(2):
        give_up(turn)
        world.wait(2)
    ends_well(world, turn)


def test_a_proactive_message_from_long_ago_is_kept_but_not_posted(world):
    chat, written = {"platform": "discord", "channel": world.channel()}, world.clock.moment - timedelta(hours=15)
    world.send({"type": "reply", "chat": chat, "text": PLAN, "at": written.isoformat()})
    assert world.discord.shown(chat["channel"]) == [] and Delivery.objects.get().can_retry
