"""The feed when the web process and the worker are apart, with a real Postgres and Redis."""

import json

import pytest
from websockets.sync.client import connect

from tests.rig import services
from tests.rig.discord import Discord
from tests.rig.model import Model
from tests.rig.product import Product


@pytest.mark.skipif(bool(services.missing()), reason=f"needs {services.missing()}")
def test_a_socket_follows_the_worker_and_outlives_redis(tmp_path):
    with services.Services(durable=False) as servers:
        product = Product(tmp_path, Discord(), Model(), servers.fresh(), ["--no-worker"])
        headers = {"Authorization": product.admin.headers["Authorization"]}
        try:
            product.add_worker()
            with connect(f"ws://127.0.0.1:{product.port}/ws/v1/feed", additional_headers=headers, proxy=None) as live:
                servers.redis.kill()
                turn = product.ask()
                assert json.loads(live.recv(30))["kind"] == "turn.started"
                servers.start_redis()
                turn.answer()
                assert json.loads(live.recv(60))["kind"] == "turn.responded"
        finally:
            product.kill()
