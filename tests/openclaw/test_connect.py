"""`connect openclaw`, `disconnect` and their part of `doctor`, on configs as people keep them."""

import io
import json
from contextlib import nullcontext

import json5
import pytest
from django.core.management import CommandError
from hypothesis import given
from hypothesis import strategies as st

from lifecycle import clock, environment
from lifecycle.channel_settings import configure, settings_for
from lifecycle.models import Agent, Token
from lifecycle.sources.openclaw import intake
from lifecycle.sources.openclaw.connect import diagnose
from lifecycle.sources.openclaw.install import bridge
from lifecycle.sources.openclaw.install.config import Config, dig
from tests.openclaw.installation import BY_HAND, URL, run
from tests.openclaw.playback import Playback
from tests.openclaw.test_translate import lifecycle, prompt, received, tool


def faults():
    return [finding.detail for finding in diagnose() if finding.fix]


def test_it_installs_the_plugin_and_carries_the_settings_over(openclaw):
    openclaw.write(BY_HAND)
    shown = openclaw.connect()

    entry = openclaw.get("plugins.entries.openclaw-web")
    assert (entry["enabled"], entry["hooks"], entry["config"]["url"]) == (True, {"allowConversationAccess": True}, URL)
    assert Token.find(entry["config"]["token"]).scope == "ingest"
    assert openclaw.get("plugins.allow") == ["openclaw-web", "discord"]
    assert bridge.is_current(openclaw.folder / openclaw.get("plugins.load.paths")[0])
    assert (openclaw.get("channels.discord.streaming.mode"), openclaw.get("channels.discord.ackReaction")) == (
        "off",
        "",
    )
    assert (openclaw.get("channels.whatsapp"), openclaw.get("messages")) == ({"enabled": True}, None)
    assert environment.stored() == {
        "DISCORD_BOT_TOKEN": "discord-token",
        "UTILITY_MODEL_URL_LOCAL": "http://127.0.0.1:9/v1",
        "UTILITY_MODEL_KEY_LOCAL": "model-key",
    }
    assert (settings_for("discord").narration, settings_for("discord").label) == (False, "Thinking…")
    assert [*Agent.objects.values_list("name", "utility_model", "utility_provider")] == [
        ("main", "team/small", "local")
    ]
    assert "channels.discord.streaming.mode" in shown and "on any channel" in shown
    assert not [secret for secret in ("discord-token", "model-key", "ocw_") if secret in shown]


def test_nothing_changes_without_a_yes(openclaw, monkeypatch):
    openclaw.write(BY_HAND)
    before = openclaw.files()
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    with pytest.raises(CommandError, match="Nothing was changed"):
        run("connect", "openclaw")
    assert (openclaw.files(), environment.stored(), Token.objects.count()) == (before, {}, 0)


@pytest.mark.parametrize(
    "text",
    [BY_HAND, BY_HAND.replace("\n", "\r\n"), "\ufeff" + BY_HAND, json.dumps(json5.loads(BY_HAND)), "{}", "{\n}\n"],
    ids=["by hand", "Windows lines", "byte order mark", "one line", "empty", "empty on two lines"],
)
def test_twice_is_once_and_disconnect_restores_every_byte(openclaw, text):
    openclaw.write(text)
    before = openclaw.files()
    openclaw.connect()
    connected = openclaw.files()
    assert "Nothing needs to change" in openclaw.connect()
    assert openclaw.files() == connected
    assert all(comment in openclaw.path.read_text() for comment in ("only these", "the portal") if comment in text)

    token = openclaw.get("plugins.entries.openclaw-web.config.token")
    openclaw.connect("https://status.example")
    openclaw.disconnect()
    assert openclaw.files() == before
    assert (environment.stored(), Token.find(token), settings_for("discord").label) == ({}, None, "Clawing…")
    assert not Agent.objects.exclude(utility_model="")
    assert "was not connected" in openclaw.disconnect()


