"""History's order, filters, names and export."""

import csv
import io
import re
from datetime import timedelta

import pytest

from feed.pages.export import as_text
from lifecycle.models import Channel
from tests.feed.pages.test_conversation import all_pages
from tests.feed.test_search import asked


def titles(visitor, **query):
    return re.findall(r'class="title cut"[^>]*>([^<]*)', visitor.get("/history", query).text)


def test_turns_are_in_the_order_in_which_they_were_asked_on_every_page(world, boss):
    minutes = [number * 37 % 90 for number in range(90)]
    world.send(*(asked(f"Asked {n}", at=(world.clock.moment - timedelta(minutes=n)).isoformat()) for n in minutes))
    assert re.findall(r">Asked (\d+)<", "".join(all_pages(boss, "/history"))) == [str(n) for n in range(90)]


def test_a_range_of_dates_is_in_the_viewers_zone_and_includes_its_last_day(world, boss):
    world.send(*(asked(str(day), at=f"2026-03-0{day}T20:00:00Z") for day in (1, 2, 3, 4)))
    boss.cookies["zone"] = "Asia/Tokyo"
    assert titles(boss, since="2026-03-03", until="2026-03-04") == ["3", "2"]
    assert len(titles(boss, since="0001-01-01", until="9999-12-31")) == 4
    assert "“soon” is not a date" in boss.read("/history", since="soon")


def test_the_asker_is_in_every_list_and_is_a_filter(world, boss):
    turn = world.ask("Hers", fields={"sender": "7", "sender_name": "Zoë"})
    turn.send("subagent.spawned", subagent="a", task="Count")
    world.ask("Not hers", fields={"sender": "8", "sender_name": "Zoë"})
    for path in ("/", "/history", "/subagents", f"/turns/{world.row(turn).pk}"):
        assert re.search(r'href="/history\?sender=7"[^>]*>Zoë<', boss.get(path).text), path
    assert titles(boss, sender="7") == [turn.text]
    assert "Zoë (7) Zoë (8)" in boss.read("/history")


def test_chats_of_one_name_are_told_apart_in_the_list_and_the_picker(world, boss):
    chats = {
        "#general (Irc 1)": {"platform": "irc", "channel": "1", "name": "#general"},
        "#general (Irc 2)": {"platform": "irc", "channel": "2", "name": "#general"},
        "#general (Zulip)": {"platform": "zulip", "channel": "1", "name": "#general"},
        "Direct message (Irc ann)": {"platform": "irc", "channel": "user:ann", "direct": True},
        "Direct message (Irc bob)": {"platform": "irc", "channel": "user:bob", "direct": True},
    }
    world.send(*(asked(f"In {name}", chat=chat) for name, chat in chats.items()))
    text = boss.get("/history").text
    for name in chats:
        assert f"<span>{name}</span>" in text
        value = re.search(rf'<option value="([^"]*)">{re.escape(name)}<', text)[1]
        assert titles(boss, channel=value) == [f"In {name}"]


def test_no_reply_lists_every_turn_that_shows_those_words(world, boss):
    world.send(asked("Failed"), asked("Stopped"), asked("Failed after replying"), asked("Running"))
    world.send({"type": "reply", "turn": "Failed after replying", "text": "Here."})
    outcomes = {"Failed": "error", "Stopped": "cancelled", "Failed after replying": "error"}
    world.send(*({"type": "turn.finished", "turn": turn, "outcome": outcome} for turn, outcome in outcomes.items()))
    assert titles(boss, state="silent") == ["Stopped", "Failed"]


def test_an_empty_result_gives_the_usual_reasons(world, boss, visitor):
    assert "did not mention the bot" in boss.read("/history", sender="7")
    assert "not been granted" in visitor().read("/history", q="hello")


def test_the_export_has_every_match_that_is_granted_and_text_stays_text(world, visitor):
    formula = '=HYPERLINK("http://example.org", "Zoë,\nnotes")'
    world.send(*(asked(f"Notes {number}") for number in range(45)), asked("Other"), asked("Notes", agent="hidden"))
    world.send(asked(formula, "t", sender="123456789012345678", sender_name="@everyone"))
    response = visitor(agent="main").get("/history.csv", {"q": "notes"})
    rows = list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))
    assert len(rows) == 46
    first = rows[0]["request"], rows[0]["sender"], rows[0]["sender_name"]
    assert first == (f"'{formula}", "'123456789012345678", "'@everyone")


@pytest.mark.parametrize("text", ["+1", "-1", " =1", "\t1", "\r1", "＝1", "1798812900.123456"])
def test_a_spreadsheet_is_given_nothing_to_run_or_round(text):
    assert as_text(text) == f"'{text}"


def test_a_held_message_says_why_until_the_agent_takes_it_up(world, boss):
    world.send(asked("", "t", held="pairing", sender="5"))
    assert re.search("held for pairing 5 .* Not paired No reply", boss.read("/history"))
    world.send({"type": "turn.started", "turn": "t"})
    assert "Working No reply yet" in boss.read("/history")


def test_the_picker_offers_a_channel_in_use_however_many_sort_before_it(world, boss):
    Channel.objects.bulk_create(Channel(platform="irc", key=str(number), name="#a") for number in range(400))
    world.send(asked("Well?", chat={"platform": "irc", "channel": "z", "name": "#zoo"}))
    assert '<option value="z">#zoo<' in boss.get("/history").text


def test_the_picker_offers_a_granted_channel_that_is_used_only_through_its_threads(world, visitor):
    Channel.objects.create(platform="irc", key="forum", name="#forum", parent="")
    Channel.objects.create(platform="irc", key="post", parent="forum")
    world.send(asked("Well?", chat={"platform": "irc", "channel": "post"}))
    assert '<option value="forum">#forum<' in visitor(channel="forum").get("/history").text


def test_a_request_is_not_shown_as_delivered_for_a_message_that_does_not_answer_it(world, boss):
    interim, reopened = world.ask("Interim"), world.ask("Reopened")
    interim.send("reply", kind="tool", text="On it.")
    reopened.answer()
    reopened.send("message.received", text="And the rest?", chat=reopened.chat)
    for turn in (interim, reopened):
        turn.send("turn.finished", outcome="error")
    assert re.search("Reopened.*Failed Earlier reply .*Interim.*Failed Interim reply ", boss.read("/history"))
