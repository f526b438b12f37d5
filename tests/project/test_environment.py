"""`.env` as people save it, and what reaches the log."""

import logging

import pytest
from django.core.exceptions import ImproperlyConfigured

from lifecycle import environment
from openclaw_web.logs import RedactingFormatter


@pytest.fixture
def env_file(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENCLAW_WEB_HOME", str(tmp_path))
    return tmp_path / ".env"


@pytest.mark.parametrize(
    "saved",
    [
        "SLACK_BOT_TOKEN=a$b{c}",
        "\ufeffSLACK_BOT_TOKEN=a$b{c}\r\n",
        "# Slack\n\n  export SLACK_BOT_TOKEN = 'a$b{c}'  # mine\n",
        'SLACK_BOT_TOKEN="a$b{c} "\u00a0\n',
    ],
)
def test_a_value_is_read_however_the_file_was_saved(env_file, saved):
    env_file.write_text(saved, newline="")
    assert environment.get("SLACK_BOT_TOKEN") == "a$b{c}"


def test_a_file_in_another_encoding_is_named(env_file):
    env_file.write_text("A=b", encoding="utf-16")
    with pytest.raises(ImproperlyConfigured, match="not UTF-8"):
        environment.get("A")


def test_storing_keeps_the_rest_and_the_environment_comes_first(env_file, monkeypatch):
    env_file.write_text("# Mine\nA=1\n")
    environment.store("B", "it's two")
    assert (environment.get("A"), environment.get("B")) == ("1", "it's two") and "# Mine" in env_file.read_text()
    monkeypatch.setenv("B", "3")
    assert environment.get("B") == "3"


def test_a_token_of_any_shape_is_kept_out_of_the_log(monkeypatch):
    monkeypatch.setenv("MATTERMOST_BOT_TOKEN_OPS", "plainlowercase")
    record = logging.makeLogRecord({"msg": "GET /%s failed", "args": ("plainlowercase",)})
    assert RedactingFormatter().format(record).endswith("GET /[redacted] failed")
