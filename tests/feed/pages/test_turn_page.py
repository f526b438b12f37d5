"""A turn's page, with untidy events."""

import re
from datetime import timedelta

import pytest

from feed.pages import timeline
from feed.pages.page import Visit
from lifecycle.models import Delivery, Turn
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


def test_parallel_approvals_each_have_a_bar_that_only_their_own_call_ends(world):
    turn = world.ask()
    for call in "ab":
        turn.send("tool.started", call=call, name="exec")
        turn.send("waiting", on="approval", call=call)
    world.wait(10)
    turn.send("wait.ended", call="b")
    turn.tool()
    first, second = [each for each in steps(world, turn) if "Waiting" in each.label]
    assert (first.end, bool(first.running_since), (second.end - second.start).seconds) == (None, True, 10)
    world.wait(20)
    turn.send("tool.finished", call="a", ok=True)
    assert [(each.end - each.start).seconds for each in steps(world, turn) if "Waiting" in each.label] == [30, 10]


def test_a_wait_for_a_subagents_call_that_names_no_subagent_has_one_bar(world):
    turn = world.ask()
    turn.send("subagent.spawned", subagent="s", task="Count")
    turn.send("tool.started", call="a", name="exec", subagent="s")
    turn.send("waiting", on="approval", call="a")
    world.wait(10)
    assert step(world, turn, "Waiting").running_since
    turn.send("wait.ended", call="a")
    wait = step(world, turn, "Waiting")
    assert (wait.end - wait.start).seconds == 10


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
    assert "The agent chose not to reply." in words and "Wrote its reply" not in words
    assert "Chose silence" in boss.read("/history") and "silence" not in boss.read(page(world, mute))


def chat_of(world, visitor, turn):
    return visitor.read(page(world, turn)).split("What the chat shows")[1]


def test_now_and_incidents_say_how_long_a_turn_has_been_quiet_even_once_it_is_overdue(world, boss):
    turns = world.ask(), world.ask()
    for turn in turns:
        turn.tool(title="Read the notes")
    for minutes, total in ((7, 7), (30, 37)):
        world.wait(minutes * 60 + 5)
        expected = f"Quiet for {total}m, since “Read the notes” finished."
        assert [boss.read(path).count(expected) for path in ("/", "/incidents", page(world, turn))] == [2, 2, 1]
    turn.send("thought")
    assert world.state(turn) == ("timeout", "overdue") and "Quiet" not in boss.read(page(world, turn))


def test_a_stall_does_not_say_that_a_failed_or_killed_step_finished(world, boss):
    failed, killed = world.ask(), world.ask()
    failed.tool(title="Read", ok=False)
    killed.send("subagent.spawned", subagent="a", task="Count")
    killed.send("tool.started", call="c", name="exec", title="Killed", subagent="a")
    killed.send("subagent.finished", subagent="a", ok=False)
    world.wait(185)
    assert "since “Read” failed." in boss.read(page(world, failed))
    assert "since the sub-agent “Count” failed." in boss.read(page(world, killed))


def test_a_request_that_is_handed_over_twice_moves_no_other(world, boss):
    turn = world.ask("Tidy up", receipt=False)
    turn.send("reply", kind="tool", text="Shall I delete it?")
    for _ in range(2):
        turn.send("message.received", text="Yes please", chat=turn.chat, message="77")
    assert re.search("Tidy up.*Shall I.*Yes please", chat_of(world, boss, turn))


@pytest.mark.parametrize("skew", [-10, 10])
def test_our_notice_is_in_its_place_whatever_the_senders_clock(world, boss, skew):
    def at():
        return (world.clock.now() + timedelta(minutes=skew)).isoformat()

    chat = {"platform": "discord", "channel": world.channel(notify_timeout=True)}
    world.send({"type": "message.received", "turn": "t", "text": "Tidy up", "chat": chat, "at": at()})
    world.wait(130)
    world.send({"type": "reply", "turn": "t", "text": "Deleted.", "at": at()})
    words = boss.read(f"/turns/{Turn.objects.get().pk}").split("What the chat shows")[1]
    assert re.search("Tidy up.*may be stuck.*Deleted", words)


def test_a_chat_that_is_cut_short_says_so_and_does_not_deny_what_it_left_out(world, boss):
    turn = world.ask(progress=False)
    turn.send("reply", kind="tool", text="This arrived.")
    for number in range(20):
        turn.send("reply.reported", kind="tool", text=f"Lost {number}.", outcome="failed")
    assert "This arrived." in chat_of(world, boss, turn) and "Nothing from" not in chat_of(world, boss, turn)
    for number in range(20):
        turn.send("message.received", text=f"Hello {number}?", chat=turn.chat)
    words = chat_of(world, boss, turn)
    assert words.startswith(" The latest 20 messages") and "Hello 0?" in words and "This arrived." not in words


def test_a_lost_reply_is_not_called_sent_and_its_page_leads_to_a_turn_that_is_granted(world, boss, visitor):
    turn, elsewhere = world.ask(), {"platform": "discord", "channel": world.channel(receipt=False)}
    turn.send("reply.reported", kind="tool", text="A memo.", outcome="failed", chat=elsewhere)
    turn.send("reply.reported", text="Here.", outcome="failed")
    assert [each.label for each in steps(world, turn)[1:]] == ["Wrote a message", "Wrote its reply"]
    path, link = f"/deliveries/{Delivery.objects.get(kind='tool').pk}", f'href="{page(world, turn)}"'
    assert link in boss.get(path).text
    assert "A memo." in (text := visitor(channel=elsewhere["channel"]).get(path).text) and link not in text
