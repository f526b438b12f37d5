"""What operators read in their activity channel."""

import re

import pytest
from django.conf import settings

from lifecycle.models import Channel, Delivery
from narration import channels
from tests.rig.discord import Fault

SILENT = 1 << 12  # Discord's flag


class Room:
    def __init__(self, world):
        self.world, self.channel = world, world.channel()
        self.chat = {"platform": "discord", "channel": self.channel}

    def messages(self):
        return self.world.discord.shown(self.channel)

    def text(self, after=5):
        self.world.wait(after)
        return "\n".join(self.messages())


@pytest.fixture
def room(world):
    room = Room(world)
    world.configure("/settings", activity_channel=room.chat)
    return room


def start(world, count, text="Task"):
    asked = {"type": "message.received", "chat": {"platform": "discord", "channel": world.channel()}}
    world.send(*({**asked, "turn": f"{text}{n}", "text": f"{text} {n}."} for n in range(count)))


def test_each_item_is_a_line_that_links_to_its_turn(world, room):
    turn = world.ask()
    turn.send("subagent.spawned", subagent="a", task="Audit the logs")
    turn.send("subagent.finished", subagent="a", ok=True, summary="Two errors")
    turn.send("turn.finished", outcome="error", error="⚠️ Out of credit")
    lines = room.text().splitlines()
    assert [line.split(" · ")[0] for line in lines] == [
        f"Task started: {turn.text}",
        "Sub-agent spawned: Audit the logs",
        "Sub-agent completed: Audit the logs — Two errors",
        "⚠️ The agent stopped with an error: Out of credit",
    ]
    assert all(line.endswith(f"({settings.PUBLIC_URL}/turns/{turn.status()['id']})") for line in lines)
    assert len(room.messages()) == 1


def test_kinds_are_selectable_and_each_channel_has_its_own_room(world, room):
    other = Room(world)
    world.ask(activity_channel=other.chat, activity_kinds=["turn.responded"]).answer()
    world.send({"type": "job.finished", "job": "Backup", "ok": False, "summary": "Disk full"})
    assert room.text() == "⚠️ Backup failed: Disk full"
    assert re.fullmatch(r"Answered in .*", other.text())


def test_what_came_before_the_room_was_set_is_not_posted(world):
    world.ask("Old")
    world.wait(2)
    room = Room(world)
    world.configure("/settings", activity_channel=room.chat)
    assert room.text() == ""


def test_chat_text_stays_text(world, room):
    world.ask("@everyone\n# **see** [this](http://127.0.0.1/)")
    assert r"everyone # \*\*see\*\* [this]\(" in room.text() and "@everyone" not in room.text()
    assert world.discord.calls(room.channel, "create")[0]["body"]["allowed_mentions"]["parse"] == []


def test_private_text_is_never_quoted(world, room):
    quiet = world.channel(share_text=False)
    direct = {"platform": "discord", "channel": world.channel(), "direct": True}
    for turn in (
        world.ask("Secret", channel=quiet),
        world.ask("Secret", channel=world.discord.new_thread(quiet)),
        world.ask("Secret", channel=direct["channel"], fields={"chat": direct}),
    ):
        turn.send("subagent.spawned", subagent="a", task="Secret")
    world.send({"type": "subagent.spawned", "turn": "of no known chat", "subagent": "a", "task": "Secret"})
    world.ask(visible_replies="message_tool_only").answer("Secret")
    text = room.text(10)
    assert "Secret" not in text and text.count("Sub-agent spawned") == 4 and "did not send" in text


def test_a_thread_whose_channel_cannot_be_learnt_is_not_quoted(world, room, monkeypatch):
    monkeypatch.setattr(channels.lookups, "run", lambda: None)
    thread = world.discord.new_thread(world.channel(share_text=False))
    world.ask("Secret", channel=thread)
    assert room.text().startswith("Task started · [turn") and Channel.objects.get(key=thread).parent is None


def test_a_new_thread_goes_to_its_channels_room(world, room):
    other = Room(world)
    turn = world.ask(channel=world.discord.new_thread(world.channel(activity_channel=other.chat)))
    assert turn.text in other.text() and room.text() == ""


def test_eighty_items_make_a_few_messages(world, room):
    start(world, 80)
    text = room.text()
    assert all(f"Task {n}." in text for n in range(80)) and len(room.messages()) <= 5


