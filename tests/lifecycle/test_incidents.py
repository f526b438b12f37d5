from datetime import timedelta

import pytest

from lifecycle import retention
from lifecycle.core.states import IncidentKind
from lifecycle.ledger import health, incidents, reconsider, routing, writing
from lifecycle.models import Activity, Delivery, Incident, Job, Source, Turn
from tests.lifecycle.incident_stories import BEAT, JOB, run_job, story
from tests.rig.discord import Fault


def causes():
    return set(incidents.unresolved().values_list("cause", flat=True))


def retry(world):
    delivery = Delivery.objects.get(phase="failed")
    with writing(delivery.source_id, world.clock.now()) as ledger:
        routing.retry(ledger, delivery.pk)
    world.wait(2)


def retire(world):
    with writing(Turn.objects.get().source_id, world.clock.now()) as ledger:
        health.retire(ledger)


def test_a_turn_that_goes_well_has_none(world):
    turn = world.ask()
    turn.tool()
    turn.answer()
    world.wait(60)
    assert story() == []


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        ({"type_": "turn.finished", "outcome": "cancelled"}, [("turn.timeout", "recovered")]),
        ({"type_": "reply", "text": "Here."}, [("turn.timeout", "recovered")]),
        ({"type_": "turn.finished", "outcome": "error"}, [("turn.timeout", "superseded"), ("turn.error", "")]),
    ],
)
def test_a_stall_ends_with_what_follows_it(world, event, expected):
    turn = world.ask(stall_seconds=2)
    world.wait(3)
    assert story() == [("turn.timeout", "")]
    turn.send(**event)
    assert story() == expected


def test_a_fault_that_was_handled_stays_resolved_until_it_happens_anew(world):
    turn = world.ask(approval_seconds=5)
    turn.send("waiting", on="approval")
    world.wait(4)
    assert story() == []
    world.wait(2)
    assert (story(), world.state(turn)) == ([("turn.approval", "")], "waiting")
    assert world.activity(turn)[-1] == "turn.approval"
    incidents.mark_handled(Incident.objects.all(), world.clock.now())
    turn.send("waiting", on="approval")
    world.wait(10)
    turn.tool()
    turn.send("waiting", on="approval")
    world.wait(6)
    turn.tool()
    assert story() == [("turn.approval", "handled"), ("turn.approval", "recovered")]


def test_an_error_ends_when_the_agent_works_again_and_not_when_someone_asks_again(world):
    turn = world.ask()
    turn.send("turn.finished", outcome="error")
    turn.send("message.received", text="Hello?", chat=turn.chat)
    assert story() == [("turn.error", "")]
    turn.send("turn.started")
    assert story() == [("turn.error", "recovered")]


def test_a_handled_turn_that_starts_and_fails_again_in_one_batch_is_a_new_incident(world):
    turn = world.ask()
    turn.send("turn.finished", outcome="error")
    incidents.mark_handled(Incident.objects.all(), world.clock.now())
    world.send(
        {"type": "turn.started", "turn": turn.key}, {"type": "turn.finished", "turn": turn.key, "outcome": "error"}
    )
    assert story() == [("turn.error", "handled"), ("turn.error", "")]


def test_a_lost_answer_is_one_incident_until_a_retry_brings_it(world):
    turn = world.ask()
    world.discord.faults.append(refusal := Fault(turn.channel, 403, times=1e9))
    turn.answer()
    world.wait(2)
    retry(world)
    assert story() == [("turn.undelivered", "")]
    refusal.times = 0
    retry(world)
    assert story() == [("turn.undelivered", "recovered")]


def test_a_lost_message_stays_though_a_later_one_answers_the_turn(world):
    turn = world.ask()
    world.discord.faults.append(Fault(turn.channel, 403, match="terms", times=1e9))
    turn.send("reply", kind="tool", text="The terms.")
    turn.send("turn.finished", outcome="ok")
    world.wait(2)
    assert story() == [("turn.undelivered", "")]
    turn.send("reply", text="I have sent them above.")
    world.wait(2)
    assert (world.state(turn), story()) == ("responded", [("delivery.failed", "")])


