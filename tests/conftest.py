import gc
import logging
import time

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.rig")

from lifecycle import clock as product_clock  # noqa: E402
from lifecycle.work import network, queue, schedule  # noqa: E402
from tests.rig.discord import Discord  # noqa: E402
from tests.rig.model import Model  # noqa: E402
from tests.rig.product import Product  # noqa: E402

settings.register_profile("quick", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("quick")


@pytest.fixture(scope="module", autouse=True)
def no_earlier_garbage():
    """`world` fails on any logged error, and what another module left unclosed logs one whenever it is collected."""
    gc.collect()


@pytest.fixture(scope="session")
def discord():
    return Discord()


@pytest.fixture(scope="session")
def model():
    return Model(delay=0)


@pytest.fixture
def world(transactional_db, monkeypatch, caplog, discord, model):
    """The product in this process, on a movable clock. The agent "narrated" has a utility model."""
    from narration import listener
    from narration.delivery.sender import Sending
    from narration.progress.reconciler import Reconciling
    from tests.rig.world import Clock, World

    clock, start = Clock(), network.start
    monkeypatch.setattr(product_clock, "now", clock.now)
    monkeypatch.setattr(queue, "outbox", queue.Outbox())
    for kind in (Reconciling, Sending):
        monkeypatch.setattr(kind, "rest", 0)
    monkeypatch.setenv("DISCORD_BOT_TOKEN", "rig.bot.token")
    monkeypatch.setenv("DISCORD_API_URL", discord.url)
    monkeypatch.setenv("UTILITY_MODEL_URL", model.url)
    for entry in schedule.registered:
        entry.last_run = None
    discord.reset(clock.time)
    world = World(clock, discord, model)

    def tracked(call):
        future = start(call)
        if call.__name__ != "_listen":
            world.in_flight.append(future)
        return future

    monkeypatch.setattr(network, "start", tracked)
    monkeypatch.setattr(product_clock, "sleep", world.sleep)
    world.configure("/agents/narrated", utility_model="utility")
    yield world
    listener.stop_listening()
    discord.reset(time.time)
    assert [record.getMessage() for record in caplog.get_records("call") if record.levelno >= logging.ERROR] == []


@pytest.fixture(scope="module")
def product(tmp_path_factory):
    """The product as a process of its own, with its own stand-ins."""
    product = Product(tmp_path_factory.mktemp("product"), Discord(), Model())
    try:
        product.configure("/agents/narrated", utility_model="utility")
        yield product
    finally:
        product.process.kill()
