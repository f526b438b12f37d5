"""Events committed per second through HTTP on SQLite, beside ClawMetry's own in-process benchmark."""

import itertools
import subprocess
import tempfile
from statistics import median

from bench.common import environment_with, post_all, running, turn_events

PEER = "clawmetry==0.12.937"
ROUNDS = 3


def workload(product, at_once, in_chat=True):
    """20,000 events over 200 turns, `at_once` of which are interleaved at any time."""
    chats = [{"platform": "discord", "channel": product.channel()} if in_chat else None for _ in range(200)]
    turns = [turn_events(100, chat, chat and product.discord.say(chat["channel"], "Hi")) for chat in chats]
    groups = [turns[start : start + at_once] for start in range(0, len(turns), at_once)]
    return [event for group in groups for event in itertools.chain(*zip(*group, strict=True))]


def ours(at_once, in_chat):
    with running() as product:
        product.warm_up()
        return post_all(product.ingest, workload(product, at_once, in_chat))


def peer():
    venv = environment_with(PEER)
    code = "from benchmarks.overhead import *; print(bench_ingest_and_query(20000, 200, 1)['ingest']['events_per_sec'])"
    with tempfile.TemporaryDirectory() as home:
        env = {"HOME": home, "DO_NOT_TRACK": "1", "CLAWMETRY_NO_TELEMETRY": "1"}
        done = subprocess.run([venv / "bin/python", "-c", code], env=env, cwd=home, check=True, capture_output=True)
    return int(done.stdout.split()[-1])


def run():
    cases = {
        "20 turns at once": (20, False),
        "all 200 at once": (200, False),
        "20 at once, each also shown on Discord": (20, True),
        "all 200 at once, each also shown on Discord": (200, True),
    }
    rounds = [[peer(), *(ours(*case) for case in cases.values())] for _ in range(ROUNDS)]
    theirs, *rates = map(median, zip(*rounds, strict=True))
    return [("Ingest, ClawMetry in-process", f"{theirs:,.0f} events/s", "")] + [
        (f"Ingest, {name}", f"{rate:,.0f} events/s, {rate / theirs:.1f}×", "3×")
        for name, rate in zip(cases, rates, strict=True)
    ]