def test_a_withheld_answer_is_made_good_by_the_message_tool(world):
    turn = world.ask(visible_replies="message_tool_only")
    turn.answer()
    assert story() == [("turn.undelivered", "")]
    turn.send("reply", kind="tool", text="In other words.")
    world.wait(2)
    assert story() == [("turn.undelivered", "recovered")]


def test_a_withheld_answer_is_not_made_good_by_the_answer_to_a_later_request(world):
    turn = world.ask(visible_replies="message_tool_only")
    turn.answer()
    turn.send("message.received", text="Something else", chat=turn.chat, sender="2")
    turn.answer("About something else.", kind="tool")
    world.wait(2)
    assert (world.state(turn), story()) == ("responded", [("delivery.failed", "")])


def test_a_loss_that_was_handled_before_its_turn_ended_stays_handled(world):
    turn = world.ask()
    turn.send("reply.reported", text="Here.", outcome="failed")
    incidents.mark_handled(Incident.objects.all(), world.clock.now())
    turn.send("turn.finished", outcome="ok")
    assert (world.state(turn), story()) == ("undelivered", [("delivery.failed", "handled")])


def test_a_lost_answers_incident_follows_the_latest_report(world):
    turn = world.ask()
    turn.send("turn.finished", outcome="ok")
    for outcome in ("unknown", "failed", "withheld", "unknown"):
        turn.send("reply.reported", text="Here.", reply="r", outcome=outcome)
        assert story() == [("turn.undelivered", "")]
        assert Incident.objects.values_list("reason", "headline").get() == (outcome, world.row(turn).explanation)


def test_an_outage_across_chats_has_one_cause_and_ends_by_itself(world):
    turns = [world.ask() for _ in range(3)]
    world.discord.faults += [Fault(turn.channel, 503, times=1e9) for turn in turns]
    for turn in turns:
        turn.answer()
    world.wait(28)
    assert story() == []
    world.wait(4)
    assert (story(), len(causes())) == ([("delivery.delayed", "")] * 3, 1)
    assert world.activity().count("delivery.delayed") == 1
    world.discord.faults.clear()
    world.wait(15)
    assert story() == [("delivery.delayed", "recovered")] * 3


def test_a_message_has_one_incident_at_a_time_as_it_is_held_up_lost_and_retried(world):
    turn = world.ask()
    world.discord.faults.append(fault := Fault(turn.channel, 503, times=1e9))
    turn.answer()
    world.wait(32)
    fault.mode = 403
    world.wait(30)
    assert story() == [("delivery.delayed", "superseded"), ("turn.undelivered", "")]
    fault.mode = 503
    retry(world)
    world.wait(32)
    assert len(story()) == 2


def test_an_activity_channels_lost_posts_are_one_incident_until_one_arrives(world):
    room = world.channel()
    world.configure("/settings", activity_channel={"platform": "discord", "channel": room})
    world.discord.faults.append(refusal := Fault(room, 403, times=1e9))
    for times, resolution in ((1e9, ""), (1e9, ""), (0, "recovered")):
        refusal.times = times
        world.ask().answer()
        world.wait(10)
        assert story() == [("delivery.failed", resolution)]


def test_nobody_is_asked_to_approve_while_the_source_is_down(world):
    world.ask(approval_seconds=10).send("waiting", on="approval")
    world.send(BEAT)
    world.wait(15)
    assert story() == [("source.down", "")]


def test_our_restart_does_not_hide_an_outage(world):
    turn = world.ask()
    world.discord.faults.append(Fault(turn.channel, 503, times=1e9))
    turn.answer()
    world.be_down_for(40)
    assert story() == [("delivery.delayed", "")]


def test_a_dead_source_speaks_for_its_turns_and_jobs_until_it_is_back(world):
    world.ask(), world.ask()
    world.send(BEAT, JOB)
    world.wait(5)
    assert story() == [("source.down", "")]
    world.wait(620)
    assert (story()[1:], len(causes())) == ([("job.missed", "")], 1)
    world.send({**BEAT, "every": 600, "boot": "two"})
    assert story() == [("source.down", "recovered"), ("job.missed", ""), *[("turn.timeout", "")] * 2]
    assert len(causes()) == 1


