"""The Python client and the examples of docs/agents.md, against the running product."""

import asyncio
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest
from aiohttp import web as server

from lifecycle.core import events
from lifecycle.core.events import Batch
from openclaw_web.client import Chat, Client
from tests.rig.agent import key
from tests.rig.background import eventually, free_port, serve
from tests.rig.process import Process

ROOT = Path(__file__).parents[2]
DOCS = (ROOT / "docs" / "agents.md").read_text()
ON_THE_STAND_IN = """
import os, runpy, sys, discord.gateway, discord.http, yarl, openclaw_web.client
sys.modules["openclaw_web_client"] = openclaw_web.client
discord.http.Route.BASE = api = os.environ["DISCORD_API_URL"]
discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL(api).origin().with_scheme("ws")
runpy.run_path("bot.py")
"""


@pytest.fixture(scope="module")
def env(product):
    token = product.ingest.headers["Authorization"].removeprefix("Bearer ")
    return {**product.env, "OPENCLAW_WEB_URL": product.url, "OPENCLAW_WEB_TOKEN": token, "PYTHONPATH": str(ROOT)}


@pytest.fixture
def web(env):
    client = Client(env["OPENCLAW_WEB_URL"], env["OPENCLAW_WEB_TOKEN"], agent=key(), heartbeat=None)
    yield client
    client.close()


class Door:
    """Takes events, or answers with `status`."""

    def __init__(self, status=202):
        self.status, self.offered, self.taken = status, [], []
        self.url = f"http://127.0.0.1:{serve(self.handle)}"

    async def handle(self, request):
        events, status = (await request.json())["events"], self.status
        self.offered += events
        self.taken += events * (status == 202)
        return server.json_response({}, status=status)


def status(product, web):
    assert web.flush(30)
    (turn,) = product.get("/turns", agent=web.agent)["results"]
    return product.get(f"/turns/{turn['id']}")


def test_the_bot_in_the_docs_answers_remembers_and_reports_its_errors(product, env, tmp_path):
    (tmp_path / "bot.py").write_text(re.search(r"```python\n(.*?)```", DOCS, re.DOTALL)[1])
    (tmp_path / "notes.txt").write_text("The deploy is done.")
    model = {"MODEL": "primary", "OPENAI_BASE_URL": product.model.url, "OPENAI_API_KEY": "unused"}
    discord, channel = product.discord, product.channel()
    bot = Process([sys.executable, "-c", ON_THE_STAND_IN], tmp_path / "log", cwd=tmp_path, env=env | model)

    def ask(text, reaction):
        message = discord.say(channel, text)
        assert eventually(lambda: discord.reactions.get(message) == [reaction], 30), (tmp_path / "log").read_text()
        return discord.shown(channel)[-1]

    try:
        assert eventually(lambda: "connected to Gateway" in (tmp_path / "log").read_text(), 60)
        eventually(lambda: discord.sockets)
        assert re.fullmatch(r"FINAL-0: .*\n-# 🧠 1 thought · 🛠️ 1 tool call · ⏱️ \d+s", ask("Is it done?", "✅"))
        ask("Are you sure?", "✅")
        (request,) = product.model.requests("Are you sure?")
        assert [message["role"] for message in request["body"]["messages"]] == ["system", "user", "assistant", "user"]
        (tmp_path / "notes.txt").unlink()
        ask("And now?", "⚠️")
        assert eventually(lambda: "FileNotFoundError" in discord.shown(channel)[-1])
    finally:
        bot.kill()


def test_the_plain_http_example_makes_an_answered_turn(product, env):
    example = re.search(r"```sh\n(curl.*?)```", DOCS, re.DOTALL)[1]
    printed = subprocess.run(["sh", "-c", example], env=env, capture_output=True, text=True).stdout
    assert json.loads(printed) == {"accepted": 5, "duplicates": 0}
    assert product.get("/turns")["results"][0]["state"] == "responded"


