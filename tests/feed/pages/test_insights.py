"""Insights' figures with late and skewed events, on whichever database the tests run on."""

import re
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from feed.pages.buckets import Buckets
from tests.feed.test_search import asked

CHAT = {"platform": "irc", "channel": "lobby"}
ARRIVED = {"type": "reply.reported", "text": "Here.", "outcome": "delivered", "message": "1"}


def ago(world, **span):
    return (world.clock.moment - timedelta(**span)).isoformat()


def test_time_to_answer_ends_when_the_answer_arrives_and_not_with_the_turn(world, boss):
    turn = world.ask()
    world.wait(3)
    turn.send("reply", text="Here.")
    world.wait(87)
    turn.send("turn.finished", outcome="ok")
    assert "Median answer time 3s" in boss.read("/insights") and "Answered in 3s" in boss.read("/")


def test_time_to_answer_includes_an_outage_that_held_the_answer_up(world, boss):
    world.send(
        asked("Well?", "t", chat={"platform": "discord", "channel": world.channel()}, at=ago(world, minutes=10)),
        {"type": "reply", "turn": "t", "text": "Here.", "at": ago(world, minutes=9)},
        {"type": "turn.finished", "turn": "t", "outcome": "ok", "at": ago(world, minutes=9)},
    )
    assert "Median answer time 10m" in boss.read("/insights") and "Answered in 10m" in boss.read("/")


def test_a_late_backlog_counts_on_the_day_and_with_the_speed_that_it_had(world, boss):
    events = [asked("Well?", "t", chat=CHAT, at=ago(world, days=3, seconds=5))]
    events += [{**ARRIVED, "turn": "t", "at": ago(world, days=3)}]
    events += [{"type": "turn.finished", "turn": "t", "outcome": "ok", "at": ago(world, days=3)}]
    events += [{**ARRIVED, "chat": CHAT, "outcome": "failed", "text": n, "at": ago(world, days=3)} for n in "abc"]
    world.send(*events, {**ARRIVED, "chat": CHAT, "at": ago(world, days=-400)})
    assert "Replies delivered 100%" in boss.read("/insights", period="24h")
    assert re.search("Median answer time 5s .* Replies delivered 40%", boss.read("/insights", period="7d"))


def test_seven_days_are_as_long_as_in_history(world, boss):
    world.send(asked("Inside", at=ago(world, days=7, minutes=-1)), asked("Outside", at=ago(world, days=7, minutes=1)))
    history = boss.read("/history", period="7d")
    assert "Requests 1 " in boss.read("/insights", period="7d") and "Inside" in history and "Outside" not in history


def test_a_lost_message_shows_when_nobody_asked_anything(world, boss):
    world.send({"type": "reply", "text": "Good morning.", "chat": CHAT})
    assert "Replies delivered 0%" in boss.read("/insights")


@pytest.mark.parametrize("day", ["2031-03-30", "2031-10-26"])
@pytest.mark.parametrize(("hours", "number"), [(1, 24), (6, 28), (24, 30)])
def test_slices_cover_the_period_once_when_the_clocks_change(day, hours, number):
    for hour in range(48):
        now = datetime.fromisoformat(f"{day}T00:30Z") + timedelta(hours=hour)
        buckets = Buckets.ending(now.astimezone(ZoneInfo("Europe/Paris")), timedelta(hours=hours), number)
        edges = [edge.astimezone(UTC) for edge in buckets.edges]
        assert edges[0] == now - timedelta(hours=hours * number) and edges[-1] > now
        assert all(earlier <= later for earlier, later in pairwise(edges))


def test_a_request_that_reopens_a_turn_is_timed_from_itself(world, boss):
    turn = world.ask()
    turn.answer()
    world.sleep(3600)
    turn.send("message.received", text="And the rest?", chat=turn.chat)
    world.wait(4)
    turn.answer("Here is the rest.")
    assert re.findall(r"Answered in (\d+[hms])\b", boss.read("/").split("Activity")[1]) == ["4s", "0s"]
