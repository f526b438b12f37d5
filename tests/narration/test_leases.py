"""Two workers on the same rows."""

import asyncio
import threading
from concurrent import futures
from datetime import timedelta

import pytest

from lifecycle.models import Delivery
from lifecycle.models.common import LEASE
from lifecycle.work.leases import Worker
from narration.delivery.sender import Sending
from narration.platforms.discord import Discord


@pytest.fixture
def slow_sends(world, monkeypatch):
    """Each send reaches Discord only once `go` is set. The test takes the workers' steps itself."""
    send, started, go = Discord.send, [], threading.Event()

    async def slow(self, chat, message):
        started.append(message)
        while not go.is_set():
            await asyncio.sleep(0.005)
        return await send(self, chat, message)

    def finish(*workers):
        go.set()
        while world.in_flight:
            futures.wait(world.in_flight)
            world.in_flight.clear()
            for worker in workers:
                worker.step()

    turn = world.ask()
    world.working = False
    turn.answer("Once.")
    monkeypatch.setattr(Discord, "send", slow)
    yield turn, finish
    go.set()


def attempts():
    return list(Delivery.objects.get().attempts.order_by("pk").values_list("outcome", flat=True))


def test_a_worker_keeps_its_lease_for_as_long_as_its_call_lasts(world, slow_sends):
    (turn, finish), first, second = slow_sends, Worker(Sending), Worker(Sending)
    for _ in range(12):
        first.step()
        world.clock.moment += timedelta(seconds=1)
        second.step()
    assert attempts() == [""]
    finish(first, second)
    assert (turn.shown(), attempts()) == (["Once."], ["landed"])


def test_a_worker_that_lost_its_lease_records_nothing_and_nothing_is_doubled(world, slow_sends):
    (turn, finish), frozen, second = slow_sends, Worker(Sending), Worker(Sending)
    frozen.step()
    world.clock.moment += LEASE
    second.step()
    assert Delivery.objects.get().state == "unknown"
    finish(frozen, second)
    assert (turn.shown(), attempts()) == (["Once."], ["unknown", "landed"])
    assert len(Delivery.objects.get().message_ids) == 1
