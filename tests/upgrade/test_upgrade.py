"""What a release stored opens whole today, and the work that it left unfinished carries on. See `record.py`."""

import json
import os
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import httpx
import pytest

from tests.rig import services
from tests.rig.background import eventually
from tests.rig.discord import Discord
from tests.rig.product import COMMAND, Product
from tests.upgrade.record import PASSWORD

PATIENCE = 60
NOTE = "⟦delivery note⟧"  # is not stored, so its wording may change
NO_SERVERS = {"DATABASE_URL": "", "REDIS_URL": ""}
BACK_THEN = [sys.executable, "-m", "tests.upgrade.back_then"]


@pytest.fixture(scope="module")
def servers():
    if services.missing():
        pytest.skip(f"needs {services.missing()}")
    with services.Services(durable=False) as servers:
        yield servers


def differences(old, new, where):
    """A later release may add fields, but may not drop or change one."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in old.items():
            yield from differences(value, new.get(name, "(missing)"), f"{where}.{name}")
    elif where.endswith(".activity_kinds") and new[: len(old)] == old:
        return  # the default takes in new kinds
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{where}[{index}]")
    elif old != new and not (str(old).startswith(NOTE) and str(new).startswith(NOTE)):
        yield f"{where}: {old!r} became {new!r}"


def agents_seen_by(product, username):
    with httpx.Client(base_url=product.url, trust_env=False) as browser:
        browser.get("/sign-in")
        form = {"username": username, "password": PASSWORD, "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
        browser.post("/sign-in", data=form)
        return [turn["agent"] for turn in browser.get("/api/v1/turns").json()["results"]]


@pytest.mark.parametrize(
    ("made_on", "what", "opened_on"),
    [
        ("sqlite", "home", "sqlite"),
        ("postgres", "home", "postgres"),
        ("sqlite", "backup", "sqlite"),
        ("sqlite", "backup", "postgres"),
        ("postgres", "backup", "sqlite"),
        ("postgres", "backup", "postgres"),
    ],
)
@pytest.mark.parametrize("version", ["0.1.0"])
def test_it_opens_whole_and_carries_on(request, tmp_path, model, version, made_on, what, opened_on):
    with tarfile.open(Path(__file__).with_name(f"{version}-{made_on}.tar.xz")) as archive:
        archive.extractall(recording := tmp_path / "recording", filter="data")
    known = json.loads((recording / "known.json").read_text())
    behind = time.time() - known["time"]
    env = {"OPENCLAW_WEB_HOME": str(tmp_path / "home"), "SECONDS_BEHIND": str(behind)}
    env |= request.getfixturevalue("servers").fresh() if opened_on == "postgres" else NO_SERVERS
    if what == "backup":
        subprocess.run([*COMMAND, "restore", recording / "backup"], env=os.environ | env, check=True)
    elif made_on == "sqlite":
        (recording / "home").rename(tmp_path / "home")
    else:
        load = [services.postgres_program("psql"), "-q", "-v", "ON_ERROR_STOP=1", "-f", recording / "dump.sql"]
        subprocess.run([*load, env["DATABASE_URL"]], stdout=subprocess.DEVNULL, check=True)
    discord = Discord()
    discord.reset(lambda: time.time() - behind)
    discord.messages.update(known["messages"])
    discord.reactions.update(known["reactions"])

    product = Product(tmp_path, discord, model, env, command=BACK_THEN)
    try:
        for scope, token in known["tokens"].items():
            getattr(product, scope).headers["Authorization"] = token
        changes = [
            change
            for scope, path, answer in known["readings"]
            for change in differences(answer, getattr(product, scope).get(path).json(), path)
        ]
        assert not changes, "\n".join(changes)
        assert agents_seen_by(product, "reader") == ["ops"]
        troubled = product.get("/turns", limit=200)["results"]
        troubled = {
            (f"turn.{turn['state']}", turn["id"]) for turn in troubled if turn["state"] in ("error", "undelivered")
        }
        opened = {(found["kind"], found["turn"]) for found in product.get("/incidents", state="open")["results"]}
        assert troubled and troubled <= opened
        for turn in product.get("/turns")["results"]:
            assert turn["id"] in [found["id"] for found in product.get("/turns", q=turn["request"][:100])["results"]]
            assert bool(turn["answered_at"]) == (turn["state"] == "responded")

        working, waiting = known["working"], known["waiting"]
        product.send(
            {"type": "subagent.finished", "turn": working["key"], "subagent": "s", "ok": True},
            {"type": "reply", "turn": working["key"], "text": "The second is cheaper."},
            {"type": "turn.finished", "turn": working["key"], "outcome": "ok"},
        )
        for turn, answer in ((waiting, "Held up by an outage"), (working, "1 tool call")):
            assert eventually(lambda turn=turn: discord.reactions[turn["message"]] == ["✅"], PATIENCE)
            assert eventually(lambda turn=turn: len(discord.shown(turn["channel"])) == 1, PATIENCE)
            assert answer in discord.shown(turn["channel"])[0]
        posted_in = {call["channel"] for call in discord.log if call["kind"] == "create"}
        assert posted_in == {working["channel"], waiting["channel"]}
        assert "Traceback" not in product.log.read_text()
    finally:
        product.kill()
