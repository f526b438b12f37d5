"""`service`, against stand-ins for the service managers' commands, and the heartbeat for an outside monitor."""

import io
import logging
import os
import plistlib
import shutil
import subprocess

import pytest
from aiohttp import web
from django.core.management import CommandError, call_command

from lifecycle import environment
from openclaw_web import health, tasks
from openclaw_web.autostart import launchd, systemd
from openclaw_web.management.commands import service as command
from tests.rig import background
from tests.rig.product import COMMAND, Product

# Keeps its state, and a line for each call, in its own folder.
STAND_IN = """#!/bin/sh
cd "${0%/*}"
echo "${0##*/} $*" >> calls
if [ -e "refuse-${0##*/}" ]; then echo "Access denied" >&2; exit 1; fi
case "$*" in
  *restart*|bootstrap*) : > running ;;
  *disable*|bootout*) /bin/rm running ;;
  *show*) if [ -e running ]; then echo running; else echo dead; fi ;;
  print*) [ -e running ] && echo "state = running" ;;
esac
"""


@pytest.fixture
def programs(tmp_path, monkeypatch):
    (folder := tmp_path / "bin").mkdir()
    for name in ("systemctl", "loginctl", "launchctl"):
        (folder / name).write_text(STAND_IN)
        (folder / name).chmod(0o755)
    (home := tmp_path / 'my "100%" $home').mkdir()
    for name, value in {"PATH": folder, "HOME": tmp_path, "XDG_CONFIG_HOME": "", "OPENCLAW_WEB_HOME": home}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(systemd, "SYSTEM_UNITS", tmp_path / "system")
    monkeypatch.setattr(launchd, "DAEMONS", tmp_path / "daemons")
    return folder


def be(monkeypatch, platform, user):
    monkeypatch.setattr(command, "sys", type("System", (), {"platform": platform}))
    monkeypatch.setattr(os, "geteuid", lambda: user)


def service(*args):
    call_command("service", *args, stdout=(out := io.StringIO()))
    return out.getvalue()


@pytest.mark.parametrize(
    ("platform", "user", "file", "call"),
    [
        ("linux", 0, "system/openclaw-web.service", "systemctl enable openclaw-web.service"),
        ("linux", 501, ".config/systemd/user/openclaw-web.service", "loginctl --no-ask-password enable-linger"),
        ("darwin", 0, "daemons/openclaw-web.plist", "launchctl bootstrap system "),
        ("darwin", 501, "Library/LaunchAgents/openclaw-web.plist", "launchctl bootstrap gui/501 "),
    ],
)
def test_install_status_and_uninstall(programs, tmp_path, monkeypatch, platform, user, file, call):
    be(monkeypatch, platform, user)
    with pytest.raises(CommandError, match="not installed"):
        service("status")
    service("install")
    service("install", "--port", "9123")
    assert "9123" in (tmp_path / file).read_text() and call in (programs / "calls").read_text()
    assert "is running" in service("status")
    (programs / "running").rename(programs / "stopped")
    with pytest.raises(CommandError, match="not running"):
        service("status")
    (programs / "stopped").rename(programs / "running")
    service("uninstall")
    assert not (tmp_path / file).exists() and not (programs / "running").exists()
    assert "not installed" in service("uninstall")


@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_installing_again_keeps_the_address(programs, monkeypatch, platform):
    be(monkeypatch, platform, 0)
    service("install", "--host", "::", "--port", "9123")
    before = service("install", "--print", "--host", "::", "--port", "9123")
    assert service("install", "--print") == before
    assert service("install", "--print", "--port", "9124") == before.replace("9123", "9124")


