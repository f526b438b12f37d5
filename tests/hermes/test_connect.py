import io
import json
import subprocess
import sys

import pytest
import yaml
from django.core.management import CommandError, call_command

from lifecycle import environment
from lifecycle.models import Source, Token
from lifecycle.sources.hermes import yaml_text
from lifecycle.sources.hermes.connect import diagnose
from lifecycle.sources.hermes.home import Home

URL = "http://127.0.0.1:8787"
CONFIG = """\
# Mine, café and all
model:
  default: 'primary'   # the quick one
plugins:
  enabled:
    - disk-cleanup
    # - spotify
    - notes
  disabled: [openclaw-web, other]

discord:
  reactions: yes
  prompt: |
    Be brief.

# What is shown
display:
  tool_progress: all
"""
AS_PEOPLE_SAVE_IT = {
    "plain": CONFIG,
    "windows": "\ufeff" + CONFIG.replace("\n", "\r\n"),
    "carriage returns": CONFIG.replace("\n", "\r"),
    "no last newline": CONFIG.rstrip(),
    "deep indents": CONFIG.replace("  ", "    "),
    "document marks": f"---\n{CONFIG}...\n",
    "written by hermes": yaml.safe_dump(yaml.safe_load(CONFIG)),
    "json": json.dumps(yaml.safe_load(CONFIG), indent=2),
    "a section twice": f"display:\n  compact: true\n{CONFIG}",
    "empty sections": "plugins:\ndiscord: {}\ndisplay: ~  # later\n",
    "empty list": "plugins:\n  enabled: []\n",
    "ends in a text": "display:\n  motto: |\n    Onwards.\n\n# The end\n",
    "aliases": "x: &quiet {tool_progress: new}\ndisplay:\n  platforms:\n    slack: *quiet\n    discord: *quiet\n",
    "merges": "x: &all\n  platforms: {slack: {streaming: true}}\ndisplay:\n  <<: *all\n",
    "comments only": "# Nothing yet",
    "empty": "",
}


@pytest.fixture
def home(transactional_db, tmp_path, monkeypatch):
    for name in ("OPENCLAW_WEB_HOME", "HERMES_HOME"):
        (tmp_path / name).mkdir()
        monkeypatch.setenv(name, str(tmp_path / name))
    home = Home.find()
    home.config_file.write_text(CONFIG)
    home.env_file.write_text("DISCORD_BOT_TOKEN=hermes.bot.token\n")
    return home


def run(command, *options):
    call_command(command, "hermes", *options, stdout=(out := io.StringIO()))
    return out.getvalue()


def connect():
    return run("connect", "--yes", "--url", URL)


def faults():
    return [finding.detail for finding in diagnose() if finding.fix and "not reported yet" not in finding.detail]


@pytest.mark.parametrize("text", AS_PEOPLE_SAVE_IT.values(), ids=AS_PEOPLE_SAVE_IT)
def test_a_config_is_edited_in_place_and_restored(home, text):
    home.config_file.write_bytes(text.encode())
    connect()
    written = home.config_text()
    config = yaml.safe_load(written)
    assert config["plugins"]["enabled"][-1] == "openclaw-web"
    assert "openclaw-web" not in config["plugins"].get("disabled", [])
    assert config["discord"]["reactions"] is False
    assert config["display"]["platforms"]["discord"] == {"tool_progress": "off", "streaming": False}
    assert (written.count("#"), "\r" in written) == (text.count("#"), "\r" in text)
    assert faults() == []
    assert connect().startswith("Nothing needs to change.")
    run("disconnect", "--yes")
    assert home.config_file.read_bytes() == text.encode()


@pytest.mark.parametrize("text", AS_PEOPLE_SAVE_IT.values(), ids=AS_PEOPLE_SAVE_IT)
def test_disconnect_keeps_what_was_changed_since(home, text):
    home.config_file.write_bytes(text.encode())
    connect()
    home.save_config(yaml_text.put(home.config_text(), ["timezone"], "Europe/Paris"))
    run("disconnect", "--yes")
    before, after = yaml.safe_load(text), yaml.safe_load(home.config_text())
    assert after["timezone"] == "Europe/Paris"
    for keys in ("plugins.enabled", "discord.reactions", "display.platforms", "model"):
        assert yaml_text.get(after, keys.split(".")) == yaml_text.get(before, keys.split("."))


def test_a_setting_of_ours_that_was_changed_since_stays(home):
    connect()
    home.save_config(home.config_text().replace("'off'", "verbose"))
    assert faults() == [
        "Its own progress can show beside ours, because these are not off: display.platforms.discord.tool_progress."
    ]
    assert "tool_progress has been changed since" in run("disconnect", "--yes")
    assert "tool_progress: verbose" in home.config_text()


