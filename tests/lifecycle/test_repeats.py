"""Replies that say nothing or say the same again, and what the agent is told once lost words have arrived."""

import pytest

from lifecycle import context
from lifecycle.core.text import is_silence
from lifecycle.models import Delivery
from tests.rig.discord import Fault

PLAN = "I will build the page."


@pytest.mark.parametrize(
    "text",
    [
        *["", " \n", "\u200b", "\u2060\ufeff", "\u3164", "\u2800 \u200e", "\ufe0f"],
        *["NO_REPLY", "no_reply", "No_Reply.", "**NO_REPLY**", "`NO_REPLY`", "```\nNO_REPLY\n```", '"NO_REPLY"'],
        *["NO\\_REPLY", "<NO_REPLY/>", "[NO_REPLY]", '{"action":"NO_REPLY"}', "<b>heartbeat_ok</b>", "NO_\u200bREPLY"],
    ],
)
def test_silence(text):
    assert is_silence(text)


@pytest.mark.parametrize("text", ["No reply", "NO_REPLY means silence", "👨‍👩‍👧", ".", "0", "Say NO_REPLY", "👍\ufe0f"])
def test_not_silence(text):
    assert not is_silence(text)


def test_an_invisible_reply_is_not_posted_and_earns_no_tick(world):
    turn = world.ask()
    turn.answer("\u200b\u2060")
    world.wait(1)
    assert (turn.shown(), turn.reactions(), world.state(turn)) == ([], [], "silent")


def test_a_final_that_is_sent_twice_is_posted_once(world):
    turn = world.ask()
    turn.send("reply", text=PLAN)
    turn.send("turn.started")
    turn.answer(f"{PLAN}\n")
    assert (turn.shown(), world.state(turn)) == ([PLAN], "responded")


def test_a_final_that_is_twice_in_one_batch_before_its_request_is_posted_once(world):
    channel = world.channel()
    world.send(*[{"type": "reply", "turn": "t", "text": PLAN}] * 2)
    world.send(
        {"type": "message.received", "turn": "t", "text": "Hi", "chat": {"platform": "discord", "channel": channel}}
    )
    assert world.discord.shown(channel) == [PLAN]


def test_the_same_words_are_posted_again_for_a_new_request(world):
    turn = world.ask()
    turn.answer(PLAN)
    turn.send("message.received", text="Say that again", chat=turn.chat)
    turn.answer(PLAN)
    world.ask(channel=turn.channel).answer(PLAN)
    assert turn.shown() == [PLAN] * 3


def test_a_repeat_of_a_refused_final_retries_it(world):
    turn = world.ask()
    world.discord.faults.append(Fault(turn.channel, 403))
    turn.send("reply", text=PLAN)
    turn.answer(PLAN)
    assert (turn.shown(), world.state(turn), Delivery.objects.count()) == ([PLAN], "responded", 1)


def test_two_rescues_of_the_same_final_post_it_once(world):
    turn = world.ask()
    for name in "ab":
        turn.send("reply.reported", text=PLAN, reply=name, outcome="failed", rescue=True)
    assert turn.shown() == [PLAN]


def test_a_final_that_its_sender_got_through_the_second_time_counts_as_delivered(world):
    turn = world.ask()
    turn.send("reply.reported", text=PLAN, reply="a", outcome="failed")
    turn.send("reply.reported", text=PLAN, reply="b", outcome="delivered", message="7")
    turn.send("turn.finished", outcome="ok")
    assert (world.state(turn), turn.read("context")["note"]) == ("responded", "")


def test_the_note_drops_words_that_have_since_arrived_in_that_chat(world):
    turn = world.ask(visible_replies="message_tool_only")
    turn.answer(PLAN)
    world.ask().answer(PLAN)
    assert "NOT delivered" in turn.read("context")["note"]
    world.ask(channel=turn.channel).answer(PLAN, kind="tool")
    assert turn.read("context") == {"note": "", "facts": []}


