"""The real gateway with two agents, two Discord bots and Telegram, connected while it runs."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.openclaw.real import Stage
from tests.rig import openclaw, telegram
from tests.rig.background import eventually
from tests.rig.discord import CHANNELS, GUILD, Fault

pytestmark = pytest.mark.gateway

OPS, SHARED = CHANNELS[-2:]
NOTHING_GIVEN = dict.fromkeys(["DISCORD_BOT_TOKEN", "UTILITY_MODEL_URL", "UTILITY_MODEL_KEY"], "")


def configure(stage):
    config, state = stage.gateway.config, openclaw.CONFIG.parent
    discord = config["channels"]["discord"]
    rooms = {GUILD: {"requireMention": True, "channels": {OPS: {"enabled": True}, SHARED: {"enabled": True}}}}
    secret = {"source": "env", "provider": "default", "id": "OPS_TOKEN"}
    discord["accounts"] = {"default": {"token": discord.pop("token")}, "ops": {"token": secret, "guilds": rooms}}
    stage.gateway.channels[OPS] = {"enabled": False}
    config["channels"]["telegram"] = {
        "enabled": True,
        "botToken": telegram.TOKEN,
        "apiRoot": stage.telegram.url,
        "dmPolicy": "allowlist",
        "allowFrom": [telegram.DIRECT],
        "groupPolicy": "open",
        "groups": {"*": {"requireMention": True}},
    }
    config["plugins"]["allow"].append("telegram")
    config["agents"] |= {"ownership": "explicit", "entries": {"main": {}, "helper": {"utilityModel": ""}}}
    routes = [("helper", "discord", "ops"), ("main", "discord", "default"), ("main", "telegram", "default")]
    config["bindings"] = [{"agentId": a, "match": {"channel": c, "accountId": account}} for a, c, account in routes]
    (state / ".env").write_text("OPS_TOKEN=ops.bot.token\n")
    (state / "channels.json5").write_text(f"// Our bots\n{json.dumps(config['channels'], indent=2)}\n")
    config["channels"] = {"$include": "./channels.json5"}
    openclaw.CONFIG.write_text(f"// Kept by hand\n{json.dumps(config, indent=2)}\n")


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    with Stage(tmp_path_factory.mktemp("openclaw"), NOTHING_GIVEN) as stage:
        stage.telegram = telegram.Telegram()
        configure(stage)
        stage.gateway.start(bots=2)
        stage.gateway.warm_up()
        stage.before = {file: file.read_bytes() for file in config_files()}
        keeps_answering(stage, stage.connect)
        assert eventually(lambda: "'up'" in str(stage.product.get("/status"))), "the bridge was never loaded"
        yield stage


def keeps_answering(stage, command):
    """Mention the bot as soon as the gateway starts to reload, which once blocked it."""

    def reloads():
        return stage.gateway.log.read_text().count("config change detected")

    before, connections = reloads(), stage.gateway.log.read_text().count("awaiting gateway readiness")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(command)
        assert eventually(lambda: reloads() > before, 120)
        channel = stage.discord.new_channel()
        for _ in range(8):  # the reload disconnects the bot for a moment, and OpenClaw misses what is written then
            stage.ask("plain", channel)
            if eventually(lambda: "FINAL-" in str(stage.discord.shown(channel)), 20):
                break
        stage.shows(channel, "FINAL-", timeout=1)
        assert "Done." in running.result()
    # The first message may have put off the restart of its channels. One that is written during that is lost.
    assert eventually(lambda: stage.gateway.log.read_text().count("awaiting gateway readiness") >= connections + 2, 120)
    stage.gateway.warm_up()


def config_files():
    return openclaw.CONFIG, Path(openclaw.CONFIG.parent, "channels.json5")


def test_each_agent_answers_through_its_own_bot(stage):
    stage.answered(OPS, *stage.ask("few", OPS))
    assert [turn["agent"] for turn in stage.turns(OPS)] == ["helper"]
    assert stage.discord.tokens[OPS] == {"ops.bot.token"}
    assert "Validate section" in str(stage.discord.calls(OPS, "create", "edit")), "it has no utility model"


def test_two_agents_answer_one_message(stage):
    with stage.recording("two-agents"):
        message, _ = stage.ask("few", SHARED)
        assert eventually(lambda: [turn["state"] for turn in stage.turns(SHARED)] == ["responded"] * 2, 90)
    assert [stage.status(SHARED, message, agent=agent)["tool_calls"] for agent in ("main", "helper")] == [4, 4]


@pytest.mark.parametrize("place", ["direct", "group", "topic"])
def test_telegram(stage, place):
    chat = stage.telegram
    channel = telegram.DIRECT if place == "direct" else chat.new_channel()
    thread = chat.new_thread(channel) if place == "topic" else ""
    with stage.recording(f"telegram-{place}"):
        message = chat.say(channel, "Check the notes [case:few:9500]", thread)
        assert eventually(lambda: [turn["state"] for turn in stage.turns(channel)] == ["responded"], 90)
    assert eventually(lambda: "Clawing" not in str(chat.shown(channel)), 20)
    draft, answer = chat.posts(channel)
    assert draft.text.startswith("🛠️ 4 tool calls")
    assert answer.text.startswith("FINAL-9500")
    assert draft.thread == answer.thread == thread
    assert "Checking the notes" in str(chat.calls(channel, "create", "edit"))
    assert eventually(lambda: len({call["content"] for call in chat.calls(channel, "reaction")}) == 2)
    assert len(chat.reactions[message]) == 1


def test_telegram_answer_that_openclaw_gives_up_on(stage):
    chat, channel = stage.telegram, stage.telegram.new_channel()
    chat.faults.append(fault := Fault(channel, 500, match="FINAL", times=1e9))
    with stage.recording("telegram-given-up"):
        chat.say(channel, "Check the notes [case:plain:9600]")
        assert eventually(lambda: [r for r in stage.gateway.records()[-4:] if r.get("success") is False], 90)
    fault.times = 0
    assert eventually(lambda: [turn["state"] for turn in stage.turns(channel)] == ["responded"], 60)
    assert ["FINAL-9600" in text for text in chat.shown(channel)].count(True) == 1


def test_doctor_is_content_and_disconnect_restores_every_byte(stage):
    report = stage.product.run("doctor", env=stage.gateway.env).stdout
    assert "is set up for the bridge" in report
    assert f"reporting from version {openclaw.VERSION}" in report
    assert "Nothing needs to change" in stage.connect()

    keeps_answering(stage, stage.disconnect)
    assert {file: file.read_bytes() for file in config_files()} == stage.before
    stage.gateway.command("config", "validate")
