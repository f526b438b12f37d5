"""`connect claude-code` and `disconnect`, on settings as people keep them."""

import io
import json
import os
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from lifecycle.models import Token
from lifecycle.sources.claude_code import versions
from lifecycle.sources.claude_code.connect import diagnose

THEIRS = {"model": "opus", "env": {"A": "é"}, "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}}
LONG_STANDING = {
    *("UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure", "PermissionRequest", "Notification"),
    *("SubagentStart", "SubagentStop", "PreCompact", "Stop", "SessionEnd"),
}
NEWER = ["PostCompact", "StopFailure", "PermissionDenied", "Interrupt"]


@pytest.fixture
def path(db, tmp_path, monkeypatch):
    """The settings of a user who has the newest Claude Code, and no other."""
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    install("2.1.358")
    return tmp_path / "settings.json"


def install(version, place="bin/claude"):
    install_script(f"echo '{version} (Claude Code)'", place)


def install_script(script, place="bin/claude"):
    (program := Path.home() / place).parent.mkdir(parents=True, exist_ok=True)
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)


def written(path):
    return set(json.loads(path.read_bytes())["hooks"])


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
    assert path.read_text().count("/claude-code/") == path.read_text().count(":9000") >= len(versions.EVENTS_SINCE)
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


@pytest.mark.parametrize(
    ("version", "newer"),
    [
        *[("2.1.63", 0), ("2.1.75", 0), ("2.1.76", 1), ("2.1.77", 1), ("2.1.78", 2), ("2.1.87", 2), ("2.1.88", 3)],
        *[("2.1.100", 3), ("2.1.334", 3), ("2.1.335", 4), ("2.2.0-beta.1", 4), ("10.0.0", 4)],
    ],
)
def test_only_the_events_that_the_version_knows_are_written(path, version, newer):
    install(version)
    shown = run("connect")
    assert written(path) == {*LONG_STANDING, *NEWER[:newer]} and faults() == []
    assert (f"left out: {', '.join(NEWER[newer:])}." in shown) == (newer < len(NEWER))


@pytest.mark.parametrize(
    "script", [None, "echo 2.1.358; exit 1", "echo 'Now using node 22.1.0'", r"printf '\377'", "exec /bin/sleep 60"]
)
def test_only_the_long_standing_events_are_written_if_it_cannot_be_asked(path, monkeypatch, script):
    monkeypatch.setattr(versions, "ANSWER_SECONDS", 1)
    if script:
        install_script(script)
    else:
        (Path.home() / "bin/claude").unlink()
    assert "could not be asked" in run("connect")
    assert written(path) == LONG_STANDING and faults() == []


def test_a_wrapper_may_print_lines_of_its_own(path):
    install_script(r"printf 'Now using node 22.1.0\n2.1.76 (Claude Code)\r\n'")
    run("connect")
    assert written(path) == {*LONG_STANDING, "PostCompact"}


@pytest.mark.parametrize("place", [".local/bin/claude", ".claude/local/claude"])
def test_the_oldest_installation_counts(path, place):
    install("2.1.76", place)
    assert f"2.1.76 at {Path.home() / place}" in run("connect")
    assert written(path) == {*LONG_STANDING, "PostCompact"}


@pytest.mark.parametrize("version", ["1.0.128", "2.1.9", "2.1.62"])
def test_a_version_without_http_hooks_is_refused(path, version):
    install(version)
    with pytest.raises(CommandError, match=f"{version} .* has no HTTP hooks"):
        run("connect")
    assert not path.exists() and not Token.objects.exists()


@pytest.mark.parametrize(
    ("version", "unknown"), [("2.1.100", ["Interrupt"]), ("2.1.63", NEWER), ("of no known number", NEWER)]
)
@pytest.mark.parametrize("repair", [True, False])
def test_a_file_with_unknown_events_is_found_repaired_and_restored(path, version, unknown, repair):
    path.write_text(original := json.dumps(THEIRS, indent=3))
    run("connect")  # every event, as 0.1.0 wrote for any version
    install(version)
    (fault,) = faults()
    assert [name for name in NEWER if name in fault] == unknown and "permission rules" in fault
    if repair:
        assert "Remove the hooks" in run("connect")
        assert (
            written(path) == set(versions.EVENTS_SINCE) - set(unknown) and faults() == [] and Token.objects.count() == 1
        )
    run("disconnect")
    assert path.read_text() == original


def test_disconnect_removes_unknown_events_from_a_file_that_was_changed_since(path):
    run("connect")
    hooks = json.loads(path.read_text())["hooks"]
    edit(path, hooks={**hooks, "OfALaterRelease": hooks["Stop"], "Theirs": None})
    install("2.1.63")
    run("disconnect")
    assert json.loads(path.read_text()) == {"hooks": {"Theirs": None}}


def test_connect_takes_its_hooks_away_from_a_version_without_http_hooks(path):
    path.write_text(original := json.dumps(THEIRS))
    run("connect")
    install("2.1.30")
    assert "has no HTTP hooks" in faults()[0] and "has no HTTP hooks" in run("connect")
    assert path.read_text() == original and Token.objects.get().revoked_at


def test_after_an_update_doctor_only_warns_of_the_new_events(path):
    install("2.1.100")
    run("connect")
    install("2.1.358")
    assert faults() == [] and "These hooks are missing: Interrupt." in [finding.detail for finding in diagnose()]
    run("connect")
    assert written(path) == set(versions.EVENTS_SINCE)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can write another user's file")
def test_under_sudo_the_file_stays_its_owners(path):
    path.write_text("{}")
    os.chown(path, 1234, 1234)
    for command in ("connect", "disconnect"):
        run(command)
        assert (path.stat().st_uid, path.stat().st_gid) == (1234, 1234)


def test_the_log_is_sent_to_us_until_disconnect(path):
    path.write_text(json.dumps(THEIRS))
    assert "OpenTelemetry log" in run("connect")
    env = json.loads(path.read_bytes())["env"]
    assert env["OTEL_EXPORTER_OTLP_LOGS_ENDPOINT"].endswith("/api/v1/claude-code/logs")
    edit(path, env=env | {"OTEL_METRICS_EXPORTER": "otlp"})
    run("disconnect")
    kept = {"A": "é", "OTEL_METRICS_EXPORTER": "otlp", "CLAUDE_CODE_ENABLE_TELEMETRY": "1"}
    assert json.loads(path.read_bytes())["env"] == kept


@pytest.mark.parametrize("in_shell", [False, True])
@pytest.mark.parametrize("name", ["OTEL_LOGS_EXPORTER", "CLAUDE_CODE_ENABLE_TELEMETRY"])
def test_a_users_own_telemetry_is_left_alone(path, monkeypatch, name, in_shell):
    env = {} if in_shell else {name: "0"}
    if in_shell:
        monkeypatch.setenv(name, "0")
    path.write_text(json.dumps({"env": env}))
    assert "no tokens or cost" in run("connect")
    assert json.loads(path.read_bytes())["env"] == env
