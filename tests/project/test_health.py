"""`/healthz` and `doctor` tell the truth about real faults, and the service recovers from them."""

import contextlib
import select
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest

from tests.rig import services
from tests.rig.agent import key
from tests.rig.background import eventually
from tests.rig.discord import Discord
from tests.rig.model import Model
from tests.rig.product import Product

PATIENCE = 40


@pytest.fixture(scope="module")
def product(tmp_path_factory):
    command = [sys.executable, "-m", "tests.rig.faulty"]
    product = Product(tmp_path_factory.mktemp("faulty"), Discord(), Model(), command=command)
    yield product
    product.kill()


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "home").mkdir()
    if (
        not shutil.which("mount")
        or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "none", folder]).returncode
    ):
        pytest.skip("needs the right to mount a tmpfs")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(folder):
    with contextlib.suppress(OSError):
        (folder / "filler").write_bytes(bytes(9 << 20))


def health(product):
    response = httpx.get(f"{product.url}/healthz", timeout=20, trust_env=False)
    return response.status_code, response.json()


def post_event(product):
    return product.ingest.post("/events", json={"events": [{"id": key(), "type": "thought", "turn": key()}]})


def answers(product):
    (turn := product.ask()).answer()
    return eventually(lambda: turn.reactions() == ["✅"], PATIENCE)


def fails_in_one_line(done, cause):
    return done.returncode == 1 and cause in done.stderr and done.stderr.count("\n") == 1


@pytest.mark.parametrize("part", ["worker", "periodic", "publisher", "check_deadlines"])
def test_a_part_that_raises_is_reported_and_starts_again(product, part):
    (switch := Path(product.env["OPENCLAW_WEB_HOME"]) / f"fail-{part}").touch()
    assert eventually(lambda: part in health(product)[1]["status"], PATIENCE) and health(product)[0] == 503
    switch.unlink()
    assert eventually(product.healthy, PATIENCE) and answers(product)


def test_uploads_that_stop_half_way_time_out_and_hold_up_nobody(product):
    head = "POST /api/v1/events HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 9000\r\n"
    head += f"Authorization: {product.ingest.headers['Authorization']}\r\n\r\n{{"
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(socket.create_connection(("127.0.0.1", product.port), 30)) for _ in range(30)]
        for client in clients:
            client.sendall(head.encode())
        assert post_event(product).status_code == 202
        assert select.select(clients, [], [], 0)[0] == []
        assert {client.makefile("rb").read()[:12] for client in clients} == {b"HTTP/1.1 408"}


def test_doctor_fails_as_soon_as_the_service_is_dead(product):
    assert "ok    Service" in product.run("doctor").stdout
    product.kill()
    done = product.run("doctor")
    product.start()
    assert done.returncode == 1 and "FAIL  Service" in done.stdout


def test_a_full_disk_is_named_until_there_is_room_again(small_disk, model):
    product = Product(small_disk.parent, Discord(), model)
    try:
        fill(small_disk)
        assert eventually(lambda: post_event(product).status_code == 503, PATIENCE)
        assert health(product) == (503, {"status": "the disk is full"})
        done = product.run("doctor")
        assert done.returncode == 1 and "FAIL  Disk" in done.stdout and "Traceback" not in done.stderr
        (small_disk / "filler").unlink()
        assert eventually(product.healthy, PATIENCE) and answers(product)
    finally:
        product.kill()


@pytest.mark.skipif(sys.platform != "linux", reason="sets another process's limits")
def test_a_disk_that_refuses_writes_is_named_though_it_has_room(tmp_path, model):
    product = Product(tmp_path, Discord(), model)
    try:
        largest = (tmp_path / "home/openclaw-web.sqlite3-wal").stat().st_size + 200_000
        product.process.root.rlimit(psutil.RLIMIT_FSIZE, (largest, psutil.RLIM_INFINITY))
        assert eventually(lambda: post_event(product).status_code == 503, PATIENCE)
        assert health(product) == (503, {"status": "the database's disk is refusing writes"})
    finally:
        product.kill()


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_backup_to_a_full_disk_fails_in_one_line_and_leaves_nothing(product, small_disk, database):
    if database == "postgres" and services.missing():
        pytest.skip(f"needs {services.missing()}")
    fill(small_disk)
    with services.Services(durable=False) if database == "postgres" else contextlib.nullcontext() as servers:
        done = product.run("backup", str(small_disk / "backup"), env=servers.fresh() if servers else {})
    assert fails_in_one_line(done, "disk is full"), done.stderr
    assert [file.name for file in small_disk.iterdir()] == ["filler"]


@pytest.mark.parametrize("secret_key", ["", "given"])
def test_serving_from_a_read_only_home_fails_in_one_line(product, small_disk, secret_key):
    env = {"OPENCLAW_WEB_HOME": str(small_disk), "OPENCLAW_WEB_SECRET_KEY": secret_key}
    product.command("token", "first", "--scope", "read", env=env)
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    done = product.run("serve", "--port", "0", env=env)
    assert fails_in_one_line(done, "Read-only file system"), done.stderr


@pytest.mark.skipif(services.missing(), reason=f"needs {services.missing()}")
def test_a_frozen_postgres_gives_503_until_it_thaws(tmp_path, model):
    with services.Services(durable=False) as servers:
        product = Product(tmp_path, Discord(), model, servers.fresh())
        postmaster = psutil.Process(int((servers.folder / "data/postmaster.pid").read_text().split()[0]))
        postmaster.suspend()
        frozen = [postmaster, *postmaster.children()]
        try:
            try:
                for process in frozen:
                    process.suspend()
                assert {post_event(product).status_code for _ in range(20)} == {503}
                assert health(product)[0] == 503
            finally:
                for process in frozen:
                    process.resume()
            assert eventually(product.healthy, PATIENCE) and answers(product)
        finally:
            product.kill()
