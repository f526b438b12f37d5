"""Search, on whichever database the tests run on."""

from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from feed import search
from lifecycle import retention
from lifecycle.models import SearchEntry, Turn
from tests.feed.people import Person
from tests.project.test_backup import restore, run
from tests.rig.agent import key


def asked(text, turn=None, **fields):
    return {"type": "message.received", "turn": turn or text, "text": text, **fields}


def found(world, via=None, **query):
    return [turn["key"] for turn in world.get("/turns", via=via, **query)["results"]]


def test_requests_replies_and_names_are_found_by_the_index(world):
    world.send(
        asked("Почему can’t I log in to 東京タワー for $5?", "a", sender="1", sender_name="Zoë Example"),
        {"type": "reply", "turn": "a", "text": "Your password has expired."},
        asked("In the log I see 京東", "b"),
    )
    for query in ("ZOË", "почему can't", '"log in"', "東京", "expir", "zoe password", "$5", "'log' -\\ * zoe"):
        assert found(world, q=query) == ["a"], query
    for query in ("log", "東"):
        assert found(world, q=query) == ["b", "a"], query
    for query in ("password see", '"expir"', "?!", '"', "NEAR(", "a:*"):
        assert found(world, q=query) == [], query


def test_a_joining_message_is_found_under_its_own_sender_and_words(world):
    world.send(asked("Plan the trip", "t", sender="1", sender_name="Ann"), asked("Add Lyon", "t", sender="2"))
    assert found(world, sender="2") == found(world, q="lyon") == found(world, sender="1", q="trip") == ["t"]
    assert found(world, sender="3") == [] and world.get("/turns")["results"][0]["sender_name"] == "Ann"


def test_only_granted_words_are_found(world):
    mine, _ = world.ask("Quarterly figures"), world.ask("Quarterly layoffs")
    elsewhere = {"platform": "discord", "channel": world.channel()}
    mine.send("reply.reported", text="For the managers", kind="tool", outcome="failed", chat=elsewhere)
    reader = Person().grant(channel=mine.channel).api
    assert found(world, reader, q="quarterly") == found(world, q="managers") == [mine.key]
    assert found(world, reader, q="layoffs") == found(world, reader, q="figures managers") == []


@pytest.mark.parametrize("nearby", [2, 5, 1000])
def test_pages_are_whole_whether_they_come_from_nearby_or_from_the_index(world, monkeypatch, nearby):
    monkeypatch.setattr(search, "NEARBY", nearby)
    world.send(*(asked("odd" if number % 2 and number < 20 else "even", str(number)) for number in range(30)))
    keys, following = [], "/turns?q=odd&limit=3"
    while following:
        page = world.admin.get(following).json()
        keys, following = keys + [turn["key"] for turn in page["results"]], page["next"]
    assert keys == [str(number) for number in range(19, 0, -2)]


def test_a_reworded_reply_is_found_by_its_new_words_only(world):
    report = {"type": "reply.reported", "turn": "t", "reply": "r", "outcome": "failed"}
    world.send(asked("Well?", "t"), {**report, "text": "draft"})
    world.send({**report, "text": "final"})
    assert (found(world, q="draft"), found(world, q="final")) == ([], ["t"])


def test_the_longest_text_is_searchable_to_its_end(world):
    world.send({"type": "reply", "turn": "t", "text": " ".join(f"слово{number}" for number in range(45_000))})
    assert found(world, q="слово44999 слово0") == ["t"]


def test_an_event_without_text_does_not_touch_the_index(world):
    turn = world.ask()
    with CaptureQueriesContext(connection) as queries:
        turn.tool()
        turn.send("turn.finished", outcome="ok")
    assert [query for query in queries if "search" in query["sql"]] == []


def test_search_survives_a_restore_and_follows_retention(world, tmp_path):
    world.send(asked("Quokka", "t"), {"type": "turn.finished", "turn": "t", "outcome": "cancelled"})
    run("backup", tmp_path / "backup")
    restore(tmp_path / "backup")
    world.send(asked("Another quokka", "u"))
    assert found(world, q="quokka") == ["u", "t"]
    while retention.prune_some(world.clock.now() + timedelta(days=2), timedelta(days=1)):
        pass
    assert found(world, q="quokka") == ["u"] and SearchEntry.objects.count() == 1


def test_the_api_takes_a_range_of_time(world):
    world.send(*(asked(str(day), at=f"2026-03-0{day}T12:00:00Z") for day in (1, 2, 3)))
    assert found(world, since="2026-03-02", until="2026-03-03T12:00:00Z") == ["2"]
    assert world.admin.get("/turns", params={"since": "soon"}).status_code == 400


def test_a_link_finds_its_own_message_and_no_other(world):
    chats = {
        "slack": ("slack", "C01", "1798812900.123456"),
        "other slack": ("slack", "C02", "1798812900.123456"),
        "telegram": ("telegram", "-10077", "404"),
        "other telegram": ("telegram", "-10088", "404"),
        "discord": ("discord", "55", "66"),
        "mattermost": ("mattermost", "town", "a" * 26),
    }
    for name, (platform, channel, message) in chats.items():
        world.send(asked(key(), name, chat={"platform": platform, "channel": channel}, message=message))
    answer = {"type": "reply.reported", "text": "Done.", "outcome": "delivered"}
    world.send({**answer, "turn": "discord", "message": "67"}, {**answer, "turn": "telegram", "message": "405"})
    world.send(asked("It gives a 404 at https://example.org/pricing", "words"))
    turn = Turn.objects.get(key="discord")
    links = {
        "https://team.slack.com/archives/C01/p1798812900123456?thread_ts=1798812800.000100&cid=C01": ["slack"],
        "https://t.me/c/77/404/": ["telegram"],
        "t.me/c/77/9/405?single": ["telegram"],
        "https://t.me/c/88/405": [],
        "https://t.me/somegroup/404": [],
        "<https://discord.com/channels/1/55/66>": ["discord"],
        "https://ptb.discord.com/channels/@me/55/67": ["discord"],
        f"https://chat.example.org/team/pl/{'a' * 26}": ["mattermost"],
        f"http://127.0.0.1:8787/turns/{turn.pk}/conversation?before=9": ["discord"],
        f"http://127.0.0.1:8787/deliveries/{turn.deliveries.get().pk}": ["discord"],
        "https://example.org/pricing": ["words"],
        "404": ["words", "other telegram", "telegram"],
    }
    assert {link: found(world, q=link) for link in links} == links
    assert found(world, Person().grant(agent="other").api, q=f"http://127.0.0.1/turns/{turn.pk}") == []
