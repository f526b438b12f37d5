"""`connect` and `disconnect` beside a running gateway, whose command line is played by a small script."""

import itertools
import json
import os
import sys

import pytest
from django.core.management import CommandError

from lifecycle.core.events import Batch
from lifecycle.ledger.entrance import ingest
from lifecycle.models import Token
from lifecycle.sources import retiring
from lifecycle.sources.openclaw.install import reloading
from tests.openclaw.installation import BY_HAND

# It takes up a new config on the second time of asking, and writes down each version that it took up.
COMMAND = """\
import json, pathlib, sys
state = pathlib.Path(__file__).parents[2]
file, config, method = state / "gateway.json", (state / "openclaw.json").read_text(), sys.argv[3]
gateway = json.loads(file.read_text())
gateway["calls"].append(method)
changes_channel = ("ackReaction" in config) != ("ackReaction" in gateway["applied"][-1])
deferred = gateway.get("busy") and changes_channel
if method == "config.get" and config != gateway["applied"][-1] and not (deferred or gateway.get("frozen")):
    if gateway.pop("noticed", False):
        gateway["applied"].append(config)
    else:
        gateway["noticed"] = True
file.write_text(json.dumps(gateway))
account = {"enabled": True, "configured": True, "running": True, "connected": not gateway.get("offline")}
print(json.dumps({
    "safe": not gateway.get("busy"),
    "counts": {"embeddedRuns": int(gateway["calls"].count(method) <= gateway.get("running_for", 0))},
    "configRevisionHash": config,
    "appliedConfigHash": gateway["applied"][-1],
    "channelAccounts": {"discord": [account]},
    "statusIssues": [{"message": "Channel configuration reload is deferred"}] if deferred else [],
}))
sys.exit(gateway.get("exit", 0) or int(len(gateway["calls"]) in gateway.get("unanswered", [])))
"""


@pytest.fixture
def gateway(openclaw, monkeypatch):
    """Call it to start the gateway in some state. It returns a function that reads that state."""
    monkeypatch.setattr(reloading, "sleep", lambda seconds: None)
    monkeypatch.setattr(reloading, "monotonic", itertools.count(step=20).__next__)
    for folder in ("agent-cli", "openclaw-1000"):
        (openclaw.folder / "tmp" / folder).mkdir(parents=True)
    openclaw.write({"pid": os.getpid()}, "tmp/openclaw-1000/gateway.state.lock")
    openclaw.write(f"#!{sys.executable} -S\n{COMMAND}", "tmp/agent-cli/openclaw")
    (openclaw.folder / "tmp/agent-cli/openclaw").chmod(0o700)

    def start(config=BY_HAND, **state):
        openclaw.write(config)
        openclaw.write({"calls": [], "applied": [config], **state}, "gateway.json")
        return lambda: json.loads((openclaw.folder / "gateway.json").read_text())

    return start


def test_the_plugins_and_the_channels_are_never_changed_in_one_reload(openclaw, gateway):
    state = gateway(unanswered=[4])  # it is loading the plugins
    shown = openclaw.connect() + openclaw.disconnect()
    versions = [("openclaw-web" in text, "ackReaction" in text) for text in state()["applied"]]
    assert versions == [(False, False), (True, False), (True, True), (False, True), (False, False)]
    assert state()["applied"][-1] == BY_HAND
    assert "to be idle" in shown and "gateway restart" not in shown


@pytest.mark.parametrize(
    ("state", "advice"),
    [
        ({"busy": True}, "busy, and keeps answering"),
        ({"offline": True}, "has not reconnected to discord"),
        (
            {"frozen": True},
            "has not taken up its new config after 180 seconds. If it is running, run `openclaw gateway",
        ),
        ({"exit": 1}, "did not answer"),
        ({"config": BY_HAND.replace("  meta:", "  gateway: { reload: { mode: 'off' } }, meta:")}, "set not to reload"),
    ],
)
def test_a_reload_that_does_not_finish_is_explained_and_the_config_is_whole(openclaw, gateway, state, advice):
    gateway(**state)
    assert advice in openclaw.connect()
    assert "Nothing needs to change" in openclaw.connect()


def test_connect_waits_for_a_run_to_end(openclaw, gateway):
    state = gateway(running_for=3)
    openclaw.connect()
    assert state()["calls"][:5] == [*["gateway.restart.preflight"] * 4, "config.get"]


def test_connect_changes_nothing_while_a_reload_would_abort_a_run(openclaw, gateway):
    gateway(running_for=1000)
    with pytest.raises(CommandError, match="still has 1 run going, so nothing was changed"):
        openclaw.connect()
    assert (openclaw.folder / "openclaw.json").read_text() == BY_HAND
    assert not Token.objects.exists() and not list(openclaw.folder.glob("*bridge"))


@pytest.mark.parametrize(("reason", "polls"), [("retry", 4), ("approval", 1)])
def test_disconnect_lets_a_run_end_before_it_closes_turns_unless_the_run_awaits_approval(
    openclaw, gateway, monkeypatch, reason, polls
):
    gateway()
    openclaw.connect()
    state, calls_by_then = gateway((openclaw.folder / "openclaw.json").read_text(), running_for=3), []
    request = {"id": "1", "type": "message.received", "turn": "t", "text": "Hi"}
    wait = {"id": "2", "type": "waiting", "turn": "t", "on": reason}
    ingest(Token.objects.get(), Batch.model_validate({"events": [request, wait]}).events)
    monkeypatch.setattr(retiring, "retire", lambda name: calls_by_then.extend(state()["calls"]))
    openclaw.disconnect()
    assert calls_by_then == ["gateway.restart.preflight"] * polls


def test_a_lock_that_a_killed_gateway_left_is_not_waited_on(openclaw, gateway):
    state = gateway()
    openclaw.write({"pid": 2**22 + 1}, "tmp/openclaw-1000/gateway.state.lock")  # above the highest possible
    assert "does not seem to be running" in openclaw.connect()
    assert (state()["calls"], openclaw.get("channels.discord.ackReaction")) == ([], "")


def test_it_waits_for_a_busy_gateway_before_the_first_write(openclaw, gateway):
    state = gateway(busy=True)
    openclaw.connect()
    assert state()["calls"][1:5] == ["config.get", *["gateway.restart.preflight"] * 2, "config.get"]
