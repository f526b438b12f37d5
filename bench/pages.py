"""Every page and list on a month of 100,000 turns and 2 million events, and how soon an open page hears of one."""

import random
import time
from datetime import UTC, datetime, timedelta

import httpx
from websockets.sync.client import connect

from bench.common import cpu_seconds, ms, percentile, post_all, running, timed, turn_events
from tests.rig.agent import key
from tests.rig.services import Services
from tests.rig.sign_in import follow_link

TURNS, COPIES = 500, 200
SAMPLES = 40
GOAL = "100 ms"


def one_turn(number, at, dice):
    chat = {"platform": "discord", "channel": f"room-{number % 25}", "name": f"#room-{number % 25}"}
    *events, reply, finish = turn_events(20, chat, message=key(), agent=f"agent-{number % 3}")
    events[0]["text"] = f"Please check the notes on release {number}, and tell me what is still left to do"
    events[0].update(sender=f"person-{number % 20}", sender_name=f"Person {number % 20}")
    for event in events:
        if event["type"] == "tool.finished" and dice.random() < 0.03:
            event.update(ok=False, error="It timed out.")
    used = {"model": f"model-{number % 3}", "input_tokens": 20_000, "output_tokens": 300, "cost": 0.02}
    events += [{"id": key(), "type": "usage", "turn": reply["turn"], **used} for _ in range(3)]
    if number % 10 == 0:
        child = {"turn": reply["turn"], "subagent": "child"}
        events.append({"id": key(), "type": "subagent.spawned", "task": "Check the links", **child})
        events.append({"id": key(), "type": "subagent.finished", "ok": True, "summary": "All work.", **child})
    outcome = dice.choices(["delivered", "failed", "withheld"], [96, 2, 2])[0]
    events += [{**reply, "type": "reply.reported", "outcome": outcome, "message": key()}, finish]
    pace = dice.uniform(0.2, 4)
    return [{**event, "at": (at + timedelta(seconds=n * pace)).isoformat()} for n, event in enumerate(events)]


def fill(product):
    dice, span = random.Random(1), timedelta(days=29) / COPIES
    start = datetime.now(UTC) - span - timedelta(minutes=2)
    events = [event for number in range(TURNS) for event in one_turn(number, start + span * number / TURNS, dice)]
    for job in range(20):
        events.append({"id": key(), "type": "job.scheduled", "job": job, "name": f"Job {job}", "cron": "0 0 1 1 *"})
        events += [{"id": key(), "type": "job.finished", "job": job, "ok": True} for _ in range(5)]
    product.configure("/settings/discord", reactions=False, progress=False)
    post_all(product.ingest, events, 1000)
    product.kill()
    product.command("shell", "--command", f"from bench.month import stretch; stretch({COPIES})")
    product.start()
    post_all(product.ingest, [event for _ in range(20) for event in turn_events(12)[:-2]])
    post_all(product.ingest, turn_events(10_000), 1000)


def browser(product, *user):
    client = httpx.Client(base_url=product.url, trust_env=False, timeout=20)
    follow_link(client, product.command("link", *user, "--url", product.url).strip())
    return client


def p95(client, path):
    return percentile([timed(lambda: client.get(path).raise_for_status()) for _ in range(SAMPLES)], 0.95)


def speed(product, client, path):
    """The p95, and the server's mean CPU time, which a busy machine changes less."""
    before = cpu_seconds(product.process)
    slow = p95(client, path)
    return f"{ms(slow)} (CPU {ms((cpu_seconds(product.process) - before) / SAMPLES)})"


def until_shown(product, client, path, turn):
    """From posting an event to an open page's socket carrying it."""
    cookies = {"Cookie": "; ".join(f"{name}={value}" for name, value in client.cookies.items())}
    address, samples = f"ws://127.0.0.1:{product.port}/ws/pages{path}", []
    with connect(address, origin=product.url, additional_headers=cookies, proxy=None) as socket:
        for _ in range(SAMPLES):
            time.sleep(0.4)
            title, began = key(), time.perf_counter()
            product.send({"type": "tool.started", "turn": turn, "call": title, "name": "read", "title": title})
            while title not in socket.recv(20):
                pass
            samples.append(time.perf_counter() - began)
    return percentile(samples, 0.95)


def measure(product):
    admin, limited = browser(product), browser(product, "limited")

    def both(path):
        return " / ".join(speed(product, client, path) for client in (admin, limited))

    long_turn, usual_turn = product.get("/turns")["results"][0]["id"], TURNS * COPIES // 2 + 4
    middle = (datetime.now(UTC) - timedelta(days=15)).date()
    pages = {
        "Now": "/",
        "Turn": f"/turns/{usual_turn}",
        "Conversation": f"/turns/{usual_turn}/conversation",
        "History": "/history",
        "History, filtered and far back": "/history?state=undelivered&channel=room-3&before=50000",
        "History, a search that finds nothing": "/history?q=zebra",
        "History, a word that every turn has": "/history?q=notes",
        "History, a common and a rare word": "/history?q=notes+copy100",
        "History, a phrase in one channel": "/history?q=%22release+53%22&channel=room-3",
        "History, one asker": "/history?sender=person-3",
        "History, one agent in a range of dates": f"/history?agent=agent-1&until={middle}",
        "History, a link that finds nothing": "/history?q=https://discord.com/channels/1/2/3",
        "Sub-agents": "/subagents",
        "Jobs": "/jobs",
        "Incidents": "/incidents",
        **{f"Insights, {period}": f"/insights?period={period}" for period in ("24h", "7d", "30d")},
    }
    for name, path in pages.items():
        yield f"{name}, p95: admin / limited user", both(path), GOAL
    yield "A turn of 10,000 events, p95", speed(product, admin, f"/turns/{long_turn}"), GOAL
    run = product.get("/jobs")["results"][0]
    for name, path in (("A job", f"/jobs/{run['id']}"), ("A run", f"/jobs/{run['id']}/runs/{run['runs'][0]['id']}")):
        yield f"{name}, p95", speed(product, admin, path), GOAL
    sections = "lifecycle/channel", "lifecycle/agent", "lifecycle/token", "feed/webhook", "auth/user"
    yield "The admin site's slowest list, p95", ms(max(p95(admin, f"/admin/{name}/") for name in sections)), GOAL
    filters = "", "?state=undelivered", "?channel=room-3", "?q=notes", "?q=copy100", "?sender=person-3"
    for route in (*(f"turns{query}" for query in filters), "subagents", "jobs", "feed", "status"):
        path = f"/api/v1/{route}"
        yield f"`{path}`, p95: admin / limited user", both(path), GOAL
    turn = key()
    product.send({"type": "message.received", "turn": turn, "text": "Watch this"})
    watched = f"/turns/{product.get('/turns')['results'][0]['id']}"
    for name, path in (("Now", "/"), ("Turn", watched)):
        yield f"An event reaches an open {name} page, p95", ms(until_shown(product, admin, path, turn)), GOAL


def on(database, env=()):
    with running(env=env) as product:
        fill(product)
        for name, *rest in measure(product):
            yield f"100,000 turns on {database}: {name}", *rest


def run():
    yield from on("SQLite")
    with Services() as services:
        yield from on("Postgres", services.fresh())
