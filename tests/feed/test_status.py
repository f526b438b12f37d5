"""What the API says of turns, sub-agents and jobs."""

from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from prometheus_client.parser import text_string_to_metric_families

from feed.api import overview
from lifecycle import retention
from tests.feed.people import anonymous
from tests.rig.discord import Fault


def ids(page):
    return [row["id"] for row in page["results"]]


def test_a_status_tells_the_work_from_its_delivery(world):
    turn = world.ask(agent="narrated")
    turn.send("thought")
    turn.tool()
    world.wait(2)
    assert turn.status()["narration"].startswith("Checking the notes")
    world.discord.faults.append(Fault(turn.channel, 502, match="in order"))
    turn.answer()
    (delivery,) = turn.status()["deliveries"]
    assert delivery["state"] != "delivered" and "502" in delivery["reason"] and delivery["message_ids"] == []
    world.wait(10)
    status = turn.status()
    assert [status[name] for name in ("state", "request", "thoughts", "tool_calls")] == ["responded", turn.text, 1, 1]
    (delivery,) = status["deliveries"]
    assert (delivery["state"], delivery["text"], len(delivery["attempts"])) == ("delivered", "All is in order.", 2)
    assert status == world.get(f"/turns/{status['id']}")
    assert status == world.get(f"/messages/discord/{turn.channel}/{delivery['message_ids'][0]}")


def test_a_failed_turn_gives_its_cause(world):
    turn = world.ask()
    turn.send("turn.finished", outcome="error", error="Out of credit")
    assert (turn.status()["state"], turn.status()["cause"]) == ("error", "Out of credit")


def test_a_message_in_a_thread_is_found_by_the_thread_or_its_channel(world):
    parent = world.channel()
    thread = world.discord.new_thread(parent)
    own_id = world.ask(channel=thread)
    named = world.ask(channel=thread, fields={"chat": {"platform": "discord", "channel": parent, "thread": thread}})
    world.wait(1)
    for turn in (own_id, named):
        for channel in (parent, thread):
            assert world.get(f"/messages/discord/{channel}/{turn.message}")["key"] == turn.key
        assert world.admin.get(f"/messages/discord/{world.channel()}/{turn.message}").status_code == 404
    assert len(ids(world.get("/turns", channel=parent))) == 2


def test_agent_chooses_among_several_that_answer(world):
    chat = {"platform": "irc", "channel": "ops"}
    asked = {"type": "message.received", "text": "Hi", "chat": chat, "message": "7"}
    world.send({**asked, "turn": "a", "agent": "ann"}, {**asked, "turn": "b", "agent": "bob"})
    assert [world.get("/messages/irc/ops/7", agent=name)["key"] for name in ("ann", "bob", "")] == ["a", "b", "b"]


def test_pages_neither_skip_nor_repeat_while_turns_arrive(world):
    def arrive(*names):
        world.send(*({"type": "message.received", "turn": name, "text": "Hi", "agent": "paged"} for name in names))

    world.ask()
    arrive(*"abcd")
    first = world.get("/turns", agent="paged", limit=2)
    arrive("e")
    second = world.admin.get(first["next"]).json()
    assert [turn["key"] for turn in first["results"] + second["results"]] == list("dcba")
    assert second["next"] is None


def test_lists_are_filtered(world):
    done, working = world.ask(), world.ask(agent="ops")
    done.answer()
    done, working = done.status(), working.status()
    assert ids(world.get("/turns", state="responded")) == [done["id"]]
    assert ids(world.get("/turns", agent="ops", platform="Discord", state="")) == [working["id"]]
    assert ids(world.get("/turns", platform="slack")) == []
    answered, started = world.get("/feed", turn=done["id"])["results"]
    assert (answered["kind"], started["kind"]) == ("turn.responded", "turn.started")
    assert ids(world.get("/feed", kind="turn.started", after=started["id"])) == [started["id"] + 1]


def test_sub_agents_show_their_nesting(world):
    turn = world.ask()
    turn.send("subagent.spawned", subagent="a", task="Audit")
    turn.send("subagent.spawned", subagent="b", task="Read the logs", parent="a")
    turn.send("subagent.finished", subagent="b", ok=True, summary="Two errors")
    shown = [(s["key"], s["parent"], s["state"], s["summary"]) for s in turn.status()["subagents"]]
    assert shown == [("a", None, "running", ""), ("b", "a", "completed", "Two errors")]
    assert [s["task"] for s in world.get("/subagents", state="running")["results"]] == ["Audit"]


