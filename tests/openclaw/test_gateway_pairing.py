"""The real gateway, written to by someone who is not paired."""

import pytest

from tests.openclaw.real import Stage
from tests.rig.background import eventually
from tests.rig.discord import DIRECT, USER

pytestmark = pytest.mark.gateway


def test_a_message_held_for_pairing_is_a_turn(tmp_path):
    with Stage(tmp_path) as stage:
        stage.gateway.config["channels"]["discord"] |= {"dmPolicy": "pairing", "allowFrom": ["1"]}
        stage.open()
        stage.discord.write_plainly(DIRECT, "Hello?")
        [turn] = eventually(lambda: stage.product.get("/turns", sender=USER["id"], state="silent")["results"], 90)
        assert (turn["reason"], turn["chat"]["channel"]) == ("pairing", f"user:{USER['id']}") and turn["sender_name"]
