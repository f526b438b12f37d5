"""Every reply is on some page of its conversation, with its own request."""

import html
import re
from datetime import timedelta

from tests.feed.pages.test_pages import page
from tests.rig.discord import Fault


def all_pages(visitor, path):
    texts = [visitor.get(path).text]
    while link := re.search(r'href="([^"]*)" rel="next"', texts[-1]):
        texts.append(visitor.get(path + html.unescape(link[1])).text)
    return texts


def test_a_reply_stays_with_its_turn_when_another_was_asked_first(world, boss):
    first = world.ask("First")
    world.ask("Second", channel=first.channel)
    first.send("reply.reported", text="The late reply", outcome="failed")
    link = re.search(r'href="([^"]*/conversation)\?before=(\d+)"', boss.get(page(world, first)).text)
    assert re.search("First.*The late reply.*Not delivered", boss.read(link[1], before=link[2]))


def test_no_message_is_lost_or_repeated_across_pages_whatever_the_senders_clock(world, boss):
    chat, events = {"platform": "irc", "channel": "lobby"}, []
    for number in range(30):
        at = (world.clock.now() - timedelta(hours=1) + timedelta(minutes=number)).isoformat()
        events.append({"type": "message.received", "turn": f"t{number}", "text": "Well?", "chat": chat, "at": at})
    report = {"type": "reply.reported", "kind": "tool", "outcome": "failed"}
    events += [{**report, "turn": f"t{number}", "text": f"Said {number}."} for number in range(30)]
    events += [{**report, "turn": "t20", "text": f"Said {number}."} for number in range(30, 160)]
    world.send(*events, {**report, "chat": chat, "text": "Said 160."})
    texts = all_pages(boss, f"/turns/{world.get('/turns')['results'][0]['id']}/conversation")
    assert sorted(int(number) for text in texts for number in re.findall(r'"text">Said (\d+)', text)) == [*range(161)]
    assert "1 to 100 of 155" in texts[0]


def test_a_long_partial_reply_shows_where_it_stopped_and_why(world, boss):
    turn = world.ask(receipt=False, progress=False)
    world.discord.faults.append(Fault(turn.channel, 403, match="word0900", times=1e9))
    turn.answer(" ".join(f"word{number:04}" for number in range(1200)))
    world.wait(10)
    last = turn.shown()[-1].split()[-1]
    following = f"word{int(last[4:]) + 1:04}"
    for rest in ("", "/conversation"):
        words = boss.read(page(world, turn, rest))
        assert re.search(rf"It stopped after [\d,]+ of 10,799 characters.*{last} Did not arrive: {following}", words)
    assert re.search(r"characters\. [^.]*Missing Permissions", words)


def test_a_backlog_reads_in_the_order_and_with_the_times_that_it_had(world, boss):
    def ago(minutes):
        return (start - timedelta(minutes=minutes)).isoformat(timespec="milliseconds")

    start, chat = world.clock.now(), {"platform": "irc", "channel": "lobby"}
    ask = {"type": "message.received", "chat": chat, "turn": "t"}
    report = {"type": "reply.reported", "kind": "tool", "outcome": "failed"}
    world.send({**report, "turn": "t", "text": "Shall I?", "at": ago(59)})
    world.send({**ask, "text": "Yes", "at": ago(58)}, {**ask, "text": "Tidy up", "at": ago(60)})
    world.send({**report, "chat": chat, "text": "Good morning.", "at": ago(90)})
    path = f"/turns/{world.get('/turns')['results'][0]['id']}/conversation"
    assert re.search("Tidy up.*Shall I.*Yes.*Good morning.*The note", boss.read(path))
    assert re.findall('datetime="([^"]*)"', boss.get(path).text) == [ago(60), ago(58)]


def test_an_attachment_that_arrived_is_not_called_nothing(world, boss):
    turn = world.ask()
    turn.send("reply.reported", text="", outcome="delivered", message="5")
    for rest in ("", "/conversation"):
        words = boss.read(page(world, turn, rest))
        assert "(no text)" in words and "Nothing." not in words and "Nothing from" not in words