def test_later_changes_on_either_side_are_kept(openclaw):
    environment.store("DISCORD_BOT_TOKEN", "earlier-token")
    openclaw.write(BY_HAND)
    openclaw.connect()
    configure("discord", "", {"label": "Ours"})
    assert "Nothing needs to change" in openclaw.connect()
    rewritten = json5.loads(openclaw.path.read_text())  # as OpenClaw itself saves it
    rewritten["channels"]["discord"]["streaming"]["mode"] = "partial"
    rewritten["plugins"]["load"]["paths"].append("/theirs")
    rewritten["plugins"]["entries"]["theirs"] = {"enabled": True}
    openclaw.write(json.dumps(rewritten, indent=2, sort_keys=True))

    assert "streaming.mode has been changed since" in openclaw.disconnect()
    plugins = json.loads(openclaw.path.read_text())["plugins"]
    assert plugins == {"allow": ["discord"], "load": {"paths": ["/theirs"]}, "entries": {"theirs": {"enabled": True}}}
    assert (openclaw.get("channels.discord.streaming.mode"), settings_for("discord").label) == ("partial", "Ours")
    assert environment.stored() == {"DISCORD_BOT_TOKEN": "earlier-token"}


@pytest.mark.parametrize(
    "root",
    [
        {"channels": {"$include": "channels.json5"}, "plugins": {"$include": "./plugins.json5"}},
        {"channels": {"$include": ["channels.json5"]}, "plugins": {"$include": "plugins.json5", "enabled": True}},
        {"$include": "all.json5"},
    ],
)
def test_includes(openclaw, root):
    openclaw.write("{discord: {$include: 'discord.json5'}}", "channels.json5")
    openclaw.write("// the bot\n{token: 'included', streaming: 'partial'}", "discord.json5")
    openclaw.write("{allow: ['discord']}", "plugins.json5")
    openclaw.write("{channels: {$include: 'channels.json5'}, plugins: {$include: 'plugins.json5'}}", "all.json5")
    openclaw.write(root)
    before = openclaw.files()
    openclaw.connect()
    assert openclaw.get("channels.discord") == {"token": "included", "streaming": {"mode": "off"}, "ackReaction": ""}
    assert sorted(openclaw.get("plugins.allow")) == ["discord", "openclaw-web"]
    assert "Nothing needs to change" in openclaw.connect()
    openclaw.disconnect()
    assert openclaw.files() == before


def test_secret_references_and_accounts(openclaw, monkeypatch):
    monkeypatch.setenv("FROM_SHELL", "shell")
    openclaw.write("FROM_DOTENV=dotenv\nDISCORD_BOT_TOKEN=fallback\n", ".env")
    openclaw.write({"a/b": {"token": "pointer"}}, "secrets.json")
    openclaw.write("whole\n", "token.txt")
    tokens = {
        "shell": {"source": "env", "provider": "default", "id": "FROM_SHELL"},
        "dot-env": "${FROM_DOTENV}",
        "block": "$FROM_BLOCK",
        "pointer": {"source": "file", "provider": "json", "id": "/a~1b/token"},
        "whole": {"source": "file", "provider": "single", "id": "value"},
        "vault": {"source": "exec", "provider": "vault", "id": "x"},
        "unset": "${NOWHERE}",
    }
    accounts = {name: {"token": token} for name, token in tokens.items()}
    accounts |= {"default": {"streaming": {"mode": "partial"}}, "off": {"token": "unused", "enabled": False}}
    providers = {
        "json": {"source": "file", "path": str(openclaw.folder / "secrets.json")},
        "single": {"source": "file", "path": str(openclaw.folder / "token.txt"), "mode": "singleValue"},
    }
    config = {"env": {"vars": {"FROM_BLOCK": "block"}}, "secrets": {"providers": providers}}
    openclaw.write({**config, "channels": {"discord": {"accounts": accounts}}})
    shown = openclaw.connect()

    carried = {name.removeprefix("DISCORD_BOT_TOKEN"): value for name, value in environment.stored().items()}
    assert carried == {"": "fallback", "_DOT_ENV": "dotenv"} | {
        f"_{name.upper()}": name for name in ("shell", "block", "pointer", "whole")
    }
    assert "DISCORD_BOT_TOKEN_VAULT" in shown and "NOWHERE is set neither" in shown
    after = openclaw.get("channels.discord.accounts")
    assert after["default"] == {"streaming": {"mode": "off"}, "ackReaction": ""}
    assert after["vault"] == accounts["vault"], "a bot that we cannot serve keeps its own reactions"

    environment.store("DISCORD_BOT_TOKEN_VAULT", "by hand")
    openclaw.connect()
    assert openclaw.get("channels.discord.accounts.vault.ackReaction") == ""


