"""The product under other projects' commands: an ASGI server, and `celery worker`."""

import os
import signal
import subprocess
import sys

import pytest

from tests.rig import services
from tests.rig.background import eventually
from tests.rig.discord import Discord
from tests.rig.product import Product

PATIENCE = 60
CELERY_WORKER = [sys.executable, "-m", "celery", "-A", "openclaw_web", "worker"]


class Uvicorn(Product):
    def server_command(self):
        return [
            sys.executable,
            "-m",
            "uvicorn",
            "openclaw_web.asgi:application",
            "--port",
            str(self.port),
            *self.options,
        ]


def narrated_and_answered(turn):
    turn.tool()
    assert eventually(lambda: "Checking the notes" in str(turn.shown()), PATIENCE)
    turn.answer()
    return eventually(lambda: turn.reactions() == ["✅"], PATIENCE)


@pytest.mark.parametrize("lifespan", ["on", "off"])
def test_an_asgi_server_alone_is_the_whole_product(tmp_path, model, lifespan):
    product = Uvicorn(tmp_path, Discord(), model, options=["--lifespan", lifespan])
    try:
        product.configure("/agents/narrated", utility_model="utility")
        assert narrated_and_answered(product.ask(agent="narrated"))
        product.process.root.send_signal(signal.SIGINT)
        assert product.process.root.wait(PATIENCE) == 0
        assert lifespan == "off" or "Traceback" not in product.log.read_text()
    finally:
        product.kill()


@pytest.mark.skipif(services.missing(), reason=f"needs {services.missing()}")
def test_celerys_own_command_is_a_worker(tmp_path, model):
    with services.Services(durable=False) as servers:
        product = Uvicorn(tmp_path, Discord(), model, servers.fresh())
        try:
            product.configure("/agents/narrated", utility_model="utility")
            turn = product.ask(agent="narrated")
            assert not eventually(turn.reactions, 2)
            worker = product.add_command(CELERY_WORKER)
            assert narrated_and_answered(turn)
            worker.root.send_signal(signal.SIGTERM)
            assert worker.root.wait(PATIENCE) == 0
            assert "Traceback" not in product.log.read_text()
        finally:
            product.kill()


@pytest.mark.parametrize(("address", "cause"), [("", "needs REDIS_URL"), ("amqp://x", "must start with redis://")])
def test_celerys_own_command_names_a_mistake(address, cause):
    env = {**os.environ, "REDIS_URL": address}
    done = subprocess.run(CELERY_WORKER, env=env, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 1 and cause in done.stderr and "Traceback" not in done.stderr
