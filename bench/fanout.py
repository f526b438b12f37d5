"""One update to 1,000 open sockets, from the start of the request that causes it to its arrival at each socket.

Ours is an event that is committed and read back. The peer is a stock Channels consumer in a group, with no database.
"""

import asyncio
import resource
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import aiohttp

from bench.common import ms, percentile, running
from tests.rig.agent import key
from tests.rig.background import eventually, free_port
from tests.rig.process import Process

SOCKETS = 1000
ROUNDS = 30


async def arrivals(socket_url, post_url, headers):
    async def arrival(socket):
        await socket.receive_str(timeout=30)
        return time.perf_counter()

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), headers=headers) as session:
        sockets, times = [await session.ws_connect(socket_url) for _ in range(SOCKETS)], []
        for _ in range(ROUNDS + 1):
            waiting = asyncio.gather(*map(arrival, sockets))
            await asyncio.sleep(0.3)
            event = {"id": key(), "type": "message.received", "turn": key(), "text": "Please check the notes"}
            began = time.perf_counter()
            (await session.post(post_url, json={"events": [event]})).raise_for_status()
            times += [moment - began for moment in await waiting]
        await asyncio.gather(*(socket.close() for socket in sockets))
    return times[SOCKETS:]  # the first round warms up


def measure(*args):
    times = asyncio.run(arrivals(*args))
    return f"{ms(percentile(times, 0.5))} / {ms(percentile(times, 0.99))}"


def stock_application():
    from channels.generic.http import AsyncHttpConsumer
    from channels.generic.websocket import AsyncWebsocketConsumer
    from channels.routing import ProtocolTypeRouter
    from django.conf import settings

    settings.configure(CHANNEL_LAYERS={"default": {"BACKEND": "channels.layers.InMemoryChannelLayer"}})

    class Listener(AsyncWebsocketConsumer):
        groups = ("all",)

        async def update(self, message):
            await self.send(message["text"])

    class Sender(AsyncHttpConsumer):
        async def handle(self, body):
            await self.channel_layer.group_send("all", {"type": "update", "text": body.decode()})
            await self.send_response(202, b"")

    return ProtocolTypeRouter({"websocket": Listener.as_asgi(), "http": Sender.as_asgi()})


@contextmanager
def stock_server():
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "--factory", f"{__name__}:stock_application", "--port", str(port)]
    with tempfile.TemporaryDirectory(prefix="openclaw-web-bench-") as folder:
        log = Path(folder) / "log"
        process = Process([*command, "--lifespan", "off", "--no-access-log"], log, cwd=Path(__file__).parents[1])
        try:
            assert eventually(lambda: "running" in log.read_text(), 60), log.read_text()
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def run() -> list[tuple[str, str, str]]:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2 * SOCKETS), hard))
    with running() as product:
        headers = {"Authorization": product.admin.headers["Authorization"]}
        ours = measure(f"{product.url}/ws/v1/feed", f"{product.url}/api/v1/events", headers)
    with stock_server() as url:
        stock = measure(url, url, {})
    return [
        (f"One update to {SOCKETS:,} sockets, p50 / p99", ours, "p99 150 ms"),
        ("The same with a stock Channels consumer", stock, ""),
    ]
