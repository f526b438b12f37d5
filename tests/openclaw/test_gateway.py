"""The real gateway on Discord, as `connect openclaw` leaves it."""

import json
import time

import pytest

from tests.openclaw.real import APOLOGY, Stage
from tests.rig import openclaw
from tests.rig.background import eventually
from tests.rig.discord import CHANNELS, DIRECT, USER, Fault

pytestmark = pytest.mark.gateway

AUTO_THREADS = CHANNELS[-1]
BACKLOG = openclaw.CONFIG.with_name("openclaw-web-backlog.jsonl")


def command(title, seconds=1.5, fails=False):
    return "exec", {"command": "ls ./no-such-directory" if fails else f"sleep {seconds}", "title": title}


def read(number):
    return "read", {"path": f"notes{number}.txt"}


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    with Stage(tmp_path_factory.mktemp("openclaw")) as stage:
        stage.gateway.channels[AUTO_THREADS] = {"autoThread": True}
        stage.open()
        yield stage


@pytest.fixture
def channel(stage):
    return stage.discord.new_channel()


def test_main_job(stage, channel):
    checks = ["Check the rollout status", "List the failing pods", "Read the deploy log", "Compare the two releases"]
    checks += ["Check the database migration", "Look for lock waits", "Check the health endpoint", "Read the proxy log"]
    checks += ["Check the certificate", "Check the disk space", "Run the smoke tests", "Check the queue depth"]
    checks += ["Verify the rollback image", "Count the errors since noon"]
    steps = [command(title, 1.5 + number / 100) for number, title in enumerate(checks)]
    for position in (2, 5, 11, 14, 17):
        steps.insert(position, read(position))
    steps.insert(9, command("List the release archive", fails=True))
    steps[0] += ("The rollout status comes first.",)
    steps[10] += ("There is no archive, so the logs must do.",)
    answer = "The rollout stopped because a migration is waiting for a lock on `orders`. A rollback is safe."
    stage.model.scripts["Why did the rollout stop"] = [*steps, answer]

    with stage.recording("tools", for_demo=True):
        message = stage.discord.say(channel, "Why did the rollout stop this morning?")
        shown = stage.answered(channel, message, answer)

    assert shown.startswith(f"{answer}\n-# 🧠 2 thoughts · 🛠️ 20 tool calls · ⏱️ ")
    drafts = [call["content"] for call in stage.discord.calls(channel, "create", "edit")]
    assert any(draft.startswith("Clawing…\nChecking the notes") for draft in drafts)
    assert len(stage.discord.calls(channel, "create")) == 2
    assert len(stage.discord.calls(channel, "edit")) <= 7
    assert {call["content"] for call in stage.discord.calls(channel, "reaction")} == {"⏳", "✅"}
    assert "all fine" not in json.dumps(stage.gateway.records()), "a tool's output left the gateway"


def test_a_sub_agent(stage, channel):
    task = "Audit the dependencies for known vulnerabilities"
    audit = [command("List the dependencies", 2), read(1), command("Look up the advisories", 4)]
    stage.model.scripts[task] = [*audit, "Two of 41 packages have advisories. Both are fixed in a minor release."]
    spawn = "sessions_spawn", {"task": task, "label": "dependency-audit"}
    answer = "Two packages need a minor upgrade before the release. Everything else is clear."
    stage.model.scripts["safe to release"] = [read(0), spawn, ("sessions_yield", {}), answer]

    with stage.recording("subagent", for_demo=True):
        message = stage.discord.say(channel, "Is it safe to release on Friday?")
        stage.reacts(message, "✅", timeout=120)

    assert "🛠️ 6 tool calls" in stage.shows(channel, answer)
    assert [(s["task"], s["state"]) for s in stage.status(channel, message)["subagents"]] == [(task, "completed")]
    assert eventually(lambda: "Clawing" not in str(stage.discord.shown(channel)))


def test_threads_and_direct_messages(stage, channel):
    thread = stage.discord.new_thread(channel)
    with stage.recording("thread"):
        stage.answered(thread, *stage.ask("few", thread))
    with stage.recording("auto-thread"):
        message, answer = stage.ask("few", AUTO_THREADS)
        stage.answered(message, message, answer)
    assert stage.discord.calls(AUTO_THREADS, "reaction") and not stage.discord.shown(AUTO_THREADS)
    with stage.recording("direct"):
        message = stage.discord.write_plainly(DIRECT, "[case:few:9000]")
        assert "4 tool calls" in stage.answered(DIRECT, message, "FINAL-9000")
    assert len(stage.turns(f"user:{USER['id']}")) == 1