def test_in_a_flood_warnings_come_first_and_the_rest_is_counted(world, room):
    start(world, 300)
    world.send({"type": "job.finished", "job": "Backup", "ok": False})
    text = room.text(10)
    left_out = int(re.search(r"^(\d+) items not shown: \1 × turn started", text, re.MULTILINE)[1])
    assert "⚠️ Backup failed" in text and text.count("Task started") + left_out == 300 and len(room.messages()) <= 6


def test_warnings_that_do_not_fit_are_a_warning(world, room):
    world.send(*({"type": "job.finished", "job": "j", "ok": False, "summary": "No " * 50} for _ in range(400)))
    *shown, last = room.text(10).splitlines()
    assert last.startswith(f"⚠️ {400 - len(shown)} items not shown")


def test_a_limited_room_gets_one_post_later_and_delays_no_other(world, room):
    other = Room(world)
    world.discord.faults.append(Fault(room.channel, 429, seconds=50))
    for n in range(8):
        start(world, 1, f"Round{n}")
        world.wait(3)
    turn = world.ask(activity_channel=other.chat)
    assert turn.text in other.text() and Delivery.objects.filter(channel=room.channel).count() == 1
    assert room.text(40).count("Task started") == 8 and len(room.messages()) == 2


def test_a_stale_backlog_is_summarised_once(world, room):
    world.working = False
    world.send(*({"type": "job.finished", "job": "j", "ok": n > 1} for n in range(700)))
    world.be_down_for(15 * 3600)
    world.be_down_for(1)
    assert room.text(10).startswith("⚠️ 700 items from earlier: 2 × job failed, 698 × job finished")
    assert len(room.messages()) == 1


def test_a_refused_post_causes_no_more(world, room):
    world.discord.faults.append(Fault(room.channel, 403, times=99))
    start(world, 1)
    assert room.text(30) == "" and len(world.discord.calls(room.channel)) == 1


def test_a_turn_with_no_chat_is_not_quoted(world, room):
    world.send({"type": "message.received", "turn": "t", "text": "Draft my resignation letter"})
    assert room.text().startswith("Task started · main")


def test_a_refusal_in_a_direct_chat_is_not_quoted_for_a_public_turn(world, room):
    turn, direct = world.ask(), {"platform": "discord", "channel": world.channel(), "direct": True}
    world.discord.faults.append(Fault(direct["channel"], 403))
    turn.send("reply", kind="tool", text="Between us", chat=direct)
    text = room.text()
    assert "could not be delivered" in text and "Missing Permissions" not in text


def test_only_a_warning_notifies_and_it_pings_only_the_chosen_role(world, room):
    assert world.admin.patch("/settings", json={"activity_mention": "@everyone"}).status_code == 400
    world.configure("/settings", activity_mention="<@&77>")
    turn = world.ask("Tell <@5> and <@&6>")
    world.wait(5)
    turn.send("turn.finished", outcome="error")
    world.wait(5)
    routine, warning = (call["body"] for call in world.discord.calls(room.channel, "create"))
    assert routine["flags"] & SILENT and "<@&77>" not in routine["content"]
    assert not warning["flags"] & SILENT and warning["content"].startswith("<@&77>\n⚠️")
    assert warning["allowed_mentions"] == {"parse": [], "roles": [77]}


def test_a_flapping_source_notifies_twice_and_again_once_it_has_been_steady(world, room):
    def flap():
        world.send({"type": "heartbeat", "every": 1, "boot": "one"})
        world.wait(7)
        world.send({"type": "heartbeat", "every": 80_000, "boot": "one"})
        world.wait(4)

    def notified():
        posts = [call["body"] for call in world.discord.calls(room.channel, "create")]
        assert all(("<@&77>" in post["content"]) != bool(post["flags"] & SILENT) for post in posts)
        return sum("<@&77>" in post["content"] for post in posts)

    world.configure("/settings", activity_mention="<@&77>")
    world.ask(approval_seconds=1).send("waiting", on="approval")
    flap(), flap()
    before = notified()
    flap(), flap()
    assert notified() == before and room.text().count("is down") == 4
    world.wait(660)
    flap()
    assert notified() > before
