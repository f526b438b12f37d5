"""The real gateway when a command needs a person's approval, and when a conversation must be compacted."""

import json

import pytest

from tests.openclaw.real import Stage
from tests.rig.background import eventually
from tests.rig.discord import USER

pytestmark = pytest.mark.gateway

TOUCH = "exec", {"command": "touch flag", "title": "Raise the flag"}


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    with Stage(tmp_path_factory.mktemp("openclaw")) as stage:
        config = stage.gateway.config
        config["tools"] = {"exec": {"mode": "ask"}}
        config["channels"]["discord"]["execApprovals"] = {
            "enabled": True,
            "approvers": [USER["id"]],
            "target": "channel",
        }
        config["agents"]["defaults"]["compaction"] = {
            "mode": "default",  # the other keeps the latest turns as they are, and so would not call the model
            "maxActiveTranscriptBytes": "16kb",
            "keepRecentTokens": 100,
            "memoryFlush": {"enabled": False},
        }
        stage.open()
        yield stage


def test_a_denied_approval(stage):
    channel = stage.discord.new_channel()
    stage.model.scripts["Raise it"] = [TOUCH, "I was not allowed to."]
    with stage.recording("denied"):
        message = stage.discord.say(channel, "Raise it")
        stage.shows(channel, "approval")
        [approval] = json.loads(stage.gateway.command("approvals", "pending", "--json"))["approvals"]
        stage.gateway.command("approvals", "resolve", approval["id"], "deny")
        stage.reacts(message, "✅")
    assert [record.get("denied") for record in stage.gateway.records() if record.get("phase") == "result"] == [True]


def test_of_two_approvals_the_turn_waits_for_the_one_that_is_left(stage):
    def pending():
        return json.loads(stage.gateway.command("approvals", "pending", "--json"))["approvals"]

    channel = stage.discord.new_channel()
    both = [("exec", {"command": f"touch {name}", "title": f"Raise the {name}"}) for name in ("first", "second")]
    stage.model.scripts["Raise both"] = [both, "I was not allowed to."]
    message = stage.discord.say(channel, "Raise both")
    assert eventually(lambda: len(pending()) == 2, 60)
    [first], [second] = ([each for each in pending() if name in str(each)] for name in ("touch first", "touch second"))
    stage.gateway.command("approvals", "resolve", second["id"], "deny")
    stage.shows(channel, "To approve: Raise the first")
    assert stage.status(channel, message)["reason"] == "approval"
    stage.gateway.command("approvals", "resolve", first["id"], "deny")
    stage.reacts(message, "✅")


def test_compaction_is_shown_as_a_wait(stage):
    channel = stage.discord.new_channel()
    stage.reacts(stage.discord.say(channel, "Part 1. " + "Keep this in mind. " * 600), "✅")
    stage.model.delay = 12
    try:
        with stage.recording("compaction"):
            stage.discord.say(channel, "Part 2. " + "Keep this in mind. " * 600)
            assert eventually(lambda: any(r["hook"] == "compaction" for r in stage.gateway.records()), 90)
            stage.reacts(stage.ask("plain", channel)[0], "✅", timeout=120)
    finally:
        stage.model.delay = 0.2
    assert "summarising the conversation" in str(stage.discord.calls(channel, "create", "edit"))


def test_disconnect_during_an_approval_leaves_the_chat_tidy_and_the_bot_answering(stage):
    channel, elsewhere = stage.discord.new_channel(), stage.discord.new_channel()
    stage.model.scripts["Raise another"] = [TOUCH, "Done."]
    message = stage.discord.say(channel, "Raise another")
    stage.shows(channel, "approval")
    assert "gateway restart" not in stage.disconnect()
    assert (stage.status(channel, message)["state"], stage.discord.reactions[message]) == ("cancelled", [])
    assert "Clawing" not in str(stage.discord.shown(channel))
    assert stage.shows(elsewhere, stage.ask("plain", elsewhere)[1])
    assert not eventually(lambda: "source.down" in str(stage.product.get("/feed")), 5)