def test_a_second_message_steers_or_queues(stage, channel):
    with stage.recording("steered"):
        first, _ = stage.ask("tools", channel)
        stage.shows(channel, "Clawing")
        second, answer = stage.ask("plain", channel)
        stage.answered(channel, second, answer)
    stage.reacts(first, "✅")
    assert len(stage.turns(channel)) == 1

    channel = stage.discord.new_channel()
    with stage.recording("queued"):
        stage.discord.write_plainly(channel, "/queue followup")
        stage.shows(channel, "Queue mode")
        first, _ = stage.ask("few", channel)
        stage.shows(channel, "Clawing")
        second, _ = stage.ask("plain", channel)
        stage.reacts(second, "✅")
    assert [(turn["state"], turn["tool_calls"]) for turn in stage.turns(channel)] == [
        ("responded", 0),
        ("responded", 4),
    ]


def test_commands_open_no_turn(stage, channel):
    with stage.recording("commands"):
        status = stage.discord.write_plainly(channel, "/status")
        stage.shows(channel, "OpenClaw 20")
        message, _ = stage.ask("tools", channel)
        stage.shows(channel, "Clawing")
        stop = stage.discord.write_plainly(channel, "/stop")
        stage.reacts(message)
    assert [turn["state"] for turn in stage.turns(channel)] == ["cancelled"]
    assert not {status, stop} & stage.discord.reactions.keys()


def test_an_aborted_run_is_no_answer(stage, channel):
    with stage.recording("aborted"):
        message, _ = stage.ask("hang", channel)
        stage.shows(channel, "Clawing")
        stage.gateway.call("sessions.abort", key=f"agent:main:discord:channel:{channel}")
        notice = stage.shows(channel, "couldn't produce or deliver")
        stage.reacts(message)
    assert (stage.status(channel, message)["state"], "⏱️" in notice) == ("cancelled", False)


def test_an_answer_that_openclaw_gives_up_on_is_delivered_without_an_apology(stage, channel):
    stage.discord.faults.append(fault := Fault(channel, 500, match="FINAL", times=1e9))
    with stage.recording("given-up"):
        message, answer = stage.ask("few", channel)
        assert eventually(lambda: stage.gateway.records()[-1].get("success") is False, 60)
        fault.times = 0
        assert stage.answered(channel, message, answer).count("🛠️ 4 tool calls") == 1
        stage.reacts(stage.ask("plain", channel)[0], "✅")
    assert APOLOGY in json.dumps(stage.gateway.records()[-12:], ensure_ascii=False)
    assert APOLOGY not in str(stage.discord.shown(channel))


def test_an_answer_is_delivered_when_the_asker_writes_before_openclaw_reports(stage, channel):
    stage.discord.faults.append(fault := Fault(channel, 500, match="FINAL", times=3))
    with stage.recording("impatient"):
        first, answer = stage.ask("plain", channel)
        assert eventually(lambda: fault.times == 0, 60)
        time.sleep(1)
        stage.reacts(stage.ask("plain", channel)[0], "✅")
        stage.reacts(first, "✅")
    stage.answered_once(channel, answer)


@pytest.mark.parametrize("impatient", [False, True])
def test_an_answer_outlasts_refused_connections_and_arrives_once(stage, channel, impatient):
    message, answer = stage.ask("few", channel)
    stage.shows(channel, "Clawing")
    with stage.discord.refusing():
        assert eventually(lambda: stage.gateway.log.read_text().count(f"failed (target=channel:{channel}"), 60)
    if impatient:
        stage.ask("plain", channel)
    stage.reacts(message, "✅")
    time.sleep(40 * impatient)  # past OpenClaw's next two retries
    stage.answered_once(channel, answer)


def test_a_refused_answer_is_in_the_note_until_a_reset(stage, channel):
    stage.discord.faults.append(fault := Fault(channel, 403, match="FINAL", times=1e9))
    with stage.recording("refused"):
        stage.reacts(stage.ask("plain", channel)[0], "⚠️")
        fault.times = 0
        stage.reacts(stage.discord.say(channel, "Anything new? [case:plain:9100]"), "✅")
        stage.discord.write_plainly(channel, "/new")
        stage.shows(channel, "New session")
        stage.reacts(stage.discord.say(channel, "Hello again [case:plain:9101]"), "✅")
    assert stage.shows(channel, APOLOGY)
    assert "NOT delivered" in stage.prompt_for("Anything new?")
    assert "NOT delivered" not in stage.prompt_for("Hello again")


