"""The real gateway with `visibleReplies: "message_tool"`, an ambient room, and another plugin's filter."""

import time

import pytest

from tests.openclaw.real import Stage
from tests.rig.background import eventually
from tests.rig.discord import CHANNELS, DIRECT, Fault

pytestmark = pytest.mark.gateway

AMBIENT = CHANNELS[-1]
# Long enough that OpenClaw asks the model once more.
PROPOSAL = "I propose to delete the old backups. " + "They take up most of the disk, and nobody has read them. " * 4


def send(text, **where):
    return "message", {"action": "send", "message": text, **where}


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    with Stage(tmp_path_factory.mktemp("openclaw")) as stage:
        config = stage.gateway.config
        config["messages"]["groupChat"] = {"visibleReplies": "message_tool", "unmentionedInbound": "room_event"}
        config["plugins"]["entries"]["tap"]["config"]["censor"] = "swordfish"
        stage.gateway.channels[AMBIENT] = {"requireMention": False}
        stage.open()
        yield stage


def test_the_model_is_told_of_a_withheld_proposal_and_a_proactive_send_on_two_turns(stage):
    here, elsewhere = stage.discord.new_channel(), stage.discord.new_channel()
    stage.model.scripts |= {
        "Plan the cleanup": [PROPOSAL],
        "Warn the others": [send("Deploys stop at noon.", target=f"channel:{here}"), send("Told them."), "NO_REPLY"],
        "First follow-up": [send("Here is one answer."), "NO_REPLY"],
        "Second follow-up": [send("Here is another."), "NO_REPLY"],
    }
    with stage.recording("withheld"):
        proposal = stage.discord.say(here, "Plan the cleanup")
        stage.reacts(proposal, "⚠️")
        stage.reacts(stage.discord.say(elsewhere, "Warn the others"), "✅")
        for request in ("First follow-up", "Second follow-up"):
            stage.reacts(stage.discord.say(here, request), "✅")

    assert "old backups" not in str(stage.discord.shown(here))
    assert [(d["kind"], d["state"]) for d in stage.status(here, proposal)["deliveries"]] == [("final", "withheld")]
    for request in ("First follow-up", "Second follow-up"):
        prompt = stage.prompt_for(request)
        assert "NOT delivered" in prompt
        assert prompt.count("I propose to delete the old backups") == prompt.count("Deploys stop at noon.") == 1
    assert "old backups" not in stage.prompt_for("Warn the others")


def test_chatter_gets_nothing_and_a_mention_in_the_same_room_gets_a_turn(stage):
    stage.model.scripts |= {"Lunch, anyone": ["They are only chatting."], "Are you there": [send("I am."), "NO_REPLY"]}
    with stage.recording("ambient"):
        chatter = stage.discord.write_plainly(AMBIENT, "Lunch, anyone?")
        assert eventually(lambda: "only chatting" in str(stage.gateway.records()[-3:]), 60)
        stage.reacts(stage.discord.say(AMBIENT, "Are you there?"), "✅")
    assert chatter not in stage.discord.reactions
    assert [turn["request"] for turn in stage.turns(AMBIENT)] == ["@bot Are you there?"]
    assert "NOT delivered" not in stage.prompt_for("Are you there")


def test_another_plugins_filter_is_neither_overwritten_nor_bypassed(stage):
    """Direct chats still get plain finals."""
    stage.model.scripts |= {
        "First secret": [("read", {"path": "notes0.txt"}), "One password is swordfish."],
        "Second secret": ["Another password is swordfish."],
        "Third secret": ["The last password is swordfish."],
    }
    discord, direct = stage.discord, DIRECT
    with stage.recording("filtered"):
        stage.reacts(discord.write_plainly(direct, "First secret"), "✅")
        discord.faults.append(Fault(direct, 500, match="Another", times=3))
        stage.reacts(discord.write_plainly(direct, "Second secret"), "✅")

        discord.faults.append(fault := Fault(direct, 500, match="The last", times=3))
        unconfirmed = discord.write_plainly(direct, "Third secret")
        assert eventually(lambda: fault.times == 0, 60)
        time.sleep(1)
        discord.write_plainly(direct, "Hello?")
        stage.reacts(unconfirmed, "⚠️")
    assert stage.shows(direct, "One password").startswith("One password is [censored].\n-# 🛠️ 1 tool call")
    assert stage.shows(direct, "Another password") == "Another password is [censored]."
    assert stage.shows(direct, "couldn’t confirm")
    assert "swordfish" not in str([call["content"] for call in discord.calls(direct)])
