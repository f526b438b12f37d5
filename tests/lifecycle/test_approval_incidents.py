import pytest

from lifecycle.ledger import incidents
from lifecycle.models import Incident
from tests.lifecycle.incident_stories import BEAT, story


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


@pytest.mark.parametrize("subagent", ["", "never spawned"])
def test_a_later_report_on_a_reply_from_before_a_restart_does_not_make_it_the_answer(world, subagent):
    world.send({**BEAT, "every": 600})
    turn = world.ask()
    turn.send("tool.started", call="a", name="exec", subagent=subagent)
    turn.send("reply.reported", reply="r", text="May I drop the table?", outcome="unknown")
    world.send({**BEAT, "every": 600, "boot": "two"})
    turn.send("turn.alive")
    turn.send("reply.reported", reply="r", text="May I drop the table?", outcome="delivered", message="1")
    world.wait(130)
    assert (world.state(turn), turn.reactions()) == (("timeout", "stalled"), ["⚠️"])


def test_a_subagent_is_not_quiet_when_its_long_wait_is_ended_by_its_call_alone(world):
    turn = world.ask()
    turn.send("subagent.spawned", subagent="s", task="Dig")
    turn.send("tool.started", call="a", name="exec", subagent="s")
    turn.send("waiting", on="approval", call="a", subagent="s")
    world.wait(3000)
    turn.send("wait.ended", call="a")
    world.wait(10)
    assert story() == [("turn.approval", "recovered")]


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
