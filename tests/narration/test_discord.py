"""Discord's own ways, and each of our patches to discord.py."""

import asyncio

import pytest

from lifecycle.core.events import Chat
from lifecycle.work import network
from narration import platforms
from narration.core.calls import Failure, PlatformError
from narration.platforms.base import Outgoing
from narration.platforms.discord_patches import SessionEndedError
from tests.narration.places import on
from tests.rig.agent import key

pytestmark = on("discord")


def statuses(turn, kind):
    return [call["status"] for call in turn.calls(kind)]


def test_a_429_on_an_edit_stops_only_that_channels_edits(place):
    limited, other = place.ask(), place.ask()
    place.fail(limited.channel, 429, kind="edit", seconds=50)
    for turn in (limited, other) * 3:
        turn.work(key(), seconds=6)
    assert (statuses(limited, "edit"), statuses(other, "edit")) == ([429], [200, 200])
    limited.answer(seconds=1)
    assert (limited.state(), limited.reactions(), len(limited.shown())) == ("responded", ["✅"], 1)


def test_a_429_on_a_send_is_waited_out_by_every_answer_in_its_channel(place):
    first = place.ask()
    turns = [first, place.ask(first.channel), place.ask(first.channel)]
    place.fail(first.channel, 429, seconds=50)
    for turn in turns:
        turn.answer(seconds=10)
    assert statuses(first, "create") == [429]
    place.world.wait(25)
    assert [turn.reactions() for turn in turns] == [["✅"]] * 3


def test_a_limit_that_the_headers_announce_is_never_run_into(place):
    place.server.limits["create"] = 2, 20
    turn = place.ask()
    turn.answer("word " * 2000, seconds=60)
    assert (set(statuses(turn, "create")), turn.state()) == ({200}, "responded")


def test_calls_that_share_a_bucket_wait_for_each_other(place):
    place.server.limits["create"], place.server.buckets["edit"] = (2, 30), "create"
    turn = place.ask()
    turn.work()
    turn.work("More", seconds=6)
    turn.answer(seconds=30)
    assert (statuses(turn, "create"), statuses(turn, "edit")) == ([200, 200], [200])


def test_a_system_message_is_answered_without_a_reference(place):
    turn = place.ask()
    place.server.messages[turn.message]["type"] = 18
    turn.answer()
    assert (turn.shown(), turn.state()) == (["All is in order."], "responded")


def send(place, channel):
    return platforms.call(
        platforms.bot("discord", "").send(Chat(platform="discord", channel=channel), Outgoing("A", key()))
    )


@pytest.mark.parametrize(("status", "failure"), [(429, Failure.LIMITED), (500, Failure.FAULT), (502, Failure.FAULT)])
def test_the_library_retries_nothing(place, status, failure):
    place.fail(channel := place.server.new_channel(), status, seconds=0.1)
    with pytest.raises(PlatformError) as raised:
        send(place, channel)
    assert (raised.value.failure, len(place.server.calls(channel))) == (failure, 1)


def test_the_library_does_not_wait_for_an_empty_bucket(place):
    place.server.limits["create"] = 1, 3600
    assert send(place, place.server.new_channel()) in place.server.messages


def test_the_library_uses_our_gateway_and_identifies_once(place):
    place.server.invalid_sessions = True
    listening = platforms.bot("discord", "").listen(print, lambda: True)
    with pytest.raises(SessionEndedError):
        network.wait(asyncio.wait_for(listening, 20))
    assert place.server.identifies == 1
