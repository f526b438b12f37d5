"""What the tests on the real gateway share."""

import asyncio
import json
import os
import re
import time
from collections import defaultdict
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from tests.rig import background, openclaw
from tests.rig.background import eventually
from tests.rig.discord import DIRECT, USER, Discord
from tests.rig.product import Product

RECORDINGS = Path(__file__).parent / "recordings"
APOLOGY = "couldn’t confirm"
FOR_DEMO = Path(__file__).parents[2] / "lifecycle/sources/openclaw/recordings"


class Door:
    """Passes connections on to a port, and can refuse them. WebSockets stay open, as they do when only REST fails."""

    def __init__(self, target):
        self.target, self.port, self.open = target, background.free_port(), set()
        background.run(self.listen())

    async def listen(self):
        self.server = await asyncio.start_server(self.relay, "127.0.0.1", self.port)

    async def relay(self, reader, writer):
        async def pump(source, sink):
            with suppress(OSError), closing(sink):
                while data := await source.read(1 << 16):
                    if data.startswith(b"HTTP/1.1 101"):
                        self.open.discard(writer)
                    sink.write(data)
            self.open.discard(writer)

        self.open.add(writer)
        answers, requests = await asyncio.open_connection("127.0.0.1", self.target)
        await asyncio.gather(pump(reader, requests), pump(answers, writer))

    @contextmanager
    def shut(self):
        async def close():
            self.server.close()
            for writer in [*self.open]:
                writer.close()

        background.run(close())
        try:
            yield
        finally:
            background.run(self.listen())


class FullDiscord(Discord):
    """Adds what only OpenClaw does: direct chats, messages that mention nobody, and starting threads."""

    def __init__(self):
        super().__init__()
        self.door = Door(self.port)
        self.port, self.refusing = self.door.port, self.door.shut
        self.url = f"http://127.0.0.1:{self.port}/api/v10"
        self.tokens = defaultdict(set)  # by channel, those that wrote there

    async def write(self, request, body, channel, *rest):
        self.tokens[channel].add(request.headers["Authorization"].removeprefix("Bot "))
        return await super().write(request, body, channel, *rest)

    def write_plainly(self, channel, text):
        async def post():
            message = self.store(channel, USER, text)
            if channel == DIRECT:
                del message["guild_id"], message["member"]
            await self.dispatch("MESSAGE_CREATE", message)
            return message["id"]

        return background.run(post())

    def channel(self, id_):
        return {"id": DIRECT, "type": 1, "recipients": [USER]} if id_ == DIRECT else super().channel(id_)

    def read(self, request, path, body):
        if started := re.fullmatch(r"/channels/(\d+)/messages/(\d+)/threads", path):
            return self.channel(self.new_thread(*started.groups()))
        return super().read(request, path, body)


class Stage:
    """The product, the real gateway, and the stand-ins that both talk to."""

    def __init__(self, folder, env=(), plugin=None):
        self.discord, self.model = FullDiscord(), openclaw.ScriptedModel()
        self.gateway = openclaw.Gateway(self.discord, self.model, folder, plugin)
        self.product = Product(folder, self.discord, self.model, env)
        self.ask = self.gateway.ask

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.gateway.kill()
        self.product.kill()

    def connect(self):
        return self.product.command("connect", "openclaw", "--yes", env=self.gateway.env)

    def disconnect(self):
        return self.product.command("disconnect", "openclaw", "--yes", env=self.gateway.env)

    def open(self, bots=1):
        self.gateway.save()
        self.connect()
        self.gateway.start(bots)
        self.gateway.warm_up()

    def turns(self, channel):
        return self.product.get("/turns", channel=channel)["results"]

    def status(self, channel, message, **query):
        return self.product.get(f"/messages/discord/{channel}/{message}", **query)

    def shows(self, channel, text, timeout=60):
        found = eventually(lambda: [m for m in self.discord.shown(channel) if text in m], timeout)
        assert found, self.discord.shown(channel)
        return found[0]

    def reacts(self, message, *emoji, timeout=60):
        eventually(lambda: self.discord.reactions.get(message) == [*emoji], timeout)
        assert self.discord.reactions.get(message) == [*emoji]

    def answered(self, channel, message, answer, timeout=90):
        """Wait until the answer is all that the bot has left in the chat, and return it."""
        self.reacts(message, "✅", timeout=timeout)
        eventually(lambda: len(self.discord.shown(channel)) == 1, 20)
        assert [answer in text for text in self.discord.shown(channel)] == [True], self.discord.shown(channel)
        return self.discord.shown(channel)[0]

    def answered_once(self, channel, answer):
        """The answer itself is in the chat, once, and OpenClaw's apology for losing it is not."""
        shown = self.discord.shown(channel)
        assert [answer in text for text in shown].count(True) == 1, shown
        assert APOLOGY not in str(shown)

    def prompt_for(self, text):
        """The newest user message of the model's first request that has this text. The note would be in it."""
        request = eventually(lambda: self.model.requests(text, "primary"), 60)[0]
        return next(t for t in map(openclaw.text_of, reversed(request["body"]["messages"])) if text in t)

    @contextmanager
    def recording(self, name, *, for_demo=False):
        """With RECORD_OPENCLAW=1, keep what the bridge sends meanwhile as a fixture."""
        if not os.environ.get("RECORD_OPENCLAW"):
            yield
            return
        time.sleep(1)  # for the last records of what came before
        before = len(self.gateway.records())
        yield
        time.sleep(1)
        records = [r for r in self.gateway.records()[before:] if not (for_demo and r["hook"] == "heartbeat")]
        lines = [json.dumps(record, ensure_ascii=False, separators=(",", ":")) + "\n" for record in records]
        ((FOR_DEMO if for_demo else RECORDINGS) / f"{name}.jsonl").write_text("".join(lines))