def test_a_run_has_a_work_and_a_delivery_outcome(world):
    world.send({"type": "job.scheduled", "job": "j", "name": "Report", "every": 3600})
    for _ in range(overview.RUNS_SHOWN + 1):
        world.send({"type": "job.started", "job": "j"}, {"type": "job.finished", "job": "j", "ok": False})
        world.wait(3)
    world.send({"type": "job.finished", "job": "j", "ok": True, "delivery": "failed"})
    (job,) = world.get("/jobs")["results"]
    assert (job["state"], len(job["runs"])) == ("ok", overview.RUNS_SHOWN) and job["next_due"]
    assert [(run["state"], run["delivery"]) for run in job["runs"][:2]] == [("ok", "failed"), ("failed", None)]
    assert len(ids(world.get(f"/jobs/{job['id']}/runs"))) == overview.RUNS_SHOWN + 2
    world.send({"type": "job.removed", "job": "j"})
    assert ids(world.get("/jobs")) == []


def test_status_and_metrics_count_the_same(world):
    source = world.client("ingest", "gateway")
    world.ask(via=source).answer()
    world.ask(via=source)
    world.send({"type": "heartbeat", "every": 1}, via=source)
    world.wait(5)
    status = world.get("/status")
    assert {state: n for state, n in status["turns"].items() if n} == {"responded": 1, "timeout": 1}
    assert [(s["name"], s["health"]) for s in status["sources"]] == [("gateway", "down")]
    text = world.client("read").get("http://127.0.0.1/metrics", headers={"Accept": "text/plain"}).text
    families = text_string_to_metric_families(text)
    readings = {
        (s.name.removeprefix("openclaw_web_"), *s.labels.values()): s.value for f in families for s in f.samples
    }
    assert (readings["turns", "timeout"], readings["deliveries", "delivered"]) == (1, 1)
    assert readings["source_up", "gateway"] == 0 and 0 < readings["answer_seconds", "95"] < 5
    assert "quantile" not in text, "Prometheus reserves that label for summaries"
    assert [client.get("http://127.0.0.1/metrics").status_code for client in (anonymous(), source)] == [401, 403]


def test_the_number_of_queries_does_not_grow(world):
    def add(name):
        turn = world.ask()
        turn.send("subagent.spawned", subagent="a", task="Audit")
        turn.answer()
        world.send({"type": "job.started", "job": name}, via=world.client("ingest"))

    def queries():
        with CaptureQueriesContext(connection) as made:
            for path in ("/turns", "/feed", "/subagents", "/jobs", "/status", "http://127.0.0.1/metrics"):
                assert world.admin.get(path).status_code == 200
        return len(made)

    add("first")
    few = queries()
    for name in "abc":
        add(name)
    assert queries() == few > 0


@pytest.mark.parametrize(
    ("path", "status", "names"),
    [
        ("/turns?state=busy", 400, "state"),
        ("/turns?limit=201", 400, "limit"),
        ("/feed?cursor=x", 400, "cursor"),
        (f"/feed?turn={10**30}", 400, "turn"),
        (f"/turns/{10**30}", 404, "turn"),
        ("/messages/discord/%00/%00", 404, "message"),
        ("/turns/", 404, "trailing slash"),
        ("/nothing", 404, "route"),
    ],
)
def test_a_bad_request_gets_json_that_names_the_cause(world, path, status, names):
    response = world.admin.get(path)
    assert response.status_code == status and names in response.json()["detail"]


def test_a_crash_is_json_too(world, monkeypatch, caplog):
    monkeypatch.setattr(overview, "status_for", None)
    response = world.admin.get("/status")
    assert response.status_code == 500 and "log" in response.json()["detail"]
    caplog.clear()


def test_the_totals_follow_rows_as_they_change_and_are_deleted(world):
    for answer in ("Yes", "NO_REPLY"):
        turn = world.ask()
        turn.send("thought", subagent="never announced")
        turn.send("subagent.spawned", subagent="a", task="Look")
        turn.send("subagent.finished", subagent="a", ok=True)
        turn.send("reply", text=answer)
        turn.answer(answer)
    world.ask()
    status = world.get("/status")
    assert (status["turns"]["responded"], status["subagents"]["completed"], status["deliveries"]["delivered"]) == (
        1,
        2,
        1,
    )
    world.check_totals()
    world.be_down_for(40 * 86400)
    while retention.prune_some(world.clock.now(), timedelta(days=30)):
        world.check_totals()
    assert world.get("/status")["turns"]["responded"] == 0
