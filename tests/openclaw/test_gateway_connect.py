"""`connect` beside a real gateway that is in the middle of a turn."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.openclaw.real import Stage
from tests.rig.background import eventually
from tests.rig.discord import USER

pytestmark = pytest.mark.gateway


def test_a_turn_that_waits_for_approval_is_answered_and_so_is_the_next(tmp_path):
    with Stage(tmp_path) as stage, ThreadPoolExecutor() as pool:
        gateway, channel, later = stage.gateway, stage.discord.new_channel(), stage.discord.new_channel()
        gateway.config["tools"] = {"exec": {"mode": "ask"}}
        gateway.config["channels"]["discord"]["execApprovals"] = {"enabled": True, "approvers": [USER["id"]]}
        gateway.save()
        gateway.start()
        gateway.warm_up()

        def pending():
            return json.loads(gateway.command("approvals", "pending", "--json"))["approvals"]

        stage.model.scripts["Raise it"] = [("exec", {"command": "touch flag"}), "It is raised."]
        stage.discord.say(channel, "Raise it")
        [approval] = eventually(pending, 90)
        connecting = pool.submit(stage.connect)
        assert not eventually(connecting.done, 50), "longer than a gateway with only background work is waited for"
        gateway.command("approvals", "resolve", approval["id"], "allow-once")
        stage.shows(channel, "It is raised.")
        assert "Done." in connecting.result()
        message, answer = stage.ask("plain", later)
        stage.answered(later, message, answer)