def test_a_retired_source_troubles_nobody_until_it_is_heard_again(world):
    turn = world.ask()
    world.send(BEAT, JOB)
    world.wait(5)
    retire(world)
    world.wait(2000)
    assert (story(), world.state(turn)) == ([("source.down", "handled")], "error")
    world.send({**BEAT, "every": 6000})
    world.wait(640)
    assert story()[1:] == [("job.missed", "")]
    assert not Source.objects.exclude(retired_at=None)


def test_the_turns_that_retiring_closed_open_no_incident_once_the_source_is_back(world):
    turn = world.ask()
    retire(world)
    world.wait(10)
    world.send({**BEAT, "every": 6000})
    reconsider(world.clock.now(), turn.channel)
    assert (world.state(turn), story()) == ("error", [])


def test_retiring_leaves_every_lost_message_in_view(world):
    world.ask().send("reply.reported", text="Here.", outcome="failed")
    run_job(world, ok=True, delivery="failed", delivery_error="No such channel")
    retire(world)
    assert list(incidents.unresolved().order_by("pk").values_list("detail", flat=True)) == ["", "No such channel"]


def test_a_quiet_subagent_is_an_incident_until_it_speaks(world):
    turn = world.ask(stall_seconds=10)
    turn.send("subagent.spawned", subagent="a", task="Dig")
    for _ in range(3):
        world.wait(4)
        turn.tool()
    assert story() == [("subagent.stalled", "")]
    turn.send("tool.started", call="c", name="read", subagent="a")
    assert story() == [("subagent.stalled", "recovered")]


def test_an_incident_for_once_does_not_come_back(world):
    for _ in range(2):
        with writing(None, world.clock.now()) as ledger:
            incidents.open_incident(ledger, IncidentKind.SPEND_HIGH, "today", "Over budget.", once=True)
        incidents.mark_handled(Incident.objects.all(), world.clock.now())
    assert story() == [("spend.high", "handled")]


def test_retention_keeps_an_unhandled_incident_but_not_what_it_quoted(world):
    for error in ("handled", "forgotten"):
        world.ask().send("turn.finished", outcome="error", error=error)
    world.wait(10)
    incidents.mark_handled(Incident.objects.filter(detail="handled"), world.clock.now())
    while retention.prune_some(world.clock.now() + timedelta(days=2), timedelta(days=1)):
        pass
    assert not Turn.objects.exists()
    assert [(incident.state, incident.detail) for incident in Incident.objects.all()] == [("open", "")]


def test_retention_keeps_the_incident_of_a_lost_message_that_has_no_turn(world):
    lost = {"type": "reply.reported", "chat": {"platform": "discord", "channel": world.channel()}, "outcome": "failed"}
    world.send(*({**lost, "text": f"Memo {number}."} for number in range(12)))
    run_job(world, ok=True, delivery="failed")
    world.send({"type": "job.removed", "job": "backup"})
    while retention.prune_some(world.clock.now() + timedelta(days=2), timedelta(days=1)):
        pass
    assert (Delivery.objects.count(), Job.objects.count(), story()) == (10, 0, [("delivery.failed", "")] * 13)


def test_the_feed_says_once_how_long_we_were_away(world):
    world.be_down_for(5)  # too busy to patrol
    world.be_down_for(7200)
    world.wait(5)
    assert [item.headline for item in Activity.objects.all()] == ["openclaw-web is back after 2h away"]


def test_one_lost_answer_is_one_occurrence(world):
    chat = {"platform": "slack", "channel": "C1"}  # which has no bot token
    world.send(
        {"type": "message.received", "turn": "t", "text": "Hello", "chat": chat},
        {"type": "reply", "turn": "t", "text": "Hello."},
        {"type": "turn.finished", "turn": "t", "outcome": "ok"},
    )
    world.wait(3)
    assert [row["occurrences"] for row in world.get("/incidents")["results"]] == [1]