def test_other_platforms(openclaw):
    openclaw.write("1:telegram\n", "telegram.txt")
    elsewhere = {"botToken": "other", "baseUrl": "https://other.example"}
    channels = {
        "slack": {"botToken": "xoxb-1", "appToken": "xapp-1", "streaming": {"progress": {"label": False}}},
        "telegram": {"tokenFile": str(openclaw.folder / "telegram.txt"), "apiRoot": "http://127.0.0.1:9"},
        "mattermost": {"botToken": "mm", "baseUrl": "https://chat.example", "accounts": {"b": elsewhere}},
    }
    openclaw.write({"channels": channels})
    assert "account b is on another server" in openclaw.connect()
    assert environment.stored() == {
        "SLACK_BOT_TOKEN": "xoxb-1",
        "TELEGRAM_BOT_TOKEN": "1:telegram",
        "TELEGRAM_API_URL": "http://127.0.0.1:9",
        "MATTERMOST_BOT_TOKEN": "mm",
        "MATTERMOST_API_URL": "https://chat.example",
    }
    assert settings_for("slack").label == ""
    assert [openclaw.get(f"channels.{name}.ackReaction") for name in channels] == ["", "", None]


def test_each_accounts_proxy_is_carried_over(openclaw):
    accounts = {"ops": {"botToken": "2:b"}, "far": {"botToken": "3:c", "proxy": "http://me:secret@127.0.0.1:9"}}
    openclaw.write(
        {"channels": {"telegram": {"botToken": "1:a", "proxy": "socks5://127.0.0.1:9", "accounts": accounts}}}
    )
    assert "secret" not in openclaw.connect()
    assert {name: value for name, value in environment.stored().items() if "PROXY" in name} == {
        "TELEGRAM_PROXY": "socks5://127.0.0.1:9",
        "TELEGRAM_PROXY_OPS": "socks5://127.0.0.1:9",
        "TELEGRAM_PROXY_FAR": "http://me:secret@127.0.0.1:9",
    }


def test_only_named_utility_models_are_carried_over(openclaw):
    openclaw.write("OPENAI_API_KEY=sk-1\n", ".env")
    entries = {"main": {}, "own": {"utilityModel": "ollama/tiny"}, "off": {"utilityModel": ""}}
    entries["login"] = {"utilityModel": "anthropic/small"}
    defaults = {"utilityModel": "mini", "models": {"openai/mini-1": {"alias": "mini"}}}
    providers = {"ollama": {"baseUrl": "http://127.0.0.1:11434", "api": "ollama"}}
    openclaw.write({"agents": {"defaults": defaults, "entries": entries}, "models": {"providers": providers}})
    assert "needs UTILITY_MODEL_URL_ANTHROPIC" in openclaw.connect()
    assert dict(Agent.objects.values_list("name", "utility_model")) == {"main": "mini-1", "own": "tiny"}
    assert environment.stored() == {
        "UTILITY_MODEL_URL_OPENAI": "https://api.openai.com/v1",
        "UTILITY_MODEL_KEY_OPENAI": "sk-1",
        "UTILITY_MODEL_URL_OLLAMA": "http://127.0.0.1:11434/v1",
    }

    openclaw.disconnect()
    openclaw.write({"agents": {"defaults": {"model": {"primary": "openai/big"}}}})
    openclaw.connect()
    assert not Agent.objects.exclude(utility_model="")


