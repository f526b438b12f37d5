from datetime import timedelta
from itertools import permutations

import pytest

from lifecycle import retention
from lifecycle.core.states import IncidentKind
from lifecycle.ledger import health, incidents, reconsider, routing, writing
from lifecycle.models import Activity, Delivery, Incident, Job, Source, Turn
from tests.rig.discord import Fault

BEAT = {"type": "heartbeat", "every": 1, "boot": "one"}
JOB = {"type": "job.scheduled", "job": "backup", "name": "Backup", "every": 600, "grace": 10}


def story():
    """Each incident's kind, and how it ended."""
    return list(Incident.objects.order_by("pk").values_list("kind", "resolution"))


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


def run_job(world, **fields):
    world.send({"type": "job.started", "job": "backup"}, {"type": "job.finished", "job": "backup", **fields})
    world.wait(3)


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


def test_an_approval_that_follows_another_in_one_batch_has_its_own_wait(world):
    turn = world.ask(approval_seconds=5)
    wait = {"type": "waiting", "turn": turn.key, "on": "approval"}
    world.send(wait)
    world.wait(6)
    world.send({"type": "thought", "turn": turn.key}, wait)
    assert story() == [("turn.approval", "recovered")]
    world.wait(6)
    assert story()[1:] == [("turn.approval", "")]


@pytest.mark.parametrize(
    ("first", "second"),
    [({"subagent": "a"}, {"subagent": "b"}), ({}, {"subagent": "b"}), ({"subagent": "a"}, {}), ({}, {})],
)
def test_approvals_that_overlap_each_have_an_incident(world, first, second):
    turn = world.ask(approval_seconds=5)
    for key in "ab":
        turn.send("subagent.spawned", subagent=key, task="Dig")
    turn.send("tool.started", call="1", name="exec", **first)
    turn.send("tool.started", call="2", name="exec", **second)
    turn.send("waiting", on="approval", call="1", **first)
    world.wait(6)
    incidents.mark_handled(Incident.objects.all(), world.clock.now())
    turn.send("waiting", on="approval", call="2", **second)
    world.wait(4)
    assert story() == [("turn.approval", "handled")]
    world.wait(2)
    turn.send("tool.finished", call="1", ok=True)
    assert story()[1:] == [("turn.approval", "")]
    turn.send("tool.finished", call="2", ok=True)
    assert story()[1:] == [("turn.approval", "recovered")]


@pytest.mark.parametrize("subagent", ["", "a"])
@pytest.mark.parametrize("ending", [{"type_": "wait.ended"}, {"type_": "tool.finished", "ok": True}])
def test_settling_the_later_of_two_parallel_approvals_leaves_the_earlier_open(world, subagent, ending):
    turn = world.ask(approval_seconds=5)
    if subagent:
        turn.send("subagent.spawned", subagent=subagent, task="Dig")
    for call in "12":
        turn.send("tool.started", call=call, name="exec", subagent=subagent)
        turn.send("waiting", on="approval", call=call, subagent=subagent)
    world.wait(6)
    turn.send(**ending, call="2", subagent=subagent)
    world.wait(700)
    assert (story(), world.state(turn)) == ([("turn.approval", ""), ("turn.approval", "recovered")], "waiting")
    turn.send(**ending, call="1", subagent=subagent)
    assert (story(), world.state(turn)) == ([("turn.approval", "recovered")] * 2, "processing")


@pytest.mark.parametrize("call", ["a", ""])
@pytest.mark.parametrize("subagent", ["", "s"])
def test_an_approval_dies_with_its_process_whatever_the_next_one_says_first(world, subagent, call):
    world.send({**BEAT, "every": 600})
    turn = world.ask(approval_seconds=5)
    turn.send("subagent.spawned", subagent="s", task="Dig")
    if call:
        turn.send("tool.started", call=call, name="exec", subagent=subagent)
    turn.send("waiting", on="approval", call=call, subagent=subagent)
    world.send({**BEAT, "every": 600, "boot": "two"})
    turn.send("turn.alive")
    world.wait(10)
    assert world.state(turn) == "processing" and not Incident.objects.filter(kind="turn.approval").exists()


@pytest.mark.parametrize(
    ("again", "state"),
    [({"type_": "waiting", "on": "approval"}, "waiting"), ({"type_": "tool.started", "name": "exec"}, "processing")],
)
def test_a_new_process_can_take_up_a_killed_call_or_its_approval(world, again, state):
    world.send({**BEAT, "every": 600})
    turn = world.ask()
    turn.send("tool.started", call="a", name="exec")
    turn.send("waiting", on="approval", call="a")
    world.send({**BEAT, "every": 600, "boot": "two"})
    turn.send(**again, call="a")
    world.wait(300)
    assert world.state(turn) == state


