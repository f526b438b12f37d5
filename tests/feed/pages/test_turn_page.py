"""A turn's page, with untidy events."""

import re
from datetime import timedelta

import pytest

from feed.pages import timeline
from feed.pages.page import Visit
from lifecycle.models import Delivery
from tests.feed.pages.test_pages import page
from tests.rig.discord import Fault


def steps(world, turn):
    visit = Visit(None, {}, None, world.clock.now())
    return timeline.load(visit, world.row(turn))["waterfall"].steps


def step(world, turn, label):
    [found] = [each for each in steps(world, turn) if label in each.label]
    return found


def test_a_stall_says_since_when_and_after_what(world, boss):
    turn = world.ask()
    turn.tool(title="Read the notes")
    world.wait(7 * 60 + 5)
    assert "Quiet for 7m, since “Read the notes” finished." in boss.read(page(world, turn))
    turn.send("turn.alive")
    world.wait(300)
    assert "Quiet for 5m. Before that, “Read the notes” finished." in boss.read(page(world, turn))


def test_open_steps_show_however_many_events_follow(world):
    turn = world.ask()
    turn.send("subagent.spawned", subagent="a", task="Count")
    turn.send("tool.started", call="hung", name="exec", title="Hung", subagent="a")
    turn.send("waiting", on="approval")
    world.send(*[{"type": "thought", "turn": turn.key, "subagent": "b"}] * 205)
    running = [each.label for each in steps(world, turn) if each.running_since]
    assert running == ["Sub-agent: Count", "Hung", "Waiting for approval"]


def test_signs_of_life_neither_crowd_out_steps_nor_end_a_wait(world):
    turn = world.ask()
    turn.tool(title="Read")
    turn.send("waiting", on="approval")
    world.send(*[{"type": "turn.alive", "turn": turn.key}] * 205)
    turn.send("thought", subagent="a")
    assert step(world, turn, "Read").end and step(world, turn, "Waiting").end is None
    world.wait(30)
    turn.send("wait.ended")
    wait = step(world, turn, "Waiting")
    assert (wait.end - wait.start).seconds == 30


def test_each_step_is_under_its_own_subagent(world):
    turn = world.ask()
    for name, parent in (("a", ""), ("b", ""), ("c", "a"), ("loop", "loop")):
        turn.send("subagent.spawned", subagent=name, task=name, parent=parent)
    for name in ("a", "", "b", "c", "loop"):
        turn.tool(title=f"By {name or 'main'}", subagent=name)
    assert [(each.depth, each.label) for each in steps(world, turn)[1:-2]] == [
        (0, "Sub-agent: a"),
        (1, "Sub-agent: c"),
        (2, "By c"),
        (1, "By a"),
        (0, "Sub-agent: b"),
        (1, "By b"),
        (0, "By main"),
    ]
    assert step(world, turn, "By loop")


def test_a_killed_call_stops_counting(world):
    turn = world.ask()
    turn.send("subagent.spawned", subagent="a", task="Count")
    turn.send("tool.started", call="c", name="exec", title="Killed", subagent="a")
    world.wait(4)
    turn.send("subagent.finished", subagent="a", ok=False)
    world.wait(20)
    killed = step(world, turn, "Killed")
    assert (killed.end - killed.start).seconds == 4 and not killed.running_since


@pytest.mark.parametrize("is_request_dated", [True, False])
def test_a_hung_step_is_timed_on_our_clock_when_the_senders_is_ahead(world, is_request_dated):
    ahead = (world.clock.now() + timedelta(minutes=5)).isoformat()
    turn = world.ask(fields={"at": ahead} if is_request_dated else {})
    turn.send("tool.started", call="c", name="exec", title="Hung", at=ahead)
    world.wait(40)
    assert (world.clock.now() - step(world, turn, "Hung").running_since).seconds == 40


def test_the_chat_is_in_the_order_of_its_messages(world, boss):
    turn = world.ask("Tidy up", receipt=False)
    turn.send("reply", kind="tool", text="Shall I delete it?")
    turn.send("message.received", text="Yes please", chat=turn.chat)
    turn.answer("Deleted.")
    assert re.search(r"What the chat shows.*Tidy up.*Shall I.*Yes please.*Deleted", boss.read(page(world, turn)))


def test_a_refusal_is_not_shown_under_an_answer_that_arrived_after_all(world, boss):
    channel = world.channel()
    world.discord.faults.append(Fault(channel, 403, times=1e9))
    turn = world.ask(channel=channel)
    turn.tool()
    world.wait(8)
    assert "Missing Permissions" in boss.read(page(world, turn)).split("What the chat shows")[1]
    turn.answer("Here it is.")
    world.wait(2)
    world.discord.faults.clear()
    boss.post(f"/deliveries/{Delivery.objects.get(kind='final').pk}/retry")
    world.wait(5)
    chat = boss.read(page(world, turn)).split("What the chat shows")[1]
    assert "Here it is." in chat and "Missing Permissions" not in chat


@pytest.mark.parametrize(("policy", "is_blamed"), [("automatic", False), ("message_tool_only", True)])
def test_the_message_tool_is_blamed_only_where_it_is_required(world, boss, policy, is_blamed):
    turn = world.ask(visible_replies=policy)
    turn.send("reply.reported", text="Here it is.", outcome="withheld")
    turn.send("turn.finished", outcome="ok")
    assert ("message tool" in boss.read(page(world, turn))) == is_blamed


def test_a_turn_that_chose_silence_says_so(world, boss):
    turn, mute = world.ask(), world.ask()
    turn.send("reply", text="NO_REPLY")
    turn.answer("NO_REPLY")
    mute.send("turn.finished", outcome="ok")
    world.wait(3)
    words = boss.read(page(world, turn))
    assert "The agent chose not to reply." in words and "Replied" not in words
    assert "Chose silence" in boss.read("/history") and "silence" not in boss.read(page(world, mute))
