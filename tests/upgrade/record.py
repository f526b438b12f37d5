"""Records what a release stores, for `test_upgrade.py`. Run it once for each release.

python -m tests.upgrade.record VERSION COMMAND...    where COMMAND is that release's `openclaw-web`
"""

import json
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from aiohttp import web

from tests.rig import background, services
from tests.rig.background import eventually
from tests.rig.discord import BOT, USER, Discord, Fault
from tests.rig.model import Model
from tests.rig.product import COMMAND, Product

PASSWORD = "a long enough phrase"
ADD_USER = f"""
from django.contrib.auth.models import User
from feed.models import Grant
from lifecycle.models import Agent
user = User.objects.create_user("reader", password="{PASSWORD}")
Grant.objects.create(user=user, agent=Agent.objects.get(name="ops"))
"""


def finished_turns(product):
    """Turns that end in each way, with a reply in each final state."""
    discord, turns = product.discord, {}

    def ask(name, state, **options):
        turns[name] = product.ask(name, fields={"sender": USER["id"], "sender_name": "Zoë"}, **options), state
        return turns[name][0]

    turn = ask("answered", "responded", agent="ops", label="Thinking", stall_seconds=900)
    turn.send("thought")
    turn.send("subagent.spawned", subagent="parent", task="Read the logs")
    turn.send("subagent.spawned", subagent="child", task="Count the errors", parent="parent")
    turn.tool(title="Read the notes", ok=False, error="No such file")
    turn.tool(name="exec", args={"command": "make check"}, subagent="child")
    turn.send("subagent.finished", subagent="child", ok=False, summary="Ran out of time")
    turn.send("subagent.finished", subagent="parent", ok=True, summary="Two errors")
    turn.answer('Tab\tquote" back\\slash 😀')
    ask("long", "responded").answer("A long answer. " * 200)
    ask("withheld", "undelivered", visible_replies="message_tool_only").answer("I will build the page.")
    discord.faults.append(Fault((turn := ask("refused", "undelivered")).channel, 403, match="Refused", times=1e9))
    turn.answer("Refused words")
    discord.faults.append(Fault((turn := ask("partial", "undelivered")).channel, 403, match="Refused", times=1e9))
    turn.answer("The first part. " * 150 + "Refused words")
    turn = ask("reported", "responded")
    turn.send(
        "reply.reported", text="Mine", outcome="delivered", message=discord.store(turn.channel, BOT, "Mine")["id"]
    )
    turn.send("turn.finished", outcome="ok")
    (turn := ask("unknown", "undelivered")).send("reply.reported", text="Perhaps sent", outcome="unknown")
    turn.send("turn.finished", outcome="ok")
    ask("error", "error").send("turn.finished", outcome="error", error="The model is down")
    ask("cancelled", "cancelled").send("turn.finished", outcome="cancelled")
    ask("silent", "silent").send("turn.finished", outcome="ok")
    for name, (turn, state) in turns.items():
        assert eventually(lambda turn=turn, state=state: turn.status()["state"] == state, 60), (name, turn.status())
    product.send({"type": "reply", "chat": turns["answered"][0].chat, "agent": "ops", "text": "The backup is late."})
    return [turn for turn, _ in turns.values()]


def jobs_and_webhooks(product):
    async def accept(request):
        return web.Response()

    url = f"http://127.0.0.1:{background.serve(accept)}/hook"
    for webhook in ({"url": url, "kinds": ["job.failed"]}, {"url": url, "enabled": False}):
        product.admin.post("/webhooks", json=webhook).raise_for_status()
    yearly = {"type": "job.scheduled", "cron": "0 9 1 7 *", "tz": "Europe/Paris"}
    product.send({"type": "job.scheduled", "job": "once", "name": "Reminder", "anchor": time_in(1), "grace": 1})
    for job, end in {"good": {"ok": True, "delivery": "unknown"}, "bad": {"ok": False, "summary": "No data"}}.items():
        product.send({**yearly, "job": job, "name": f"The {job} report"}, {"type": "job.started", "job": job})
        product.send({"type": "job.finished", "job": job, **end})


def time_in(seconds):
    return datetime.fromtimestamp(time.time() + seconds, UTC).isoformat()


def unfinished_turns(product):
    working, waiting = product.ask("working"), product.ask("waiting")
    working.send("subagent.spawned", subagent="s", task="Compare prices")
    working.tool()
    assert eventually(working.shown, 60)
    product.discord.faults.append(Fault(waiting.channel, 500, match="Held up", times=1e9))
    waiting.answer("Held up by an outage")
    assert eventually(lambda: waiting.calls("create"), 60)
    return {name: address_of(turn) for name, turn in (("working", working), ("waiting", waiting))}


def address_of(turn):
    return {"key": turn.key, "channel": turn.channel, "message": turn.message}


def readings(product, turns):
    """What the API says, as the scope of the token, the path and the answer."""
    paths = [("admin", path) for path in ("/jobs", "/webhooks", "/webhooks/1/calls", "/agents/ops")]
    paths += [("admin", f"/jobs/{job['id']}/runs") for job in product.get("/jobs")["results"]]
    paths.append(("admin", f"/settings/discord/{turns[0].channel}"))
    for turn in turns:
        number, chat = turn.status()["id"], f"platform=discord&channel={turn.channel}&agent={turn.agent}"
        paths += [("admin", f"/turns/{number}"), ("admin", f"/feed?turn={number}")]
        paths += [("ingest", f"/context?{chat}"), ("ingest", f"/transcript?{chat}")]
    return [(scope, path, getattr(product, scope).get(path).raise_for_status().json()) for scope, path in paths]


def record(target, env):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        product = Product(folder, Discord(), Model(), env)
        try:
            product.configure("/agents/ops", utility_model="utility")
            product.command("shell", "-c", ADD_USER)
            jobs_and_webhooks(product)
            turns = finished_turns(product)
            assert eventually(lambda: not product.get("/status")["deliveries"].get("pending"), 60)
            time.sleep(5)  # for the last reactions, and the missed job
            known = {"readings": readings(product, turns), **unfinished_turns(product)}
            product.command("backup", str(folder / "backup"))
        finally:
            product.kill()
        known["tokens"] = {scope: getattr(product, scope).headers["Authorization"] for scope in ("admin", "ingest")}
        known |= {"time": time.time(), "messages": product.discord.messages, "reactions": product.discord.reactions}
        (folder / "known.json").write_text(json.dumps(known))
        if env:
            dump = [services.postgres_program("pg_dump"), "--inserts", "--no-owner", "-f", folder / "dump.sql"]
            subprocess.run([*dump, env["DATABASE_URL"]], check=True)
        else:
            with closing(sqlite3.connect(folder / "home/openclaw-web.sqlite3")) as database:
                database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        with tarfile.open(target, "w:xz") as archive:
            for member in ("known.json", "backup", "dump.sql" if env else "home/openclaw-web.sqlite3"):
                archive.add(folder / member, member)


if __name__ == "__main__":
    version, COMMAND[:] = sys.argv[1], sys.argv[2:]
    record(Path(__file__).with_name(f"{version}-sqlite.tar.xz"), {})
    with services.Services(durable=False) as servers:
        record(Path(__file__).with_name(f"{version}-postgres.tar.xz"), servers.fresh())