@pytest.mark.parametrize("is_late", [False, True])
@pytest.mark.parametrize(
    "unfinished", [{"type_": "tool.started", "name": "exec"}, {"type_": "waiting", "on": "approval"}]
)
def test_a_reply_from_before_a_restart_is_no_answer_if_there_was_more_to_do(world, unfinished, is_late):
    world.send({**BEAT, "every": 600})
    turn, earlier = world.ask(), world.clock.now().isoformat()
    turn.send(**unfinished, call="a")
    turn.send("reply", text="May I drop the table?")
    world.send({**BEAT, "every": 600, "boot": "two"})
    turn.send("turn.alive", at=earlier if is_late else None)
    world.wait(130)
    assert (world.state(turn), turn.reactions()) == (("timeout", "stalled"), ["⚠️"])


def test_a_wait_that_is_reported_again_with_its_call_keeps_its_incident(world):
    turn = world.ask(approval_seconds=5)
    turn.send("tool.started", call="a", name="exec")
    for call in ("", "a", ""):
        turn.send("waiting", on="approval", call=call)
        world.wait(6)
    turn.send("wait.ended", call="a")
    assert (story(), world.state(turn)) == ([("turn.approval", "recovered")], "processing")


def test_a_reply_that_asks_for_approval_is_no_answer_when_the_agent_goes_down(world):
    turn = world.ask(approval_seconds=5)
    turn.send("reply", text="May I drop the table?")
    turn.send("waiting", on="approval")
    world.wait(6)
    world.send(BEAT)
    world.wait(5)
    assert (world.state(turn), turn.reactions()) == (("timeout", "source_down"), ["⚠️"])
    assert story()[0] == ("turn.approval", "superseded")


def test_calls_that_are_asked_about_before_they_start_each_have_an_incident(world):
    turn = world.ask(approval_seconds=5)
    for call in "ab":
        turn.send("waiting", on="approval", call=call)
        world.wait(6)
    turn.send("wait.ended", call="b")
    assert story() == [("turn.approval", ""), ("turn.approval", "recovered")]


def test_a_subagents_approval_ends_though_its_next_follows_in_one_batch(world):
    turn = world.ask(approval_seconds=5)
    turn.send("subagent.spawned", subagent="a", task="Dig")
    wait = {"type": "waiting", "turn": turn.key, "on": "approval", "subagent": "a"}
    world.send(wait)
    world.wait(6)
    world.send({"type": "thought", "turn": turn.key, "subagent": "a"}, wait)
    assert story() == [("turn.approval", "recovered")]
    world.wait(6)
    assert story()[1:] == [("turn.approval", "")]


def test_an_approval_that_was_handled_stays_handled_through_an_outage(world):
    world.ask(approval_seconds=1).send("waiting", on="approval")
    world.wait(2)
    incidents.mark_handled(Incident.objects.all(), world.clock.now())
    world.send(BEAT)
    world.wait(5)
    world.send({**BEAT, "every": 600})
    world.wait(5)
    assert story() == [("turn.approval", "handled"), ("source.down", "recovered")]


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


def test_a_jobs_failures_in_a_row_are_one_incident(world):
    run_job(world, ok=False), run_job(world, ok=False)
    assert Incident.objects.get().occurrences == 2
    incidents.mark_handled(Incident.objects.all(), world.clock.now())
    world.send(JOB, {"type": "job.started", "job": "backup"})
    assert story() == [("job.failed", "handled")]
    run_job(world, ok=False)
    run_job(world, ok=True, delivery="failed")
    run_job(world, ok=True)
    assert story() == [("job.failed", "handled"), ("job.failed", "recovered"), ("delivery.failed", "")]


def report_earlier_run(world, minutes, ok):
    at = world.clock.now() - timedelta(minutes=minutes)
    world.send({"type": "job.finished", "job": "backup", "ok": ok, "at": at.isoformat()})


def test_a_late_report_of_an_earlier_failure_does_not_bring_back_a_handled_incident(world):
    run_job(world, ok=False)
    incidents.mark_handled(Incident.objects.all(), world.clock.now())
    report_earlier_run(world, 60, ok=False)
    assert story() == [("job.failed", "handled")]


def test_a_failure_that_is_reported_after_we_gave_up_on_a_run_is_news(world):
    world.send({"type": "job.started", "job": "backup"})
    world.wait(2 * 3600)
    incidents.mark_handled(Incident.objects.all(), world.clock.now())
    world.send({"type": "job.finished", "job": "backup", "ok": False})
    assert story() == [("job.failed", "handled"), ("job.failed", "")]