def connect_with_model(openclaw, reference, **provider):
    defaults = {"utilityModel": reference, "models": {"cloud/mini": {"alias": "small"}}}
    openclaw.write({"agents": {"defaults": defaults}, "models": {"providers": {"cloud": provider}}})
    return openclaw.connect()


GEMINI = "https://generativelanguage.googleapis.com"


@pytest.mark.parametrize(
    ("url", "api", "key", "carried"),
    [
        (f"{GEMINI}/v1beta", "google-generative-ai", "k", f"{GEMINI}/v1beta/openai"),
        (f"{GEMINI}/", None, "k", f"{GEMINI}/v1beta/openai"),
        (f"{GEMINI}/v1beta/openai/", "openai-completions", "k", f"{GEMINI}/v1beta/openai"),
        ("https://api.anthropic.com", "anthropic-messages", "k", "https://api.anthropic.com/v1"),
        ("https://llm.example.com/v1", "openai-responses", "k", "https://llm.example.com/v1"),
        ("http://192.168.1.5:8000/v1", None, "", "http://192.168.1.5:8000/v1"),
        ("http://ollama:11434", "ollama", "", "http://ollama:11434/v1"),
    ],
)
def test_a_model_gets_its_providers_compatible_address(openclaw, url, api, key, carried):
    connect_with_model(openclaw, "cloud/mini", baseUrl=url, api=api, apiKey=key)
    assert environment.stored()["UTILITY_MODEL_URL_CLOUD"] == carried
    assert Agent.objects.get().utility_model == "mini"


@pytest.mark.parametrize(
    ("url", "api", "key", "reason"),
    [
        ("https://llm.example.com/v1", "openai-completions", "", "its API key is not"),
        ("https://llm.example.com/v1", "openai-completions", "minimax-oauth", "its API key is not"),
        ("https://llm.example.com/anthropic", None, "k", "Anthropic's API"),
        ("https://llm.example.com/coding", "anthropic-messages", "k", "Anthropic's API"),
        ("https://chatgpt.com/backend-api/codex", "openai-responses", "k", "ChatGPT login"),
        ("", "openai-chatgpt-responses", "k", "ChatGPT login"),
        ("https://llm.example.com", "bedrock-converse-stream", "k", "bedrock-converse-stream, is not"),
        ("http://[", None, "k", "not a URL"),
        ("", None, "k", "its address is not"),
    ],
)
def test_a_model_that_cannot_work_waits_for_its_variables(openclaw, url, api, key, reason):
    assert reason in connect_with_model(openclaw, "cloud/mini", baseUrl=url, api=api, apiKey=key)
    assert not environment.stored() and not Agent.objects.exclude(utility_model="")

    environment.store("UTILITY_MODEL_URL_CLOUD", "https://other.example.com/v1")
    assert reason not in openclaw.connect()
    assert Agent.objects.get().utility_model == "mini"
    assert environment.stored() == {"UTILITY_MODEL_URL_CLOUD": "https://other.example.com/v1"}


@pytest.mark.parametrize(
    ("reference", "model"),
    [
        ("cloud/mini@work", "mini"),
        ("cloud/mini@cloud:ann@example.com", "mini"),
        ("small@work", "mini"),
        ("cloud/mini@20260101", "mini@20260101"),
        ("cloud/mini@Q4_K_M@work", "mini@Q4_K_M"),
        ("cloud/@cf/team/mini", "@cf/team/mini"),
    ],
)
def test_a_login_is_no_part_of_a_models_name(openclaw, reference, model):
    connect_with_model(openclaw, reference, baseUrl="https://llm.example.com/v1", apiKey="k")
    assert Agent.objects.get().utility_model == model


