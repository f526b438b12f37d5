"""Nobody is told that they were not answered until the chat has been looked at."""

import itertools

import pytest

from narration.core.calls import Failure, PlatformError
from narration.delivery import history
from tests.rig.discord import BOT, USER

UNKNOWN = "⚠️ We lost contact with the agent, and cannot tell whether it answered."
ASK_AGAIN = "⚠️ The agent was interrupted and did not pick this up again. Please ask again."


def boot(world, name):
    world.send({"type": "heartbeat", "every": 10**6, "boot": name})


def outcome(turn):
    status = turn.status()
    return status["state"], status["reason"]


@pytest.fixture
def turn(world):
    """Its agent has restarted, and will not mention it again."""
    boot(world, "a")
    turn = world.ask()
    boot(world, "b")
    return turn


def test_an_answer_that_we_never_heard_of_is_not_denied(world, turn):
    world.discord.store(turn.channel, BOT, "Yes, it is safe.")
    world.wait(200)
    assert outcome(turn) == ("error", "unknown")
    assert sorted(turn.shown()) == ["Yes, it is safe.", UNKNOWN]
    assert "ask again" not in str(world.discord.log)


def test_our_own_draft_and_other_people_are_no_answer(world, turn):
    world.discord.store(turn.channel, USER, "Hello?")
    world.wait(200)
    assert (outcome(turn), turn.shown()[-1]) == (("error", "interrupted"), ASK_AGAIN)


def test_nor_is_it_denied_after_a_day_of_silence(world):
    turn = world.ask()
    world.discord.store(turn.channel, BOT, "Yes, it is safe.")
    world.wait(25 * 3600)
    assert outcome(turn) == ("error", "unknown")
    assert "ask again" not in str(world.discord.log)


@pytest.mark.parametrize(
    ("sends_its_own", "told"),
    [(True, ["It may not have finished.", UNKNOWN]), (False, ["Stopped before it finished.", ASK_AGAIN])],
)
def test_where_the_chat_cannot_be_read_we_know_only_what_passes_through_us(world, turn, sends_its_own, told):
    if sends_its_own:
        world.ask().send("reply.reported", text="Done.", outcome="delivered", message="1")
    world.discord.unreadable.add(turn.channel)
    world.wait(300)
    assert turn.shown() == told, "the draft, and a message that notifies"


@pytest.mark.parametrize(("failures", "reason"), [(2, "unknown"), (1000, "interrupted")])
def test_a_failing_platform_is_tried_again_but_not_for_ever(world, turn, monkeypatch, failures, reason):
    async def read(*where):
        if next(tries) < failures:
            raise PlatformError(Failure.FAULT, "HTTP 500")
        return await real(*where)

    real, tries = history.read, itertools.count()
    monkeypatch.setattr(history, "read", read)
    world.discord.store(turn.channel, BOT, "Yes, it is safe.")
    world.wait(400)
    assert outcome(turn) == ("error", reason)


def test_a_late_report_still_settles_it(world, turn):
    message = world.discord.store(turn.channel, BOT, "Yes.")["id"]
    world.wait(200)
    turn.send("reply.reported", text="Yes.", outcome="delivered", message=message)
    turn.send("turn.finished", outcome="ok")
    world.wait(2)
    assert (turn.reactions(), turn.shown()) == (["✅"], ["Yes."])


def backlog(world, *more):
    """Undated events about a request that was made and answered ten minutes ago."""
    channel = world.channel()
    request = world.discord.say(channel, "Is it safe?")
    world.discord.store(channel, BOT, "Yes, it is safe.")
    world.wait(600)
    chat = {"platform": "discord", "channel": channel}
    received = {"type": "message.received", "text": "Is it safe?", "chat": chat, "message": request}
    world.send(*({"turn": "late", **event} for event in (received, *more)))
    return channel


def test_the_look_reaches_back_to_a_request_that_was_reported_late(world):
    boot(world, "a")
    backlog(world)
    boot(world, "b")
    world.wait(200)
    assert "cannot tell whether it answered" in str(world.discord.messages)
    assert "ask again" not in str(world.discord.log)


def test_a_rescue_that_was_reported_late_does_not_post_the_answer_twice(world):
    backlog(world, {"type": "reply.reported", "text": "Yes, it is safe.", "outcome": "unknown", "rescue": True})
    world.wait(5)
    assert str(world.discord.messages).count("Yes, it is safe.") == 1


def test_the_draft_keeps_its_steps_and_one_message_says_to_ask_again(world):
    boot(world, "a")
    turn = world.ask()
    turn.tool(title="Read the notes")
    world.wait(2)
    boot(world, "b")
    world.wait(200)
    assert turn.shown() == ["Stopped before it finished.\n• Read the notes", ASK_AGAIN]


@pytest.mark.parametrize("kind", ["final", "tool"])
def test_nobody_is_told_to_ask_again_under_a_reply_that_may_be_their_answer(world, kind):
    boot(world, "a")
    turn = world.ask(progress=False)
    turn.send("reply", text="Yes, it is safe.", kind=kind)
    turn.tool(title="Save a note")
    boot(world, "b")
    world.wait(200)
    assert (outcome(turn), turn.shown()) == (("error", "unknown"), ["Yes, it is safe.", UNKNOWN])


@pytest.mark.parametrize("restarts", [True, False])
@pytest.mark.parametrize(("replies", "reason"), [(1, "unknown"), (0, "interrupted")])
def test_giving_up_on_a_sub_agent_does_not_finish_the_turn_that_waited_for_it(world, restarts, replies, reason):
    boot(world, "a")
    turn = world.ask()
    turn.send("subagent.spawned", subagent="s", task="Audit")
    if replies:
        turn.send("reply", text="I will report back.")
    turn.send("turn.finished", outcome="ok")
    if restarts:
        boot(world, "b")
    world.wait(200 if restarts else 25 * 3600)
    assert (outcome(turn), turn.reactions()) == (("error", reason if restarts or replies else "abandoned"), ["⚠️"])
    turn.send("subagent.finished", subagent="s", ok=True)
    turn.send("reply", text="It is clean.")
    assert outcome(turn) == ("responded", None)