@pytest.mark.parametrize(
    ("act", "expected"),
    [
        (incidents.mark_handled, [("job.failed", "handled"), ("job.missed", "recovered")]),
        (incidents.acknowledge, [("job.failed", "superseded"), ("job.missed", "superseded"), ("job.failed", "")]),
    ],
)
def test_a_withdrawn_miss_brings_back_the_failure_before_it_unless_that_was_handled(world, act, expected):
    world.send(JOB)
    due = world.clock.now() + timedelta(seconds=600)
    run_job(world, ok=False)
    act(Incident.objects.all(), world.clock.now())
    world.wait(700)
    world.send({"type": "job.started", "job": "backup", "at": due.isoformat()})
    assert story() == expected


def test_a_skipped_run_is_no_recovery_from_a_failure(world):
    world.send(JOB)
    run_job(world, ok=False), run_job(world, ok=True, skipped=True)
    assert story() == [("job.failed", "")]
    assert world.get("/jobs")["results"][0]["state"] == "skipped"
    assert Activity.objects.latest("pk").headline == "Backup skipped its run"
    world.wait(700)
    run_job(world, ok=True, skipped=True)
    assert story() == [("job.failed", "superseded"), ("job.missed", "recovered"), ("job.failed", "")]
    Job.objects.get().runs.exclude(state="skipped").delete()  # as retention does
    run_job(world, ok=True, skipped=True)
    assert story()[-1] == ("job.failed", "")


def test_a_skipped_run_ends_a_series_of_misses(world):
    world.send(JOB)
    world.wait(700)
    run_job(world, ok=True, skipped=True)
    world.wait(700)
    assert story() == [("job.missed", "recovered"), ("job.missed", "")]
    assert Incident.objects.latest("pk").occurrences == 1


def test_each_of_two_overlapping_runs_can_open_an_incident(world):
    world.send(*[{"type": "job.started", "job": "backup"}] * 2)
    for _ in range(2):
        incidents.mark_handled(Incident.objects.all(), world.clock.now())
        world.send({"type": "job.finished", "job": "backup", "ok": False})
    assert story() == [("job.failed", "handled"), ("job.failed", "")]


def test_a_run_that_was_going_during_an_upgrade_opens_an_incident_if_it_never_ends(world):
    world.send({"type": "job.started", "job": "backup"})
    Job.objects.get().runs.update(has_incident=True)  # as the migration leaves it
    world.wait(2 * 3600)
    assert story() == [("job.failed", "")]


@pytest.mark.parametrize("second_is_ok", [True, False])
def test_two_runs_give_the_same_states_and_incident_in_any_order(world, second_is_ok):
    reports = [
        {"type": "job.started"},
        {"type": "job.finished", "ok": not second_is_ok},
        {"type": "job.started"},
        {"type": "job.finished", "ok": second_is_ok},
    ]
    dated = [
        {**each, "at": (world.clock.now() - timedelta(minutes=9 - n)).isoformat()} for n, each in enumerate(reports)
    ]
    for key, order in enumerate(permutations(dated)):
        world.send(*[{**report, "job": str(key)} for report in order])
    for job in Job.objects.all():
        assert [run.state for run in job.runs.all()] == (["ok", "failed"] if second_is_ok else ["failed", "ok"])
        assert incidents.unresolved(job=job).exists() != second_is_ok


def test_the_late_end_of_a_run_that_we_gave_up_on_gives_its_incident_the_cause(world):
    world.send({"type": "job.started", "job": "backup"})
    world.wait(2 * 3600)
    world.send({"type": "job.finished", "job": "backup", "ok": False, "summary": "Disk full"})
    assert (Incident.objects.get().detail, Incident.objects.get().occurrences) == ("Disk full", 1)


def test_late_reports_correct_the_count_of_failures_and_announce_no_recovery(world):
    run_job(world, ok=False)
    report_earlier_run(world, 60, ok=False)
    assert Incident.objects.get().occurrences == 2
    report_earlier_run(world, 30, ok=True)
    assert (story(), Incident.objects.get().occurrences) == ([("job.failed", "")], 1)
    assert Activity.objects.latest("pk").headline == "backup finished"


@pytest.mark.parametrize(
    ("event", "resolution"),
    [
        ({"type": "job.started", "job": "backup"}, "recovered"),
        ({"type": "job.removed", "job": "backup"}, "handled"),
        ({**JOB, "enabled": False}, "handled"),
    ],
)
def test_a_missed_job_ends_when_it_starts_or_is_no_longer_expected(world, event, resolution):
    world.send(JOB)
    world.wait(640)
    world.send(event)
    assert story() == [("job.missed", resolution)]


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
