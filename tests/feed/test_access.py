"""A user sees what was granted to them, and nothing else."""

import pytest
from django.db import IntegrityError

from tests.feed.people import Person, anonymous


def seen(world, person, path="/turns", field="key"):
    return {row[field] for row in world.get(path, via=person.api)["results"]}


def test_a_grant_names_an_agent_a_channel_or_both(world):
    here = world.channel()
    thread = world.discord.new_thread(here)
    ours, guest, threaded = world.ask(channel=here), world.ask(channel=here, agent="ops"), world.ask(channel=thread)
    away = world.ask(agent="ops")
    world.send({"type": "message.received", "turn": "x", "text": "Hi", "chat": {"platform": "irc", "channel": here}})
    world.wait(1)
    for person, turns in [
        (Person(), []),
        (Person().grant(channel=here), [ours, guest, threaded]),
        (Person().grant(channel=thread), [threaded]),
        (Person().grant(agent="ops"), [guest, away]),
        (Person().grant(agent="ops", channel=here), [guest]),
        (Person().grant(agent="ops").grant(channel=thread), [guest, away, threaded]),
        (Person().grant(channel=""), [ours, guest, threaded, away]),
    ]:
        assert seen(world, person) == {turn.key for turn in turns}
    assert len(seen(world, Person(admin=True))) == 5


def test_every_route_keeps_to_the_grant(world):
    ours = world.ask(via=world.client("ingest", "near"))
    theirs = world.ask("A secret", via=world.client("ingest", "far"))
    for turn in (ours, theirs):
        turn.send("subagent.spawned", subagent=turn.key, task=turn.text)
        world.send({"type": "heartbeat", "every": 1}, via=turn.via)
    ours.send("reply", kind="tool", text="A secret aside", chat=theirs.chat)
    world.send({"type": "job.finished", "job": "j", "ok": True, "summary": "A secret"}, via=ours.via)
    world.wait(5)
    person = Person().grant(channel=ours.channel)
    for path in ("/turns", "/feed", "/subagents", "/jobs", "/status", f"/turns/{ours.status()['id']}"):
        assert not any(word in str(world.get(path, via=person.api)) for word in ("secret", "far"))
    assert seen(world, person, "/subagents") == {ours.key}
    assert "near is down" in seen(world, person, "/feed", "text")
    assert sum(world.get("/status", via=person.api)["turns"].values()) == 1
    job = world.get("/jobs")["results"][0]["id"]
    for path in (f"/turns/{theirs.status()['id']}", f"/messages/discord/{theirs.channel}/{theirs.message}"):
        assert person.api.get(path).status_code == 404
    assert person.api.get(f"/jobs/{job}/runs").status_code == 404


def test_a_turn_is_nobodys_until_its_message_names_the_agent(world):
    world.send({"type": "subagent.spawned", "turn": "early", "subagent": "a", "task": "For another agent"})
    assert seen(world, Person().grant(agent="main"), "/subagents") == set()


@pytest.mark.parametrize("path", ["/settings", "/webhooks", "/context?conversation=x", "http://127.0.0.1/metrics"])
def test_only_an_admins_login_reads_the_rest(world, path):
    clients = anonymous(), Person().grant(agent="main").api, Person(admin=True).api
    assert [client.get(path).status_code for client in clients] == [401, 403, 200]


def test_a_login_never_writes(world):
    api = Person(admin=True).api
    writes = api.patch("/settings", json={}), api.post("/events", json={"events": []}), api.delete("/webhooks/1")
    assert [response.status_code for response in writes] == [401] * 3


def test_a_deactivated_user_is_signed_out(world):
    person = Person(admin=True)
    person.user.is_active = False
    person.user.save()
    assert person.api.get("/turns").status_code == 401


def test_a_grant_of_nothing_is_refused(world):
    with pytest.raises(IntegrityError):
        Person().grant()
