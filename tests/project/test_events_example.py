"""The worked example of docs/events.md, against the running product."""

import json
import re
import subprocess
from pathlib import Path

from tests.rig.background import eventually

PAGE = (Path(__file__).parents[2] / "docs/events.md").read_text()


def test_the_report_warns_and_the_rescue_delivers(product):
    _, report, rescue = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)
    note = re.search(r"```text\n(.*?)\n```", PAGE, re.DOTALL)[1]
    discord, channel = product.discord, product.channel()
    message = discord.say(channel, "Is the deploy done?")
    token = product.ingest.headers["Authorization"].removeprefix("Bearer ")
    env = product.env | {"OPENCLAW_WEB_URL": product.url, "OPENCLAW_WEB_TOKEN": token}
    env |= {"CHANNEL": channel, "MESSAGE": message}

    def run(script):
        return subprocess.run(["sh", "-c", script], env=env, capture_output=True, text=True, check=True).stdout

    def states():
        turn = product.get(f"/messages/discord/{channel}/{message}")
        return [turn["state"], *(each["state"] for each in product.get("/incidents", turn=turn["id"])["results"])]

    _, _, context = run(report).partition("}")
    assert json.loads(context)["note"] == note
    assert eventually(lambda: discord.reactions.get(message) == ["⚠️"], 30)
    assert states() == ["undelivered", "open"]
    assert discord.shown(channel) == []

    run(report.partition("curl")[0] + rescue)
    assert eventually(lambda: discord.reactions.get(message) == ["✅"], 30)
    assert discord.shown(channel) == ["Yes, it is live."]
    assert states() == ["responded", "resolved"]
    assert product.get("/context", via=product.ingest, platform="discord", channel=channel)["note"] == ""
