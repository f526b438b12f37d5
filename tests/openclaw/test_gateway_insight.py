"""Usage, loops, progress and the steps of a job, on the real gateway."""

import json
import re

import httpx
import pytest

from tests.openclaw.real import Stage
from tests.rig.background import eventually
from tests.rig.discord import DIRECT, USER
from tests.rig.model import text_of
from tests.rig.sign_in import follow_link

pytestmark = pytest.mark.gateway

MISSING = "exec", {"command": "ls ./no-such-directory", "title": "List the archive"}


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    with Stage(tmp_path_factory.mktemp("openclaw")) as stage:
        config = stage.gateway.config
        price = {"input": 1000, "output": 5000, "cacheRead": 0, "cacheWrite": 0}  # for a million tokens
        config["models"]["providers"]["rig"]["models"][0]["cost"] = price
        careful = {"workspace": config["agents"]["defaults"]["workspace"], "tools": {"exec": {"mode": "ask"}}}
        config["agents"] |= {"ownership": "explicit", "entries": {"main": {}, "careful": careful}}
        stage.careful = stage.discord.new_channel()
        config["bindings"] = [
            {"agentId": "careful", "match": {"channel": "discord", "peer": {"kind": "channel", "id": stage.careful}}},
            {"agentId": "main", "match": {"channel": "discord", "accountId": "*"}},
        ]
        approvals = {"enabled": True, "approvers": [USER["id"]], "target": "channel"}
        config["channels"]["discord"]["execApprovals"] = approvals
        stage.open()
        yield stage


@pytest.fixture
def channel(stage):
    return stage.discord.new_channel()


def test_a_loop_is_noticed_and_its_tokens_are_counted(stage, channel):
    stage.model.scripts["Find the archive"] = [*[MISSING] * 12, "There is none."]
    message = stage.discord.say(channel, "Find the archive")
    stage.answered(channel, message, "There is none.")
    assert "keeps repeating the same step" in str(stage.product.get("/feed", turn=stage.status(channel, message)["id"]))
    usage = stage.status(channel, message)["usage"]
    assert (usage["input_tokens"], usage["output_tokens"], usage["cost"]) == (1300, 260, pytest.approx(2.6))
    assert [record["calls"] for record in stage.gateway.records() if record["hook"] == "usage"][-1] == 13


def test_the_command_answers_during_a_run_without_the_model(stage):
    stage.model.scripts["Index it all"] = [("exec", {"command": "sleep 9", "title": "Rebuild the index"})] * 3
    stage.model.scripts["Index it all"].append("Indexed.")
    stage.discord.write_plainly(DIRECT, "Index it all")
    assert eventually(lambda: stage.model.requests("Index it all", "primary"), 90)
    stage.discord.write_plainly(DIRECT, "/progress")
    stage.shows(DIRECT, "Index it all”: asked")
    stage.shows(DIRECT, "Indexed.", 90)
    asked = [message for request in stage.model.requests("Index it all") for message in request["body"]["messages"]]
    assert not any("/progress" in text_of(message) for message in asked if message["role"] == "user")


def test_the_agent_reads_its_own_chats_progress(stage, channel):
    stage.model.scripts["How far along"] = [("chat_progress", {}), "Nearly there."]
    stage.answered(channel, stage.discord.say(channel, "How far along are you?"), "Nearly there.")
    assert stage.model.requests("How far along are you?”: asked", "primary")


def test_an_approval_names_its_command_and_its_expiry(stage):
    stage.model.scripts["Raise the flag"] = [("exec", {"command": "touch flag", "title": "Raise it"}), "Not allowed."]
    message = stage.discord.say(stage.careful, "Raise the flag")
    draft = stage.shows(stage.careful, "To approve: Raise it")
    [approval] = json.loads(stage.gateway.command("approvals", "pending", "--json"))["approvals"]
    stage.gateway.command("approvals", "resolve", approval["id"], "deny")
    stage.reacts(message, "✅")
    hours, minutes = map(int, re.search(r"expires at (\d\d):(\d\d) UTC", draft).groups())
    assert (hours * 60 + minutes - approval["expiresAtMs"] // 60_000) % 1440 in (0, 1)
    assert "touch" not in draft


def test_a_jobs_run_has_a_timeline(stage):
    stage.model.scripts["Write the digest"] = [MISSING, ("sessions_spawn", {"task": "Count the notes"}), "Counting."]
    stage.model.scripts["Count the notes"] = [("read", {"path": "notes1.txt"}), "There are twenty."]
    what = ["--name=digest", "--every=1h", "--session=isolated", "--agent=main", "--no-deliver", "--json"]
    added = json.loads(stage.gateway.command("cron", "add", *what, "--message", "Write the digest"))
    stage.gateway.command("cron", "run", added["id"])

    def digest():
        return next(job for job in stage.product.get("/jobs")["results"] if job["name"] == "digest")

    assert eventually(lambda: [run for run in digest()["runs"] if run["finished_at"] and run["tool_calls"] >= 3], 120)
    job, browser = digest(), httpx.Client(base_url=stage.product.url, trust_env=False)
    follow_link(browser, stage.product.command("link", "--url", stage.product.url).strip())
    page = browser.get(f"/jobs/{job['id']}/runs/{job['runs'][0]['id']}").text
    for part in ("List the archive", "exit code 2", "Sub-agent: Count the notes", "Read notes1.txt"):
        assert part in page
    assert job["runs"][0]["usage"]["cost"] > 0