@pytest.mark.parametrize(
    ("first", "second"), [("if a:\n  b\nc", "if a:\n  b\n  c"), ("Bake\n⏱️ 5 min", "Bake\n⏱️ 9 min")]
)
def test_a_final_that_differs_at_all_is_no_repeat(world, first, second):
    turn = world.ask()
    turn.send("reply", text=first)
    turn.answer(second)
    assert turn.shown() == [first, second]


def test_a_withheld_final_that_repeats_a_tool_send_needs_no_note(world):
    turn = world.ask(visible_replies="message_tool_only")
    turn.send("reply", text=PLAN, kind="tool")
    turn.answer(PLAN)
    assert (world.state(turn), turn.read("context")["note"]) == ("responded", "")


def test_a_tool_send_of_the_same_words_makes_good_a_refused_final(world):
    turn = world.ask()
    world.discord.faults.append(Fault(turn.channel, 403))
    turn.send("reply", text=PLAN)
    turn.answer(PLAN, kind="tool")
    assert (turn.shown(), world.state(turn)) == ([PLAN], "responded")


@pytest.mark.parametrize("fields", [{"reply": "final"}, {}])
def test_a_report_after_a_second_request_is_about_a_new_reply(world, fields):
    turn = world.ask()
    turn.send("reply.reported", text=PLAN, outcome="delivered", message="7", **fields)
    turn.send("message.received", text="Say that again", chat=turn.chat)
    turn.send("reply.reported", text=PLAN, outcome="failed", rescue=True, **fields)
    assert turn.shown() == [PLAN]


def test_a_request_that_the_platform_hands_over_twice_reopens_nothing(world):
    turn = world.ask()
    turn.answer()
    turn.send("message.received", text=turn.text, chat=turn.chat, message=turn.message)
    assert (world.state(turn), world.row(turn).messages.count()) == ("responded", 1)


@pytest.mark.parametrize(("refused", "first", "second"), [(True, "⚠️", ["✅"]), (False, "✅", [])])
def test_each_request_keeps_its_own_outcome_when_the_next_reopens_the_turn(world, refused, first, second):
    turn = world.ask()
    world.discord.faults.append(Fault(turn.channel, 403, times=refused))
    turn.answer(PLAN)
    world.wait(2)
    message = world.discord.say(turn.channel, "And mine?")
    turn.send("message.received", text="And mine?", chat=turn.chat, message=message)
    turn.answer("Yours." if refused else "NO_REPLY")
    world.wait(3)
    assert (turn.reactions(), world.discord.reactions[message]) == ([first], second)


def test_the_note_gives_each_items_age(world):
    turn = world.ask(visible_replies="message_tool_only")
    turn.answer("Last week's plan")
    world.be_down_for(8 * 86400)
    world.ask(channel=turn.channel).answer("Today's plan")
    _, old, new, *_ = turn.read("context")["note"].splitlines()
    assert old.startswith('- 8 days ago: Your reply "Last week') and new.startswith('- Just now: Your reply "Today')


def test_the_note_says_where_a_partial_reply_stopped(world):
    turn = world.ask()
    world.discord.faults.append(Fault(turn.channel, 403, match="Second"))
    turn.answer("First part. " * 160 + "\n\n" + "Second part. " * 100)
    assert 'arrived only in part. NOT delivered from here on: "Second part.' in turn.read("context")["note"]


def test_a_transcript_past_its_limit_is_the_newest_part(world, monkeypatch):
    monkeypatch.setattr(context, "LONGEST_TRANSCRIPT", 3000)
    channel = world.channel()
    for number in range(5):
        (turn := world.ask(f"Question {number}", channel=channel)).answer(f"Answer {number} " + "x" * 900)
    text = " ".join(message["content"] for message in turn.read("transcript")["messages"])
    assert "Earlier messages are left out." in text and "Answer 2" not in text
    assert text.index("Question 3") < text.index("Answer 3") < text.index("Question 4") < text.index("Answer 4")