def test_a_provider_outage_is_explained_and_ends_in_one_message(stage, channel):
    with stage.recording("provider-outage"):
        message, _ = stage.ask("error", channel)
        assert eventually(lambda: [t for t in stage.turns(channel) if t["reason"] == "retry"], 60)
        stage.shows(channel, "retry", timeout=5)
        stage.reacts(message, "⚠️", timeout=180)
        stage.shows(channel, "request failed")
    time.sleep(4)  # our own notice would have come by now
    assert stage.status(channel, message)["state"] == "error"
    assert len(stage.discord.shown(channel)) == 2  # the draft stays


def test_a_job_appears_fires_on_its_timer_and_reaches_the_chats_next_turn(stage, channel):
    def digest():
        return next((job for job in stage.product.get("/jobs")["results"] if job["name"] == "digest"), None)

    assert stage.product.get("/jobs")["results"], "the jobs that OpenClaw comes with"
    stage.model.scripts["Write the digest"] = ["Two checklist items are open. Shall I close them?"]
    with stage.recording("job"):
        what = ["--name=digest", "--every=20s", "--session=isolated", "--announce", "--channel=discord", "--json"]
        added = stage.gateway.command(
            "cron", "add", *what, "--message", "Write the digest", "--to", f"channel:{channel}"
        )
        assert eventually(digest)["next_due"]
        stage.shows(channel, "Two checklist items")
        assert eventually(lambda: "job.finished" in str(stage.product.get("/feed")), 30)
        stage.gateway.command("cron", "disable", json.loads(added)["id"])
        stage.reacts(stage.discord.say(channel, "Yes please [case:plain:9200]"), "✅")
    assert (digest()["state"], digest()["next_due"]) == ("ok", None)
    assert "Two checklist items" in stage.prompt_for("Yes please")


def test_heartbeats_and_incognito_conversations_leave_no_turn(stage):
    call = stage.gateway.call
    before = len(stage.product.get("/turns", limit=200)["results"])
    key = call("sessions.create", agentId="main", incognito=True)["key"]
    call("chat.send", sessionKey=key, message="My secret plan [case:few:9300]", idempotencyKey="incognito")
    assert eventually(lambda: stage.model.has_said("FINAL-9300"), 60)
    with stage.recording("heartbeat"):
        stage.gateway.command("system", "event", "--text", "Look around", "--mode", "now")
        assert eventually(lambda: any(r.get("trigger") == "heartbeat" for r in stage.gateway.records()), 60)
        time.sleep(3)
    sent = str([(record.get("text"), record.get("session")) for record in stage.gateway.records()])
    assert "9300" not in sent and "incognito" not in sent
    assert len(stage.product.get("/turns", limit=200)["results"]) == before

    with stage.recording("web-page"):
        call("chat.send", sessionKey="agent:main:main", message="On the page [case:plain:9400]", idempotencyKey="page")
        assert eventually(lambda: stage.product.get("/turns")["results"][0]["request"].startswith("On the page"), 30)
        assert eventually(lambda: stage.product.get("/turns")["results"][0]["state"] == "responded", 30)


def test_the_agent_answers_while_we_are_down_and_we_catch_up(stage, channel):
    stage.product.process.kill()
    try:
        message, answer = stage.ask("few", channel)
        stage.shows(channel, answer)
    finally:
        stage.product.start()
    stage.answered(channel, message, answer)
    assert stage.status(channel, message)["tool_calls"] == 4


def test_a_crash_is_told_and_the_same_turn_carries_on(stage, channel):
    with stage.recording("crash"):
        message, answer = stage.ask("tools", channel)
        stage.shows(channel, "Clawing")
        time.sleep(5)
        stage.gateway.kill()
        try:
            stage.reacts(message, "⚠️", timeout=10)
        finally:
            stage.gateway.start()
        stage.reacts(message, "✅", timeout=180)
    assert stage.shows(channel, answer)
    assert len(stage.turns(channel)) == 1
    assert eventually(lambda: "Clawing" not in str(stage.discord.shown(channel)))


def test_what_happened_while_we_were_down_outlives_the_gateway(stage, channel):
    message, answer = stage.ask("few", channel)
    stage.shows(channel, "Clawing")
    stage.product.process.kill()
    try:
        stage.shows(channel, answer)
        elsewhere = stage.discord.new_channel()
        unseen, other_answer = stage.ask("plain", elsewhere)
        stage.shows(elsewhere, other_answer)
        assert eventually(lambda: BACKLOG.read_text().count('"hook":"sent"') == 2)
        assert BACKLOG.stat().st_mode & 0o777 == 0o600
        stage.gateway.kill()
        stage.gateway.start()
    finally:
        stage.product.start()
    stage.answered(channel, message, answer)
    stage.answered(elsewhere, unseen, other_answer)
    assert "⚠️" not in str(stage.discord.calls(channel))
    assert eventually(lambda: not BACKLOG.exists())
