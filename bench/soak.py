"""Memory over five minutes of steady, narrated turns on Discord."""

import time
from collections import deque

from bench.common import running, turn_events

MINUTES = 5
TURNS_PER_SECOND = 5


def run():
    with running() as product:
        readings, unfinished = [], deque()
        for _ in range(MINUTES):
            for _ in range(60 * TURNS_PER_SECOND):
                next_turn, channel = time.monotonic() + 1 / TURNS_PER_SECOND, product.channel()
                chat, message = {"platform": "discord", "channel": channel}, product.discord.say(channel, "Hi")
                events = turn_events(20, chat, message, agent="narrated")
                unfinished.append(events[10:])
                product.send(*events[:10], *(unfinished.popleft() if len(unfinished) > 15 else []))
                time.sleep(max(0, next_turn - time.monotonic()))
            readings.append(str(product.process.rss_mb()))
    return [(f"Memory each minute, at {TURNS_PER_SECOND} turns a second", f"{', '.join(readings)} MB", "flat")]
