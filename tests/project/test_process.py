"""The real process: start-up, stopping, and the commands around it."""

import re
import signal
import stat
from pathlib import Path

import httpx
import pytest
from websockets.sync.client import connect

from openclaw_web import __version__
from tests.rig import services
from tests.rig.background import eventually
from tests.rig.discord import Discord, Fault
from tests.rig.product import Product

PATIENCE = 40


def answered(turn):
    return eventually(lambda: turn.reactions() == ["✅"] and len(turn.shown()) == 1, PATIENCE)


def test_the_defaults_are_private(product):
    home = Path(product.env["OPENCLAW_WEB_HOME"])
    assert stat.S_IMODE(home.stat().st_mode) == 0o700 and len((home / "secret-key").read_text()) > 50
    listening = [link.laddr.ip for link in product.process.root.net_connections() if link.status == "LISTEN"]
    assert listening == ["127.0.0.1"]


def test_a_body_of_unstated_length_is_read(product):
    body = iter([b'{"events": [{"id": "chunked", ', b'"type": "thought", "turn": "t"}]}'])
    assert product.ingest.post("/events", content=body).json()["accepted"] == 1
    assert product.ingest.post("/events", content=b" " * (20 << 20)).status_code == 413


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_being_stopped_in_a_send_loses_and_doubles_nothing(product, stop):
    turn = product.ask()
    product.discord.faults.append(Fault(turn.channel, "slow", match="All is", seconds=2))
    turn.answer()
    assert eventually(turn.shown, PATIENCE)
    product.process.root.send_signal(stop)
    assert product.process.root.wait(PATIENCE) == (0 if stop == signal.SIGTERM else -stop)
    product.start()
    assert answered(turn)


def test_a_closed_presence_socket_means_that_the_source_is_down(product):
    source = product.client("ingest")
    headers = {"Authorization": source.headers["Authorization"]}
    with connect(f"ws://127.0.0.1:{product.port}/ws/v1/presence?boot=1", additional_headers=headers, proxy=None):
        turn = product.ask(via=source)
    assert eventually(lambda: turn.reactions() == ["⚠️"], PATIENCE) and turn.status()["reason"] == "source_down"


@pytest.mark.parametrize(
    ("args", "env", "cause"),
    [
        (["worker"], {}, "needs REDIS_URL"),
        (["serve", "--port", "PORT"], {}, "Choose another with --port"),
        (["serve"], {"DATABASE_URL": "mysql://x"}, "DATABASE_URL must start with postgres://"),
        (["serve"], {"OPENCLAW_WEB_RETENTION_DAYS": "a month"}, "OPENCLAW_WEB_RETENTION_DAYS must be a whole number"),
        (["serve"], {"OPENCLAW_WEB_RETENTION_DAYS": "9999999"}, "from 0 to 100000"),
        (["serve"], {"OPENCLAW_WEB_LOG_LEVEL": "verbose"}, "OPENCLAW_WEB_LOG_LEVEL must be one of debug"),
        (["serve"], {"OPENCLAW_WEB_URL": "https://claw.example/claw"}, "OPENCLAW_WEB_URL must name a host and have no"),
        (["serve"], {"OPENCLAW_WEB_URL": "https://"}, "OPENCLAW_WEB_URL must name a host"),
        (["serve"], {"DATABASE_URL": "postgres://127.0.0.1:1"}, "DATABASE_URL must end in a database's name"),
        (["restore", __file__], {"OPENCLAW_WEB_HOME": "NEW"}, "not a readable openclaw-web backup"),
        (["restore", __file__], {}, "This database is in use"),
    ],
)
def test_a_mistake_is_named_without_a_traceback(product, tmp_path, args, env, cause):
    values = {"PORT": str(product.port), "NEW": str(tmp_path)}
    done = product.run(*(values.get(a, a) for a in args), env={name: values.get(v, v) for name, v in env.items()})
    assert done.returncode == 1 and cause in done.stderr and "Traceback" not in done.stderr


