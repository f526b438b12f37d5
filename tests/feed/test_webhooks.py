"""Webhooks, against an endpoint on loopback."""

import asyncio
import json
import socket
import threading

import pytest
from aiohttp import web
from standardwebhooks import Webhook as Verifier

from feed import tasks
from feed.models import WebhookAttempt, WebhookCall
from feed.webhooks import addresses, caller, calls, client
from lifecycle.work import network
from lifecycle.work.leases import Worker
from tests.rig import background
from tests.rig.background import eventually


class Endpoint:
    def __init__(self, world, *statuses, **options):
        """Answers with each status in turn, and then with the last for ever."""
        self.world, self.statuses, self.received = world, list(statuses or [204]), []
        self.released = threading.Event()
        self.released.set()
        self.url = f"http://127.0.0.1:{background.serve(self.handle)}/hook"
        created = world.admin.post("/webhooks", json={"url": self.url, **options})
        assert created.status_code == 201, created.text
        self.secret, self.path = created.json()["secret"], f"/webhooks/{created.json()['id']}"

    async def handle(self, request):
        self.received.append((await request.read(), dict(request.headers)))
        while not self.released.is_set():
            await asyncio.sleep(0.01)
        status = self.statuses.pop(0) if len(self.statuses) > 1 else self.statuses[0]
        return web.Response(status=status, headers={"Location": self.url}, text="No\0 " * 100_000 * (status == 500))

    def kinds(self):
        return [json.loads(body)["type"] for body, _ in self.received]

    def log(self):
        return self.world.get(f"{self.path}/calls")["results"]


def happen(world, count=1, wait=1):
    world.send(*({"type": "job.finished", "job": "j", "ok": True} for _ in range(count)))
    world.wait(wait)


def test_later_items_of_the_chosen_kinds_arrive_signed(world):
    world.ask().answer()
    everything, chosen = Endpoint(world), Endpoint(world, kinds=["turn.responded"])
    world.ask("Grüße 🦀").answer()
    world.wait(1)
    assert sorted(everything.kinds()) == ["turn.responded", "turn.started"]
    item = world.get("/feed")["results"][0]
    (request,) = chosen.received
    assert Verifier(chosen.secret).verify(*request) == {"type": item["kind"], "timestamp": item["at"], "data": item}


def test_a_retry_is_the_same_call_and_survives_a_restart(world):
    endpoint = Endpoint(world, 500, 302, 204, kinds=["job.finished"])
    happen(world, wait=9)
    assert len(endpoint.received) == 2
    world.be_down_for(60)
    assert len({(body, headers["webhook-id"]) for body, headers in endpoint.received}) == 1
    (call,) = endpoint.log()
    assert (call["state"], [attempt["status"] for attempt in call["attempts"]]) == ("delivered", [500, 302, 204])
    assert call["attempts"][0]["detail"].startswith("No") and len(call["attempts"][0]["detail"]) <= client.BYTES_READ
    assert world.get(endpoint.path)["failing_since"] is None


def test_a_call_lost_with_its_worker_is_made_again(world, monkeypatch):
    endpoint = Endpoint(world)
    with monkeypatch.context() as dead:
        dead.setattr(caller.caller, "run", Worker(caller.Calling).step)  # it never takes another step
        dead.setattr(caller.caller, "has_overdue", lambda now: False)
        happen(world)
    world.wait(15)
    assert len(endpoint.received) == 2 and endpoint.log()[0]["state"] == "delivered"


def test_a_slow_endpoint_delays_no_other(world):
    slow, quick = Endpoint(world), Endpoint(world)
    slow.released.clear()
    world.working = False
    happen(world, 20)
    tasks.create_webhook_calls()

    def step_and_count():
        caller.caller.step()
        return len(quick.received)

    assert eventually(lambda: step_and_count() == 20)
    assert len(slow.received) == caller.MOST_IN_FLIGHT
    slow.released.set()
    world.working = True
    world.wait(2)
    assert len(slow.received) == len(quick.received) == 20


def test_no_response_is_logged_with_its_cause(world, monkeypatch):
    monkeypatch.setattr(client, "CALL_SECONDS", 0.1)
    endpoint = Endpoint(world)
    endpoint.released.clear()
    happen(world)
    endpoint.released.set()
    (attempt,) = endpoint.log()[0]["attempts"]
    assert attempt["status"] is None and "no response within" in attempt["detail"]


