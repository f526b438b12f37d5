"""One worker against two, on Postgres and Redis: how fast a backlog of answers is sent.

Each chat has a bot of its own here, so that it is not Discord's 50 calls a second that we measure.
"""

import time

from bench.common import running
from tests.rig.background import eventually
from tests.rig.services import Services

BOTS = 40
ANSWERS = 1200


def rate(services, workers):
    tokens = {f"DISCORD_BOT_TOKEN_B{n}": f"bot.{n}.token" for n in range(BOTS)}
    with running(env={**services.fresh(), **tokens}, options=["--no-worker"]) as product:
        for _ in range(workers):
            product.add_worker()
        for count in (BOTS * 4, ANSWERS):  # the first round logs the bots in
            chats = [
                {"platform": "discord", "channel": product.channel(), "account": f"b{n % BOTS}"} for n in range(count)
            ]
            product.discord.messages.clear()
            began = time.monotonic()
            for start in range(0, count, 100):
                product.send(*({"type": "reply", "chat": chat, "text": "Hello"} for chat in chats[start : start + 100]))
            assert eventually(lambda count=count: len(product.discord.messages) == count, 300)
        return ANSWERS / (time.monotonic() - began)


def run():
    with Services() as services:
        one, two = rate(services, 1), rate(services, 2)
    return [("Scaled out: messages sent, one worker / two", f"{one:.0f}/s / {two:.0f}/s", "")]