def test_a_backup_is_restored_into_a_new_home(product, tmp_path):
    product.ask()
    product.command("backup", file := str(tmp_path / "backup"))
    said = product.command("restore", file, env={"OPENCLAW_WEB_HOME": str(tmp_path / "new")})
    assert re.fullmatch(r"Restored (1 turn|([2-9]|\d\d+) turns)\.\n", said)


def test_the_version_is_ours(product):
    assert product.command("--version") == f"{__version__}\n"


def test_the_env_file_can_name_the_proxy(tmp_path, discord, model):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/.env").write_text("FORWARDED_ALLOW_IPS=127.0.0.2\n")
    product = Product(tmp_path, discord, model)
    try:
        product.ask()
        product.ask()
        with httpx.Client(transport=httpx.HTTPTransport(local_address="127.0.0.2")) as proxy:
            headers = {"Authorization": product.admin.headers["Authorization"], "X-Forwarded-Proto": "https"}
            page = proxy.get(f"{product.url}/api/v1/turns?limit=1", headers=headers).json()
        assert page["next"].startswith("https://")
    finally:
        product.kill()


def test_behind_tls_a_neighbour_can_still_export_traces_and_a_wrong_host_is_explained(tmp_path, discord, model):
    product = Product(tmp_path, discord, model, {"OPENCLAW_WEB_URL": "https://claw.example.com"})
    try:
        assert product.ingest.post(f"{product.url}/v1/traces", json={}).status_code == 200
        refused = product.admin.get(f"{product.url}/", headers={"Host": "other.example"})
        assert "OPENCLAW_WEB_URL" in refused.text and "ALLOWED_HOSTS" not in product.log.read_text()
    finally:
        product.kill()


def test_djangos_deployment_check_is_clean_behind_tls(product):
    assert "no issues" in product.command("check", "--deploy", env={"OPENCLAW_WEB_URL": "https://claw.example.com"})


@pytest.mark.skipif(services.missing(), reason=f"needs {services.missing()}")
def test_data_moves_whole_from_sqlite_to_postgres_and_back(product, tmp_path):
    turn = product.ask(visible_replies="message_tool_only")
    turn.tool(title="Read the notes")
    turn.answer("Unsent 😀")
    assert eventually(lambda: turn.reactions() == ["⚠️"], PATIENCE)
    product.command("backup", str(tmp_path / "first"))

    def seen(url):
        return [
            httpx.get(f"{url}/api/v1/{path}", params=query, headers=client.headers, trust_env=False).json()
            for client, path, query in (
                (product.admin, f"turns/{turn.status()['id']}", {}),
                (product.admin, f"settings/discord/{turn.channel}", {}),
                (product.ingest, "transcript", turn.chat),
            )
        ]

    with services.Services(durable=False) as servers:
        for backup, next_backup, stores in (("first", "second", servers.fresh()), ("second", "third", {})):
            (folder := tmp_path / f"from-{backup}").mkdir()
            env = {**stores, "OPENCLAW_WEB_HOME": str(folder / "home")}
            product.command("restore", str(tmp_path / backup), env=env)
            copy = Product(folder, Discord(), product.model, env)
            try:
                assert seen(copy.url) == seen(product.url)
                (fresh := copy.ask()).answer()
                assert answered(fresh)
                copy.command("backup", str(tmp_path / next_backup))
            finally:
                copy.process.kill()


@pytest.mark.parametrize(
    ("path", "status"), [("/nowhere", 404), ("/events", 401), ("/turns", 401), ("/docs", 403), ("/events/", 404)]
)
def test_a_post_with_a_bad_token_gets_its_error_as_json(product, path, status):
    response = product.ingest.post(path, headers={"Authorization": "Bearer wrong"})
    assert response.status_code == status and response.json()["detail"]