def test_each_gateway_is_a_source_of_its_own(openclaw, monkeypatch):
    for name in ("openclaw.json", "second.json"):
        openclaw.write({}, name)
        monkeypatch.setenv("OPENCLAW_CONFIG_PATH", str(openclaw.folder / name))
        openclaw.connect()
    openclaw.disconnect()
    assert dict(Token.objects.values_list("source__name", "revoked_at"))["openclaw"] is None
    assert Token.objects.get(source__name="openclaw-2").revoked_at


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (None, "another machine"),
        ("{\n  a: 1\n  b: 2\n}", "not valid JSON5: line 3"),
        ("", "not valid JSON5"),
        ("[]", "does not hold an object"),
        ("{a: {$include: 'gone.json5'}}", "gone.json5 cannot be read"),
        ("{a: {$include: 'openclaw.json'}}", "circle"),
        ("{plugins: {deny: ['openclaw-web']}}", "forbids the bridge"),
        ("{plugins: {allow: 'discord'}}", "plugins.allow in .* must be a list"),
        ("{channels: {discord: {accounts: []}}, agents: {list: 3}}", "agents.list in .* must be a list"),
        ("{}".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_config_that_cannot_be_used_is_explained_and_left_alone(openclaw, text, complaint):
    if text is not None:
        openclaw.path.write_bytes(text if isinstance(text, bytes) else text.encode())
    before = openclaw.files()
    with pytest.raises(CommandError, match=complaint):
        openclaw.connect()
    assert (openclaw.files(), Token.objects.count()) == (before, 0)


def test_it_names_the_channels_that_lose_their_drafts(openclaw):
    channels = {"defaults": {"groupPolicy": "open"}, "matrix": {"enabled": True}, "signal": {"enabled": False}}
    openclaw.write({"channels": {**channels, "discord": {"token": "t", "accounts": {"ops": {"token": "${UNSET}"}}}}})
    assert "no progress from either of us: matrix, the discord account ops." in openclaw.connect()


@pytest.mark.parametrize(
    ("telegram", "is_refused"),
    [
        ({"webhookUrl": "https://bot.example"}, True),
        ({"accounts": {"ops": {"webhookUrl": "https://bot.example"}}}, True),
        ({"webhookUrl": "https://bot.example", "webhookPort": 9000}, False),
        ({"webhookUrl": "https://bot.example", "enabled": False}, False),
        ({"botToken": "1:polling"}, False),
    ],
)
def test_it_does_not_take_the_port_of_the_telegram_webhook(openclaw, telegram, is_refused):
    openclaw.write({"channels": {"telegram": telegram}})
    with pytest.raises(CommandError, match="webhook listens on port 8787") if is_refused else nullcontext():
        run("connect", "openclaw", "--yes")
    assert Token.objects.exists() != is_refused


def test_it_finds_the_port_that_serve_was_given(openclaw, product):
    openclaw.write({})
    product.command("connect", "openclaw", "--yes", env={"OPENCLAW_STATE_DIR": str(openclaw.folder)})
    assert openclaw.get("plugins.entries.openclaw-web.config.url") == product.url


def test_disconnect_closes_open_turns_and_tidies_them_before_the_bots_token_goes(openclaw, world, monkeypatch):
    monkeypatch.delenv("DISCORD_BOT_TOKEN")
    openclaw.write({"channels": {"discord": {"token": "rig.bot.token"}}})
    openclaw.connect()
    gateway = Playback(world, world.client("ingest", source="openclaw"))
    jobs = {"hook": "jobs", "jobs": [{"id": "hourly", "cron": "0 * * * *"}]}
    gateway.play([jobs, received("1"), prompt("a"), tool("a", "exec"), lifecycle("a", "waiting-approval")])
    assert (gateway.reactions(), len(gateway.shown())) == (["⏳"], 1)

    world.working = False  # the service is down
    assert "Close its open turns (1)" in openclaw.disconnect()
    assert (gateway.turns(), gateway.reactions(), gateway.shown()) == (["cancelled"], [""], [])
    assert "DISCORD_BOT_TOKEN" not in environment.stored()
    world.working = True
    world.wait(3 * 3600)
    assert not {"source.down", "job.missed", "turn.timeout"} & {*world.activity()}


def test_disconnect_removes_the_backlog(openclaw):
    openclaw.write({})
    openclaw.connect()
    openclaw.write("{}", bridge.BACKLOG)
    openclaw.disconnect()
    assert [file.name for file in openclaw.files()] == ["openclaw.json"]
    assert f'"{bridge.BACKLOG}"' in (bridge.SHIPPED / "index.js").read_text()


def test_doctor_notices_a_gateway_that_takes_messages_in_and_runs_none(openclaw, world):
    beat = {"hook": "heartbeat", "every": 20, "version": bridge.TESTED_WITH, "bridge": bridge.VERSION}
    beats = [{**beat, "at": n * 20_000} for n in range(10)]
    gateway = Playback(world).play([received("1"), *beats], pause=0)
    assert ["has not begun to work" in fault for fault in faults()] == [True]
    gateway.play([prompt("a")], pause=0)
    assert faults() == []


def test_doctor(openclaw):
    def report(version, *records):
        beat = {"hook": "heartbeat", "every": 20, "version": version, "bridge": bridge.VERSION}
        numbered = [{"seq": seq, "at": 1_800_000_000_000, **r} for seq, r in enumerate([beat, *records], 1)]
        intake.take(Token.objects.last(), version, numbered, clock.now())

    assert [*diagnose()] == []
    openclaw.write(BY_HAND)
    assert "not connected" in faults()[0]
    openclaw.connect()
    assert "never reported" in faults()[0]
    report(bridge.TESTED_WITH)
    assert faults() == []

    text = openclaw.path.read_text().replace('Access": true', 'Access": false').replace('"off"', '"progress"')
    openclaw.write(text.replace('"enabled": true', '"enabled": false'))
    (openclaw.folder / "openclaw-web-bridge/link.js").write_text("// older")
    Token.objects.update(revoked_at=clock.now())
    found = " ".join(faults())
    assert all(word in found for word in ("not enabled", "another version", "revoked", "conversation access", "double"))
    openclaw.connect()
    assert faults() == []

    asked = {"hook": "received", "session": "s", "platform": "discord", "to": "channel:1", "text": "Hello"}
    report("2030.1.1", asked, {"hook": "lifecycle", "phase": "start", "session": "s", "run": "r"})
    assert ["did not ask" in faults()[0], "2030.1.1 is untested" in faults()[1]] == [True, True]


NAMES = st.sampled_from(["a", "b", "c d", "é'\""])
SCALARS = st.sampled_from([1, None, "", "}, // '\""])
DOCUMENTS = st.dictionaries(NAMES, st.recursive(SCALARS, lambda inner: st.dictionaries(NAMES, inner) | st.lists(inner)))


@given(
    DOCUMENTS, st.lists(st.lists(NAMES, min_size=1, max_size=3), max_size=3), st.sampled_from([None, 2]), st.booleans()
)
def test_any_edit_takes_effect_and_can_be_undone(tmp_path, document, paths, indent, commented):
    text = json5.dumps(document, indent=indent, ensure_ascii=False)
    (path := tmp_path / "config.json").write_text(text := text.replace("\n", " // , }\n") if commented else text)
    config, edits = Config(path), []
    for keys in paths:
        edits.append(config.set(keys, "new"))
        assert dig(json5.loads(config.changed_files()[path]), *keys) == "new"
    assert all(config.undo(edit) for edit in reversed(edits))
    assert config.changed_files() == {}
