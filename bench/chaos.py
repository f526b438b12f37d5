"""Runs turns while killing processes and spoiling Discord's answers, then judges by what the chat shows.

python -m bench.chaos [--turns 1000] [--seed 1] [--size embedded|scaled] [--without nonce|periodic|alert-retries]
"""

import argparse
import json
import random
import re
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass

import httpx
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from bench.common import running, turn_events
from bench.sabotage import SAFEGUARDS
from bench.troubles import REQUEST, Troubles
from tests.rig.background import eventually, free_port
from tests.rig.discord import Fault
from tests.rig.product import COMMAND
from tests.rig.services import Services

TURNS_PER_SECOND = 4
SETTLE_SECONDS = 150
POST_SECONDS = 120
TURNS_PER_TROUBLE = 25


@dataclass
class Case:
    channel: str
    message: str
    words: list[str]
    calls: int
    events: list[dict]


def new_case(product, chance, index):
    channel, calls = product.channel(), chance.randint(1, 6)
    message = product.discord.say(channel, "Hi")
    words = [f"t{index}w{n}" for n in range(chance.choice([5, 5, 5, 600]))]
    for _ in range(chance.choice([0, 0, 1, 2])):
        mode = chance.choice([429, 500, 503, "drop", "drop", "slow", "late"])
        kind = chance.choice(["create", "create", "edit", "delete", "reaction"])
        match = chance.choice(["", words[-1]]) if kind == "create" else ""
        product.discord.faults.append(Fault(channel, mode, kind, match, chance.randint(1, 3), chance.uniform(0.5, 4)))
    chat, agent = {"platform": "discord", "channel": channel}, chance.choice(["main", "narrated"])
    return Case(channel, message, words, calls, turn_events(4 + 2 * calls, chat, message, " ".join(words), agent=agent))


def play(product, ports, case, chance):
    """Like a careful agent: each event is posted until some process accepts it."""
    for start in range(0, len(case.events), 2):

        def accepted(events=case.events[start : start + 2]):
            with suppress(httpx.TransportError):
                url = f"http://127.0.0.1:{chance.choice(ports)}/api/v1/events"
                if product.ingest.post(url, json={"events": events}).status_code == 202:
                    return True
            time.sleep(0.5)
            return False

        assert eventually(accepted, POST_SECONDS), "no process took the events"
        time.sleep(chance.uniform(0.2, 1.5))


def follow_feed(product, ports, items, done):
    headers = {"Authorization": product.admin.headers["Authorization"]}
    while not done.wait(0.3):
        url = f"ws://127.0.0.1:{random.choice(ports)}/ws/v1/feed?after={items[-1]['id'] if items else 0}"
        with suppress(OSError, WebSocketException), connect(url, additional_headers=headers, proxy=None) as socket:
            while not done.is_set():
                with suppress(TimeoutError):
                    items.append(json.loads(socket.recv(1)))


def disasters(product, services):
    """Each kind of disruption that this set-up can take."""
    disruptions = {"kill a process": lambda chance: chance.choice([product.process, *product.others]).restart()}
    if services:
        disruptions["kill another process"] = disruptions["kill a process"]
        disruptions["restart Postgres"] = lambda _: (services.stop_postgres(), services.start_postgres())
        disruptions["empty Redis"] = lambda _: services.empty_redis()
        disruptions["restart Redis"] = lambda _: services.redis.restart()
    return disruptions


def supervise(product):
    """A process that starts while Postgres is away exits, and says so."""
    time.sleep(1)
    for process in (product.process, *product.others):
        if not process.alive():
            process.start()