def test_a_script_loads_no_django_and_flushes_at_exit_and_after_a_fork(product, env):
    agent = key()
    script = f"""
import os, sys
from openclaw_web.client import Client
web = Client(agent="{agent}", heartbeat=None)
child = os.fork()
with web.turn("Hello") as turn:
    turn.reply("Hi")
if child:
    assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-S", "-c", script], env=env, check=True, timeout=60)  # -S: no packages at all
    assert [turn["state"] for turn in product.get("/turns", agent=agent)["results"]] == ["responded"] * 2


def test_an_exception_is_reported_and_still_raised(product, web):
    with pytest.raises(KeyError), web.turn("Go") as turn, turn.subagent("Audit") as child, child.tool("read"):
        raise KeyError("notes")
    found = status(product, web)
    assert (found["state"], found["tool_calls"]) == ("error", 1)
    assert [(child["state"], child["summary"]) for child in found["subagents"]] == [("failed", "KeyError: 'notes'")]


def test_a_cancelled_task_is_a_cancelled_turn(product, web):
    async def work():
        async with asyncio.timeout(0), web.turn("Go") as turn, turn.tool("read"):
            await asyncio.Event().wait()

    with pytest.raises(TimeoutError):
        asyncio.run(work())
    assert status(product, web)["state"] == "cancelled"


def test_bad_events_and_arguments_cost_nothing_else(product, web, caplog):
    class Hostile:
        def __str__(self):
            raise RuntimeError

    loop = {"path": Path("notes.txt"), (1, 2): b"\xff", "big": "x" * (9 << 20), "odd": Hostile()}
    loop["itself"] = loop
    with web.turn("Go \ud83d\0") as turn:
        for args in (loop, Hostile(), "{not json", float("nan")):
            with turn.tool("read", args=args):
                turn.waiting("nothing known")
                web.send("thought", turn=loop)
        turn.reply("Done")
    found = status(product, web)
    assert (found["state"], found["tool_calls"]) == ("responded", 4)
    assert caplog.text.count("refused an event") == caplog.text.count("could not be reported") == 4


def test_the_agent_is_told_what_did_not_arrive(product, web, monkeypatch):
    monkeypatch.setattr("openclaw_web.client.reporting.READ_SECONDS", 30)
    chat = Chat("discord", int(product.channel()))
    with web.turn("Plan it", chat) as turn:
        turn.report("I propose a rewrite", "failed")
    with web.turn("Well?", chat) as turn:
        assert "NOT delivered" in asyncio.run(turn.anote()) and "NOT delivered" in str(turn.transcript())


@pytest.mark.parametrize("url", ["http://127.0.0.1:{}", "127.0.0.1:{}", "http://[", "http://127.0.0.1:x"])
def test_without_a_service_the_agent_carries_on(url, caplog):
    web = Client(url.format(free_port()), "secret\ntoken" if url.endswith("x") else "secret")
    with web.turn("Go", Chat("discord", 1)) as turn:
        assert (turn.note(), turn.transcript()) == ("", [{"role": "user", "content": "Go"}])
    web.close(0)
    assert "never reached" in caplog.text and "secret" not in caplog.text


@pytest.mark.parametrize("has_events", [True, False])
def test_after_one_timeout_a_read_does_not_wait_until_the_service_answers(has_events, monkeypatch):
    monkeypatch.setattr("openclaw_web.client.reporting.READ_SECONDS", 0.05)
    is_hung, chat = True, Chat("discord", 1)

    async def handle(request):
        while is_hung:
            await asyncio.sleep(0.01)
        return server.json_response({"note": "Lost"}, status=200 if request.method == "GET" else 202)

    web = Client(f"http://127.0.0.1:{serve(handle)}", "token", heartbeat=None)
    if has_events:
        web.say(chat, "Hello")
    assert web.note(chat) == ""
    monkeypatch.setattr("openclaw_web.client.reporting.READ_SECONDS", 600)
    with ThreadPoolExecutor() as pool:
        try:
            assert pool.submit(web.note, chat).result(10) == ""
        finally:
            is_hung = False
    assert eventually(lambda: web.note(chat)) == "Lost"
    web.close()


def test_an_outage_keeps_order_and_ids_and_sheds_details_first():
    door = Door(503)
    web = Client(door.url, "token", heartbeat=None, backlog=10)
    with web.turn("Go") as turn:
        assert eventually(lambda: door.offered)
        for _ in range(100):
            turn.thought()
        turn.reply("Done")
    assert eventually(lambda: door.offered[-1]["type"] == "turn.finished")
    door.status = 202
    assert web.flush(30)
    types = ["message.received", "turn.started", *["thought"] * 6, "reply", "turn.finished"]
    assert [event["type"] for event in door.taken] == types and door.taken[0] == door.offered[0]
    web.close()


def test_heartbeats_flow_until_it_is_closed():
    door = Door()
    web = Client(door.url, "token", heartbeat=0.05)
    assert eventually(lambda: len(door.taken) >= 3)
    web.close()
    assert {(event["type"], event["every"]) for event in door.taken} == {("heartbeat", 0.05)}


@pytest.mark.parametrize(("pages", "state"), [([1] * 10, "timeout"), (range(10), "processing")])
def test_arguments_that_do_not_travel_still_tell_calls_apart(product, web, pages, state):
    with web.turn("Read the report") as turn:
        for page in pages:
            with turn.tool("read", args={"path": "report.pdf", "page": page}):
                pass
        assert web.flush()
        assert product.get("/turns")["results"][0]["state"] == state


def test_usage_is_summed(product, web):
    with web.turn("Go") as turn, turn.subagent("Audit") as child:
        turn.usage("our-model", 1000, 100, cache_read_tokens=900, cost=0.25)
        child.usage("our-model", 10, 1, provider="local", cost=0.5)
    used = status(product, web)["usage"]
    assert (used["input_tokens"], used["output_tokens"], used["cost"]) == (
        1010,
        101,
        0.75,
    )


def test_a_wait_belongs_to_whoever_began_it(product, web):
    with web.turn("Go") as turn, turn.subagent("Audit") as child:
        child.waiting("approval")
        turn.thought()
        assert status(product, web)["state"] == "waiting"
        child.end_wait()
        assert status(product, web)["state"] == "processing"


def test_it_can_send_every_field_of_a_turns_events():
    door, chat = Door(), Chat("discord", 1, 2, "second", direct=True, name="ops")
    web = Client(door.url, "token", boot="first")
    with web.turn("Go", chat, message=3, sender=4, sender_name="Zoë", conversation="c", agent="other") as turn:
        with turn.subagent("Audit") as parent, parent.subagent("Read") as child:
            with child.tool("exec", args={"command": "ls"}) as call:
                child.waiting("approval", call=call, expires_at=datetime.now(UTC))
                child.end_wait(call=call)
                call.deny()
            child.thought(), child.alive(), child.waiting("compaction"), child.end_wait()
            child.usage("m", 3, 1, provider="p", cache_read_tokens=1, cache_write_tokens=1, cost=1)
        turn.reply("Done", chat=chat)
        turn.report("Done", "failed", message=5, chat=chat, error=OSError("Refused"), reply="r", after=5)
        turn.fail("Broken")
    web.close(30)
    for_spans = {"reports_starts", "reports_replies", "calls"}
    for_gateways = {"held"}  # a message that opens no block, which `web.send` reports
    for event in Batch(events=door.taken).events:
        sent = {name for each in door.taken if each["type"] == event.type for name in each}
        assert type(event).model_fields.keys() - sent - for_spans - for_gateways <= {
            "at",
            "conversation",
            "agent",
            "job",
        }, event.type
    assert door.taken[1]["chat"].keys() == events.Chat.model_fields.keys() and door.taken[1]["agent"] == "other"
    assert [event["denied"] for event in door.taken if "denied" in event] == [True]


def test_a_new_boot_arrives_before_the_turns_that_waited_with_it():
    door = Door(503)
    web = Client(door.url, "token", heartbeat=1000, boot="second")
    with web.turn("Go"):
        assert eventually(lambda: door.offered)
    door.status = 202
    web.close(30)
    assert [event["type"] for event in door.taken[:2]] == ["heartbeat", "message.received"]


def test_progress_names_the_open_work_of_a_chat(product, web, monkeypatch):
    monkeypatch.setattr("openclaw_web.client.reporting.READ_SECONDS", 30)
    chat = Chat("discord", int(product.channel()))
    with web.turn("Compare the hosts", chat) as turn, turn.subagent("Price each host"):
        assert "Price each host" in asyncio.run(web.aprogress(chat))