def test_the_bot_becomes_an_account_of_its_own_until_disconnect(home):
    environment.store("DISCORD_BOT_TOKEN", "another.bot")
    said = connect()
    assert dict(environment.stored()) == {
        "DISCORD_BOT_TOKEN": "another.bot",
        "DISCORD_BOT_TOKEN_HERMES": "hermes.bot.token",
    }
    assert "hermes.bot.token" not in said and home.connection()["token"] not in said
    assert (home.plugin / "connection.json").stat().st_mode & 0o077 == 0
    run("disconnect", "--yes")
    assert dict(environment.stored()) == {"DISCORD_BOT_TOKEN": "another.bot"}
    assert not home.plugin.exists() and not Token.objects.filter(revoked_at=None).exists()
    assert Source.objects.get(name="hermes").retired_at
    assert list(diagnose()) == []


@pytest.mark.parametrize("newline", [b"\r\n", b"\r"])
def test_a_variable_that_would_override_the_config_is_switched_off_too(home, newline):
    text = b'\xef\xbb\xbfDISCORD_BOT_TOKEN=abc\r\n# caf\xe9\r\nexport DISCORD_REACTIONS = "True"  # mine\r\n'
    text = text.replace(b"\r\n", newline)
    home.env_file.write_bytes(text)
    connect()
    assert home.env_file.read_bytes() == text.replace(b"True", b"false")
    assert environment.get("DISCORD_BOT_TOKEN_HERMES") == "abc"
    run("disconnect", "--yes")
    assert home.env_file.read_bytes() == text


def test_variables_in_utf_16_are_not_taken_for_none(home):
    home.env_file.write_text("DISCORD_BOT_TOKEN=abc\n", encoding="utf-16")
    with pytest.raises(CommandError, match=r"\.env is not UTF-8"):
        connect()


def test_a_token_for_another_telegram_server_is_not_taken(home):
    home.env_file.write_text("TELEGRAM_BOT_TOKEN=1:abc\n")
    home.config_file.write_text("platforms: {telegram: {extra: {base_url: 'http://127.0.0.1:1/bot'}}}\n")
    assert "only observed" in connect()
    assert not environment.stored() and "reactions" not in home.config_text()


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (b"a: 1\nb: 'sk-secret\n", "not valid YAML on line 3"),
        (b"- a\n", "must hold a mapping"),
        ("a: é".encode("utf-16"), "not UTF-8"),
        (b"discord: &chat\n  reactions: true\nslack: *chat\n", "discord.reactions .* YAML anchor"),
    ],
)
def test_a_config_that_cannot_be_edited_is_left_alone(home, content, error):
    home.config_file.write_bytes(content)
    with pytest.raises(CommandError, match=error) as raised:
        connect()
    assert "sk-secret" not in str(raised.value)
    assert home.config_file.read_bytes() == content and not home.plugin.exists()


def test_nothing_changes_without_consent(home, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda _: "n")
    with pytest.raises(CommandError, match="Nothing was changed"):
        run("connect")
    assert home.config_text() == CONFIG and not home.plugin.exists() and not Token.objects.exists()


def test_each_profile_is_a_source_of_its_own(home):
    connect()
    (home.path / "profiles/work").mkdir(parents=True)
    (home.path / "profiles/work/config.yaml").write_text(CONFIG)
    (home.path / "active_profile").write_text("work\n")
    connect()
    assert (home.token().source.name, Home.find().token().source.name) == ("hermes", "hermes_2")


def test_doctor_names_what_has_come_undone(home):
    connect()
    (home.plugin / "client/outbox.py").unlink()
    (home.plugin / "faults.json").write_text('["It cannot see."]')
    home.env_file.write_text("DISCORD_BOT_TOKEN=a.new.token\n")
    home.save_config(home.config_text().replace("- openclaw-web", ""))
    Token.objects.all().delete()
    assert faults() == [
        f"{home.config_file} does not enable the plugin.",
        f"The plugin in {home.plugin} is missing, or from another version.",
        "These differ from what Hermes has: DISCORD_BOT_TOKEN_HERMES.",
        "It cannot see.",
        "The plugin's token is unknown or revoked.",
    ]
    connect()
    assert faults() == ["It cannot see."]


def test_the_installed_plugin_needs_only_the_standard_library(home):
    connect()
    code = "import importlib, sys; sys.path.insert(0, '.'); importlib.import_module('openclaw-web.hooks')"
    subprocess.run([sys.executable, "-I", "-S", "-c", code], cwd=home.plugin.parent, check=True)
