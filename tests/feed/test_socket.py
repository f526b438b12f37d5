"""The live feed, through a real server and real sockets."""

import asyncio
import json
import socket
import threading

import pytest
import uvicorn
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from feed.api import socket as feed_socket
from feed.live import consumer, relay
from feed.live.hub import Inbox, hub
from feed.live.news import MOST_TURNS, News
from lifecycle.models import Activity, Token
from tests.feed.people import Person
from tests.rig.background import eventually

PATIENCE = 20


@pytest.fixture(scope="session")
def port():
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config("openclaw_web.routing:router", lifespan="off", log_config=None))
    threading.Thread(target=server.run, args=[[listener]], daemon=True).start()
    assert eventually(lambda: server.started, PATIENCE)
    return listener.getsockname()[1]


@pytest.fixture
def feed(world, port):
    """Opens a socket for a token's client or for a person."""

    def open_(who=world.admin, query="", origin=f"http://127.0.0.1:{port}", **options):
        headers = {"Cookie": who.cookie} if isinstance(who, Person) else dict(who.headers)
        headers = {name: value for name, value in headers.items() if name.lower() in ("cookie", "authorization")}
        address = f"ws://127.0.0.1:{port}/ws/v1/feed{query}"
        return connect(address, additional_headers=headers, origin=origin, proxy=None, **options)

    yield open_
    assert eventually(lambda: len(hub) == 0, PATIENCE)


def frame(open_socket):
    return json.loads(open_socket.recv(PATIENCE))


def close_code(open_socket):
    with pytest.raises(ConnectionClosed) as closed:
        while True:
            open_socket.recv(PATIENCE)
    return closed.value.rcvd.code


def burst(world, count):
    world.send(*({"type": "job.started", "job": "j"} for _ in range(count)))


def test_items_come_live_as_the_api_shows_them(world, feed):
    world.ask("Before")
    with feed() as live:
        world.ask("After")
        assert frame(live) == world.get("/feed")["results"][0]


def test_resuming_leaves_no_gap_and_no_repeat(world, feed, monkeypatch):
    monkeypatch.setattr(feed_socket, "ITEMS_AT_ONCE", 7)
    burst(world, 30)
    first = Activity.objects.earliest("pk").pk
    with feed(query=f"?after={first}") as live:
        burst(world, 30)
        assert [frame(live)["id"] for _ in range(59)] == list(range(first + 1, first + 60))


def test_a_cursor_from_another_database_still_gets_what_is_new(world, feed):
    with feed(query=f"?after={10**12}") as live:
        world.ask()
        assert frame(live)["kind"] == "turn.started"


def test_a_lost_push_is_made_up_for(world, feed, monkeypatch):
    monkeypatch.setattr(relay, "publish", lambda news: None)
    with feed() as live:
        live.send("ready?")
        assert frame(live)["kind"] == "error"
        world.ask()
        assert frame(live)["kind"] == "turn.started"


def test_a_watched_turn_is_sent_whenever_it_changes(world, feed):
    turn = world.ask()
    with feed() as live:
        live.send(json.dumps({"watch": turn.status()["id"]}))
        assert frame(live) == {"kind": "turn.status", "turn": turn.status()["id"], "status": turn.status()}
        turn.send("thought")
        assert frame(live)["status"]["thoughts"] == 1
        live.send(json.dumps({"unwatch": turn.status()["id"], "watch": 0}))
        assert frame(live)["kind"] == "error"
        turn.send("thought")
        world.ask()
        assert frame(live)["kind"] == "turn.started"


def test_a_user_gets_only_what_is_granted(world, feed):
    theirs, here = world.ask(), world.channel()
    with feed(Person().grant(channel=here), "?after=0") as live:
        live.send(json.dumps({"watch": theirs.status()["id"]}))
        assert frame(live)["detail"] == "There is no such turn."
        theirs.answer()
        ours = world.ask(channel=here)
        assert frame(live)["turn"] == ours.status()["id"]


def test_the_handshake_is_refused_without_the_right_to_read(world, feed):
    admin = Person(admin=True)
    for options in (
        {"who": world.ingest},
        {"who": admin, "origin": "http://127.0.0.1:1"},
        {"who": admin, "origin": None},
        {"query": "?after=soon"},
    ):
        with pytest.raises(InvalidStatus, match="403"), feed(**options):
            pass


def deactivate(person):
    person.user.is_active = False
    person.user.save()


def change_password(person):
    person.user.set_password("another")
    person.user.save()


@pytest.mark.parametrize(
    "change",
    [deactivate, change_password, lambda p: p.browser.logout(), lambda p: p.user.grants.all().delete()],
    ids=["deactivated", "new password", "signed out", "grant removed"],
)
def test_losing_access_closes_the_socket(world, feed, change):
    person = Person().grant(agent="main")
    with feed(person) as live, feed() as other:
        change(person)
        assert close_code(live) == consumer.ACCESS_CHANGED
        world.ask()
        assert frame(other)["kind"] == "turn.started"


def test_revoking_a_token_closes_the_socket_even_unannounced(world, feed):
    with feed(world.client("read")) as live:
        Token.objects.filter(scope="read").update(revoked_at=world.clock.now())
        assert close_code(live) == consumer.ACCESS_CHANGED


def test_a_socket_that_is_not_read_is_dropped(world, feed, monkeypatch):
    monkeypatch.setattr(consumer, "SEND_SECONDS", 0.2)
    large = {"kind": "job.started", "at": world.clock.now(), "headline": "x" * 200_000}
    Activity.objects.bulk_create(Activity(**large) for _ in range(100))
    with feed(query="?after=0", max_queue=1, compression=None) as live:
        assert eventually(lambda: len(hub) == 0, PATIENCE)
        assert close_code(live) == consumer.TOO_SLOW


def test_unread_news_merges_and_stays_small():
    async def after(*batches):
        inbox = Inbox()
        for news in batches:
            inbox.put(news)
        return await inbox.take()

    assert asyncio.run(after(News(frozenset([1]), activity=True), News(frozenset([2])))) == News({1, 2}, activity=True)
    assert asyncio.run(after(*(News(frozenset([n])) for n in range(MOST_TURNS + 5)))) == News(everything=True)


def test_sockets_that_ask_the_same_share_one_read(transactional_db):
    asked = []

    async def ask():
        news = News()
        await asyncio.gather(*(news.once(asked.append, viewer) for viewer in "aaab"))

    asyncio.run(ask())
    assert sorted(asked) == ["a", "b"]