def test_the_shells_variables_go_into_the_env_file_and_nowhere_else(programs, tmp_path, monkeypatch):
    be(monkeypatch, "linux", 0)
    monkeypatch.setenv("SLACK_BOT_TOKEN_OPS", "hunter2hunter2")
    monkeypatch.setenv("SOMEONE_ELSES", "theirs")
    printed = service("install", "--print")
    assert not environment.stored() and not (programs / "calls").exists()
    printed += service("install") + (tmp_path / "system/openclaw-web.service").read_text()
    assert environment.stored()["SLACK_BOT_TOKEN_OPS"] == "hunter2hunter2" and "hunter2" not in printed
    assert "SOMEONE_ELSES" not in environment.stored()


def test_a_refusal_is_named(programs, tmp_path, monkeypatch):
    be(monkeypatch, "linux", 501)
    (programs / "refuse-systemctl").touch()
    with pytest.raises(CommandError, match="Access denied"):
        service("install")
    assert not (tmp_path / ".config").exists()
    (programs / "refuse-systemctl").rename(programs / "refuse-loginctl")
    assert "sudo loginctl enable-linger" in service("install")


ANALYZE = shutil.which("systemd-analyze")


@pytest.mark.skipif(not ANALYZE, reason="needs systemd-analyze")
@pytest.mark.parametrize("user", [0, 501])
def test_systemd_accepts_the_unit_and_reads_the_home_as_written(programs, tmp_path, monkeypatch, user):
    be(monkeypatch, "linux", user)
    (unit := tmp_path / "openclaw-web.service").write_text(service("install", "--print"))
    done = subprocess.run([ANALYZE, "verify", unit], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    dump = subprocess.run([ANALYZE, "verify", unit], capture_output=True, text=True, env={"SYSTEMD_LOG_LEVEL": "debug"})
    assert f"Environment: OPENCLAW_WEB_HOME={environment.home()}\n" in dump.stdout


def test_a_bad_variable_ends_with_the_status_that_is_not_restarted(programs, monkeypatch):
    def status_with(variables):
        env = {**variables, "OPENCLAW_WEB_HOME": str(environment.home()), "OPENCLAW_WEB_LOG_LEVEL": "loud"}
        return subprocess.run([*COMMAND, "serve"], env=env, capture_output=True).returncode

    be(monkeypatch, "linux", 0)
    lines = [line.split("=") for line in service("install", "--print").splitlines()]
    variables = {line[1]: line[2] for line in lines if line[0] == "Environment"}
    assert ["RestartPreventExitStatus", str(status_with(variables))] in lines
    be(monkeypatch, "darwin", 0)
    job = plistlib.loads(service("install", "--print").encode())
    assert (status_with(job["EnvironmentVariables"]), job["KeepAlive"]) == (0, {"SuccessfulExit": False})


class Monitor:
    def __init__(self):
        self.pings, self.status = 0, 200
        self.url = f"http://127.0.0.1:{background.serve(self.handle)}/ping/a-private-key"

    async def handle(self, request):
        self.pings += 1
        return web.Response(status=self.status)


def test_the_monitor_is_pinged_each_minute_while_all_is_well(world, settings, monkeypatch, caplog):
    monitor = Monitor()
    settings.HEARTBEAT_URL = monitor.url
    world.wait(190)
    assert monitor.pings == 3
    monitor.status = 404
    with caplog.at_level(logging.INFO):
        tasks.ping_monitor()
    assert "status 404" in caplog.text and "a-private-key" not in caplog.text
    monkeypatch.setattr(health, "checks", [lambda: "a thread is failing"])
    world.wait(190)
    assert monitor.pings == 4


def test_a_monitors_host_that_is_no_name_is_logged(world, settings, caplog):
    settings.HEARTBEAT_URL = "http://localhost..invalid/a-private-key"
    world.wait(1)
    tasks.ping_monitor()
    assert "cannot be fetched" in caplog.text and "a-private-key" not in caplog.text


def test_a_real_process_pings_at_start_up(tmp_path, discord, model):
    monitor = Monitor()
    product = Product(tmp_path, discord, model, {"OPENCLAW_WEB_HEARTBEAT_URL": monitor.url})
    try:
        assert background.eventually(lambda: monitor.pings, 90)
    finally:
        product.kill()