def faults(product, cases, items, troubles):
    found = troubles.faults()
    for case in cases:
        shown = product.discord.shown(case.channel)
        answers = [text for text in shown if re.search(r"t\d+w\d+", text)]
        words = re.findall(r"t\d+w\d+", " ".join(answers))
        found["answers lost"] += not set(words) >= set(case.words)
        found["answers doubled or out of order"] += set(words) >= set(case.words) and words != case.words
        found["events lost"] += (
            bool(answers) and case.words[-1] in words and f" {case.calls} tool call" not in answers[-1]
        )
        found["orphaned drafts"] += len(shown) > len(answers)
        found["wrong reactions"] += product.discord.reactions.get(case.message) != ["✅"]
    own = {item["turn"] for item in items if item["text"] == f"Task started: {REQUEST}"}
    kinds = Counter(kind for kind, turn in {(item["kind"], item["turn"]) for item in items} if turn not in own)
    found["gaps in the feed"] = 2 * len(cases) - kinds["turn.started"] - kinds["turn.responded"]
    found["repeats in the feed"] = len(items) - len({item["id"] for item in items})
    return +found


def storm(size, turns, seed, without):
    chance, items, caused, done = random.Random(seed), [], Counter(), threading.Event()
    command = [sys.executable, "-m", "bench.sabotage", without] if without else COMMAND
    with Services() if size == "scaled" else nullcontext() as services:
        scaled = {"env": services.fresh(), "options": ["--no-worker"]} if services else {}
        with running(command=command, **scaled) as product, ThreadPoolExecutor(200) as pool:
            ports = [product.port]
            if services:
                ports.append(free_port())
                product.add("serve", "--no-worker", "--port", str(ports[1]))
                product.add_worker()
                product.add_worker()
            cases = [new_case(product, chance, index) for index in range(turns)]
            troubles = Troubles(product)
            plays, in_trouble = troubles.plays(turns // TURNS_PER_TROUBLE // 2), []
            threading.Thread(target=follow_feed, args=(product, ports, items, done), daemon=True).start()

            def begin_in_turn():
                for index, case in enumerate(cases):
                    yield pool.submit(play, product, ports, case, random.Random(f"{seed} {index}"))
                    if index % (TURNS_PER_TROUBLE // 2) == 0 and plays:
                        in_trouble.append(pool.submit(plays.pop(0)))
                    time.sleep(1 / TURNS_PER_SECOND)

            playing = pool.submit(lambda: [future.result() for future in list(begin_in_turn())])
            disruptions = list(disasters(product, services).items())
            while not playing.done():
                name, disrupt = disruptions[caused.total() % len(disruptions)]
                if not services:  # on a busy machine, the one process would never get as far as listening
                    eventually(product.healthy, POST_SECONDS)
                time.sleep(chance.uniform(2, 6) if services else chance.uniform(6, 14))
                disrupt(chance)
                supervise(product)
                caused[name] += 1
            playing.result()
            for future in in_trouble:
                while not future.done():
                    supervise(product)
                future.result()
            eventually(
                lambda: supervise(product) or not faults(product, cases, items, troubles),
                30 if without else SETTLE_SECONDS,
            )
            time.sleep(7)  # longer than a lease, so that a late repeat would show
            found = faults(product, cases, items, troubles)
            done.set()
            if found and not without:
                print(product.log.read_text()[-6000:], file=sys.stderr)
    verdict = ", ".join(f"{count} {name}" for name, count in found.items()) or "nothing lost, doubled or left behind"
    size += f" without the {without}" if without else ""
    played = f"{turns} turns, seed {seed}, {len(troubles.played)} incidents, {caused.total()} disruptions"
    print(f"{size}, {played}: {verdict}", flush=True)
    return bool(found) == bool(without)


def main():
    parser = argparse.ArgumentParser(prog="bench.chaos", description=__doc__.splitlines()[0])
    parser.add_argument("--turns", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--size", choices=["embedded", "scaled"], help="By default, both.")
    parser.add_argument("--without", choices=SAFEGUARDS, help="Remove a safeguard, and pass only if that shows.")
    options = parser.parse_args()
    sizes = [options.size] if options.size else ["embedded", "scaled"]
    passed = [storm(size, options.turns, options.seed, options.without) for size in sizes]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
