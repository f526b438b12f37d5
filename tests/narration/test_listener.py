"""Someone who mentions the bot while its agent is down."""

import pytest

from narration import listener, offline
from narration.models import PendingMention
from tests.rig.background import eventually
from tests.rig.discord import USER


@pytest.fixture
def answered(world):
    """A channel where the agent has answered USER, and a bot that is listening."""
    before = set(world.discord.sockets)
    turn = world.ask(fields={"sender": USER["id"]})
    turn.answer("Hello")
    world.send({"type": "heartbeat", "every": 1})
    world.wait(2)
    assert eventually(lambda: world.discord.sockets - before)
    return turn.channel


def mention(world, channel, **options):
    message = world.discord.say(channel, "Are you there?", **options)
    assert eventually(lambda: PendingMention.objects.filter(message=message).exists())
    return message


def test_they_are_told_once_even_if_its_death_was_not_yet_known(world, answered):
    mention(world, answered)
    world.wait(8)
    mention(world, answered)
    world.wait(8)
    assert world.discord.shown(answered) == ["Hello", offline.NOTICE]


def test_each_such_mention_is_a_turn_and_no_sign_of_life(world, answered):
    world.wait(5)
    message = mention(world, answered)
    world.wait(8)
    [turn] = world.get("/turns", q="are you there", sender=USER["id"])["results"]
    assert (turn["state"], turn["reason"], turn["agent"]) == ("silent", "offline", "main") and turn["sender_name"]
    assert world.get(f"/messages/discord/{answered}/{message}")["id"] == turn["id"]
    assert "source.up" not in world.activity() and world.activity().count("turn.started") == 1
    assert not world.discord.reactions.get(message)


def test_the_notice_outlives_a_lost_task(world, answered):
    world.wait(5)
    world.working = False
    mention(world, answered)
    world.wait(1)
    world.working = True
    world.wait(2)
    assert world.discord.shown(answered) == ["Hello", offline.NOTICE] and not PendingMention.objects.exists()


def test_a_stranger_or_a_new_channel_is_told_nothing(world, answered):
    elsewhere = world.channel()
    world.wait(3)
    mention(world, elsewhere)
    mention(world, answered, author={**USER, "id": "5"})
    world.wait(8)
    assert (world.discord.shown(answered), world.discord.shown(elsewhere)) == (["Hello"], [])
    assert len(world.get("/turns")["results"]) == 1


def test_nothing_is_said_while_the_agent_is_up(world, answered):
    world.send({"type": "heartbeat", "every": 60})
    mention(world, answered)
    world.wait(8)
    assert world.discord.shown(answered) == ["Hello"]


def test_no_bot_connects_before_there_is_anyone_to_tell(world):
    world.send({"type": "heartbeat", "every": 60})
    world.wait(5)
    assert not listener._listening


def test_the_bot_looks_online_only_while_its_agent_is_up(world, answered):
    world.wait(6)
    assert eventually(lambda: world.discord.presences[-1] == "invisible")
    world.send({"type": "heartbeat", "every": 60})
    world.wait(3)
    assert eventually(lambda: world.discord.presences[-1] == "online")
    world.wait(600)
    assert eventually(lambda: world.discord.presences[-1] == "invisible")
    assert world.discord.presences[0] == "invisible"


def test_invalid_sessions_cost_one_identify_in_five_minutes(world):
    world.discord.invalid_sessions = True
    world.ask().answer()
    world.send({"type": "heartbeat", "every": 3600})
    for minutes in range(1, 13):
        world.wait(60)
        assert eventually(lambda: all(session.done() for session, _ in listener._listening.values()))
        assert world.discord.identifies <= 1 + minutes // 5
    assert world.discord.identifies == 3
