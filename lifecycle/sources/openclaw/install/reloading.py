"""Changes the config of a running gateway so that it keeps answering.

OpenClaw 2026.9.6 can block itself when one write changes both its plugins and a channel. The plugin reload holds back
new runs until the whole reload is over, while the channel restart waits for all work to finish. A message that comes
between the two counts as work and cannot start, so nobody is answered until the wait times out after five minutes.
The bridge is not counted as work. Written one after the other, the two changes cannot block each other.
"""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from time import monotonic, sleep
from typing import Any

from lifecycle.sources.openclaw.install.config import Config, FileTexts, state_folder

IDLE_SECONDS = 30
RUNS_END_SECONDS = 120
RELOAD_SECONDS = 180
CONNECT_SECONDS = 45
CALL_SECONDS = 60
CALL_TRIES = 8

BUSY = "The gateway is busy, and keeps answering. It restarts its channels once it is idle, or in five minutes."


class GatewayError(Exception):
    """Says why we cannot tell that the gateway has taken up its new config."""


def may_be_running() -> bool:
    return bool(_lock_files())


def _is_running() -> bool:
    return any(map(_is_held, _lock_files()))


def _lock_files() -> list[Path]:
    """A gateway holds these in its state folder. One that was killed leaves them behind."""
    return list(state_folder().glob("tmp/openclaw*/gateway.*.lock"))


def _is_held(lock: Path) -> bool:
    try:
        os.kill(json.loads(lock.read_bytes())["pid"], 0)  # signal 0 only checks that the process exists
    except (OSError, ValueError, KeyError, TypeError):
        return False
    return True


def wait_for_runs(ignored: int = 0) -> int:
    """Wait until the gateway has only `ignored` runs, since a reload of its plugins aborts them. Return how many."""
    runs = 0
    if _is_running():
        with suppress(GatewayError):  # `save` will meet the same fault, and explains it
            for _ in _polls(RUNS_END_SECONDS):
                runs = _call("gateway.restart.preflight").get("counts", {}).get("embeddedRuns", 0)
                if runs <= ignored:
                    break
    return runs


def save(config: Config, plugins_only: FileTexts) -> str:
    """Save the config, with the changes to its plugins first. Return what the operator still has to know, if any."""
    advice = ""
    if config.changed_files() and may_be_running():
        try:
            advice = _save_in_two_steps(config, plugins_only)
        except GatewayError as error:
            advice = f"{error} If it is running, run `openclaw gateway restart`."
    config.save()
    return advice


def _save_in_two_steps(config: Config, plugins_only: FileTexts) -> str:
    if config.get("gateway", "reload", "mode") == "off":
        raise GatewayError("The gateway is set not to reload its config.")
    if not _is_running():
        raise GatewayError("The gateway does not seem to be running.")
    revision = _call("config.get").get("appliedConfigHash")
    _wait_until_idle()
    if config.save(plugins_only):
        revision = _wait_until_applied(revision, may_defer=False)
    if config.save():
        if _wait_until_applied(revision, may_defer=True) is None:
            return BUSY
        return _wait_until_connected()
    return ""


def _wait_until_idle() -> None:
    """A background command can last for hours, so this gives up in the end."""
    for _ in _polls(IDLE_SECONDS):
        if _call("gateway.restart.preflight").get("safe"):
            return


def _wait_until_applied(previous: str | None, *, may_defer: bool) -> str | None:
    """Return the gateway's new revision, or None if it has put off restarting its channels."""
    for _ in _polls(RELOAD_SECONDS):
        hashes = _call("config.get")
        applied: str | None = hashes.get("appliedConfigHash")
        if applied != previous and applied == hashes.get("configRevisionHash"):
            return applied
        if may_defer and "reload is deferred" in str(_call("channels.status").get("statusIssues")):
            return None
    raise GatewayError(f"The gateway has not taken up its new config after {RELOAD_SECONDS} seconds.")


def _wait_until_connected() -> str:
    """A message that is written while its channel restarts may never reach the gateway."""
    offline: list[str] = []
    for _ in _polls(CONNECT_SECONDS):
        channels = _call("channels.status").get("channelAccounts", {})
        offline = [name for name, accounts in channels.items() if any(map(_is_connecting, accounts))]
        if not offline:
            return ""
    return f"The gateway has not reconnected to {', '.join(offline)} yet. See `openclaw channels status`."


def _is_connecting(account: dict[str, Any]) -> bool:
    is_in_use = bool(account.get("enabled") and account.get("configured"))
    return is_in_use and (not account.get("running") or account.get("connected") is False)


def _polls(seconds: float) -> Iterator[None]:
    deadline = monotonic() + seconds
    yield
    while monotonic() < deadline:
        sleep(1)
        yield


def _call(method: str) -> dict[str, Any]:
    """Ask the gateway through OpenClaw's own command, which knows its port and its credentials."""
    # The gateway keeps a launcher for its own version there.
    folders = os.pathsep.join([str(state_folder() / "tmp/agent-cli"), *os.get_exec_path()])
    if not (command := shutil.which("openclaw", path=folders)):
        raise GatewayError("The gateway cannot be asked whether it has reloaded, because `openclaw` is not on PATH.")
    words = [command, "gateway", "call", method, "--json"]
    for _ in range(CALL_TRIES):  # while it loads plugins, it answers nothing
        with suppress(OSError, ValueError, subprocess.SubprocessError):
            done = subprocess.run(
                words, stdin=subprocess.DEVNULL, capture_output=True, timeout=CALL_SECONDS, check=True
            )
            return dict(json.loads(done.stdout))
    raise GatewayError(f"The gateway did not answer `openclaw gateway call {method}`.")