def test_a_day_of_failure_disables_it_and_it_comes_back_without_a_backlog(world):
    endpoint = Endpoint(world, 503)
    happen(world)
    for seconds in caller.RETRY_SECONDS:
        assert world.get(endpoint.path)["enabled"]
        world.be_down_for(seconds + 1)
    shown = world.get(endpoint.path)
    assert not shown["enabled"] and "a day" in shown["disabled_reason"] and endpoint.log()[0]["state"] == "failed"
    endpoint.statuses, endpoint.received = [204], []
    happen(world)
    assert world.admin.patch(endpoint.path, json={"enabled": True}).json()["disabled_reason"] == ""
    happen(world)
    assert len(endpoint.received) == 1


def test_gone_disables_it_at_once(world):
    endpoint = Endpoint(world, 410)
    happen(world, wait=20)
    assert len(endpoint.received) == 1 and not world.get(endpoint.path)["enabled"]


@pytest.mark.parametrize("stop", [lambda api, path: api.patch(path, json={"enabled": False}), lambda a, p: a.delete(p)])
def test_turning_it_off_stops_the_retries(world, stop):
    endpoint = Endpoint(world, 503)
    happen(world)
    assert stop(world.admin, endpoint.path).is_success
    happen(world, wait=20)
    assert len(endpoint.received) == 1 and not WebhookCall.objects.exclude(due_at=None).exists()


def test_the_secret_is_shown_once_and_only_to_an_admin(world):
    endpoint = Endpoint(world)
    assert endpoint.secret not in str([world.get("/webhooks"), world.get(endpoint.path)])
    assert world.client("read").get("/webhooks").status_code == 403


def test_old_calls_are_pruned(world):
    Endpoint(world, kinds=["job.finished"])
    happen(world)
    world.be_down_for(calls.KEEP_CALLS.total_seconds())
    happen(world, wait=15)
    assert WebhookCall.objects.count() == WebhookAttempt.objects.count() == 1


def test_a_bad_webhook_is_refused_with_its_field(world):
    for body, field in [({"url": "ftp://127.0.0.1/"}, "url"), ({"url": "http://127.0.0.1", "kinds": ["x"]}, "kinds")]:
        response = world.admin.post("/webhooks", json=body)
        assert response.status_code == 400 and response.json()["detail"].startswith(field)


@pytest.mark.parametrize(
    "host", ["169.254.0.7", "2851995655", "0xa9.0xfe.0.7", "[fe80::7]", "[::ffff:169.254.0.7]", "[64:ff9b::a9fe:7]"]
)
def test_link_local_is_refused_however_it_is_spelt(host):
    with pytest.raises(ValueError, match="link-local"):
        addresses.checked_url(f"http://user@{host}:8080/hook")


@pytest.mark.parametrize("host", ["127.0.0.1", "[::1]", "10.0.0.7", "[fd00::7]", "hooks.example"])
def test_loopback_private_and_named_hosts_are_allowed(host):
    assert addresses.checked_url(f"https://{host}/hook") == f"https://{host}/hook"


@pytest.mark.parametrize(("family", "address"), [(socket.AF_INET, "169.254.0.7"), (socket.AF_INET6, "fe80::7%eth0")])
def test_no_socket_is_made_for_a_resolved_link_local_address(family, address):
    with pytest.raises(PermissionError, match="link-local"):
        addresses.open_socket((family, socket.SOCK_STREAM, 0, "", (address, 80)))


def test_every_connection_passes_the_guard_after_dns(world, monkeypatch):
    """With loopback counted as link-local, so that a broken guard would reach only our own endpoint."""
    endpoint = Endpoint(world)
    monkeypatch.setattr(addresses, "is_link_local", lambda host: host in ("127.0.0.1", "::1"))
    for url in (endpoint.url, endpoint.url.replace("127.0.0.1", "localhost")):
        assert "link-local" in network.wait(client.post(url, endpoint.secret, "msg_1", "{}")).detail
    assert endpoint.received == []


@pytest.mark.parametrize("where", ["public", "unshared", "unshared thread", "direct", "named by user", "no chat"])
def test_private_text_goes_only_to_a_webhook_that_asks_for_it(world, where):
    plain, trusted = Endpoint(world), Endpoint(world, private_text=True)
    channel = world.channel(share_text=not where.startswith("unshared"))
    channel = {"unshared thread": world.discord.new_thread(channel), "named by user": "user:5"}.get(where, channel)
    chat = None if where == "no chat" else {"platform": "discord", "channel": channel, "direct": where == "direct"}
    world.send({"type": "message.received", "turn": "t", "text": "My salary", "chat": chat})
    world.wait(2)
    (sent, _), (whole, _) = *plain.received, *trusted.received
    assert (b"My salary" in sent, b"My salary" in whole) == (where == "public", True)
