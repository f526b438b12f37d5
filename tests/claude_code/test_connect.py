"""`connect claude-code` and `disconnect`, on settings as people keep them."""

import io
import json
import os
import subprocess

import pytest
from django.core.management import CommandError, call_command

from lifecycle.models import Token
from lifecycle.sources.claude_code.connect import diagnose
from lifecycle.sources.claude_code.translation import HOOKS
from tests.rig import claude
from tests.rig.background import eventually

THEIRS = {"model": "opus", "env": {"A": "é"}, "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}}


@pytest.fixture
def path(db, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    return tmp_path / "settings.json"


def run(command, *options):
    call_command(command, "claude-code", "--yes", *options, stdout=(out := io.StringIO()))
    return out.getvalue()


def faults():
    return [finding.detail for finding in diagnose() if finding.fix and finding.serious]


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


@pytest.mark.parametrize(
    "original",
    [
        json.dumps(THEIRS, indent=4).encode(),
        json.dumps(THEIRS, indent="\t", ensure_ascii=False).replace("\n", "\r\n").encode("utf-8-sig"),
        json.dumps(THEIRS).encode("utf-16"),
        b'{"hooks": {"Stop": []}, "allowedHttpHookUrls": []}',
        b'{"hooks": null}',
        b"\n",
        None,
    ],
)
def test_connect_twice_then_disconnect_leaves_the_file_as_it_was(path, original):
    if original:
        path.write_bytes(original)
        path.chmod(0o644)
    shown = run("connect")
    connected = path.read_text()
    assert "ocw_" not in shown and path.stat().st_mode & 0o777 == 0o600 and faults() == []
    assert "Nothing needs to change" in run("connect") and path.read_text() == connected
    run("connect", "--url", "http://127.0.0.1:9000")
    assert path.read_text().count("/hooks") == path.read_text().count(":9000") >= len(HOOKS)
    run("disconnect")
    assert (path.read_bytes() if path.exists() else None) == original
    assert not original or path.stat().st_mode & 0o777 == 0o644
    assert Token.objects.get().revoked_at and "Nothing needs to change" in run("disconnect")
    assert list(diagnose()) == []


def test_their_hooks_and_later_changes_are_kept_behind_a_link(path, tmp_path):
    (real := tmp_path / "dotfiles.json").write_text(json.dumps(THEIRS))
    path.symlink_to(real)
    run("connect")
    assert json.loads(real.read_text())["hooks"]["Stop"][0] == THEIRS["hooks"]["Stop"][0]
    edit(path, model="haiku")
    run("disconnect")
    assert path.is_symlink() and json.loads(real.read_text()) == THEIRS | {"model": "haiku"}


@pytest.mark.parametrize(
    ("content", "cause"), [('{\n// mine\n"a": 1}', "line 2"), ("[]", "JSON object"), ('{"hooks": {"Stop": 1}}', "list")]
)
def test_a_file_that_cannot_be_read_is_left_alone(path, content, cause):
    path.write_text(content)
    with pytest.raises(CommandError, match=cause):
        run("connect")
    assert path.read_text() == content and not Token.objects.exists()


def test_doctor_finds_what_stops_the_hooks_and_connect_mends_it(path):
    run("connect")
    hooks = json.loads(path.read_text())["hooks"]
    del hooks["Stop"]
    edit(path, hooks=hooks, allowedHttpHookUrls=["https://hooks.example.com/*"], disableAllHooks=True)
    Token.objects.all().delete()
    assert len(faults()) == 4
    assert "disableAllHooks" in run("connect")
    assert faults() == ["All hooks are switched off."]


@pytest.mark.skipif(not os.environ.get("CLAUDE_CODE_BINARY"), reason="set CLAUDE_CODE_BINARY to run the real CLI")
@pytest.mark.parametrize(
    ("case", "state", "calls"), [("tools", "responded", 2), ("background", "responded", 2), ("error", "error", 0)]
)
def test_the_real_cli_shows_on_the_dashboard(product, tmp_path, case, state, calls):
    work, env = claude.sandbox(tmp_path, claude.Anthropic())
    config = {"CLAUDE_CONFIG_DIR": env["CLAUDE_CONFIG_DIR"]}
    product.command("connect", "claude-code", "--url", product.url, "--yes", env=config)
    command = [os.environ["CLAUDE_CODE_BINARY"], "-p", f"Check the notes [case:{case}]", "--permission-mode", "default"]
    subprocess.run(command, cwd=work, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=120)

    def newest():
        turn = product.get("/turns", agent="claude-code")["results"][0]
        return turn["request"], turn["state"], turn["tool_calls"]

    assert eventually(lambda: newest() == (command[2], state, calls)), newest()
