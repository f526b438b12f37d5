"""`rediss://`, against a real Redis that speaks only TLS. Its certificate names `localhost`."""

import json
import os
import shutil
import subprocess
from urllib.parse import quote

import pytest
from django.core.exceptions import ImproperlyConfigured

from openclaw_web import redis_url
from tests.rig.background import eventually, free_port
from tests.rig.process import Process
from tests.rig.product import COMMAND, Product

pytestmark = pytest.mark.skipif(
    not (shutil.which("redis-server") and shutil.which("openssl")), reason="needs redis-server and openssl"
)

PASSWORD = "semi;colon"
TRY_EACH_CLIENT = """
import asyncio, json
from channels.layers import get_channel_layer
from openclaw_web.celery import app
from openclaw_web.doctor.service import queue

def outcome(connect):
    try:
        connect()
    except Exception as error:
        return str(error)
    return "connected"

print(json.dumps({
    "publisher": outcome(lambda: app.connection_for_write().ensure_connection(max_retries=0)),
    "worker": outcome(lambda: app.connection_for_read().ensure_connection(max_retries=0)),
    "layer": outcome(lambda: asyncio.run(get_channel_layer().group_send("group", {}))),
    "doctor": " ".join(f"{finding.detail} {finding.fix}" for finding in queue()).strip(),
}))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds two CAs, and a certificate that the first has signed."""
    folder = tmp_path_factory.mktemp("tls files")

    def certificate(name, *options):
        key = "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"
        command = ["openssl", "req", "-x509", *key, "-subj", f"/CN={name}", "-out", f"{name}.pem", *options]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    for name in ("ca", "other-ca"):
        certificate(name, "-addext", "keyUsage=keyCertSign")
    certificate("redis", "-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=DNS:localhost")
    return folder


@pytest.fixture(scope="module")
def address(folder):
    """Makes a URL from a host and a query, in which `@` stands for the folder."""
    port, log = free_port(), folder / "redis.log"
    tls = f"--tls-port {port} --tls-cert-file redis.pem --tls-key-file redis.key --tls-ca-cert-file ca.pem"
    options = f"--port 0 --bind 127.0.0.1 {tls} --tls-auth-clients optional --requirepass {PASSWORD}"
    server = Process(["redis-server", *options.split(), "--save", ""], log, cwd=folder)
    try:
        assert eventually(lambda: "Ready to accept" in log.read_text(), 20), log.read_text()
        yield lambda host, query: f"rediss://:{PASSWORD}@{host}:{port}/1?{query.replace('@', quote(f'{folder}/'))}"
    finally:
        server.kill()


def outcomes(url):
    command = [*COMMAND, "shell", "--no-imports", "-c", TRY_EACH_CLIENT]
    done = subprocess.run(command, env=os.environ | {"REDIS_URL": url}, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("host", "query", "cause"),
    [
        ("localhost", "", "certificate verify failed"),
        ("localhost", "ssl_ca_certs=@other-ca.pem", "certificate verify failed"),
        ("localhost", "ssl_cert_reqs=CERT_OPTIONAL", "certificate verify failed"),
        ("127.0.0.1", "ssl_ca_certs=@ca.pem", "mismatch"),
    ],
)
def test_no_client_talks_to_a_server_that_it_cannot_verify(address, host, query, cause):
    found = outcomes(address(host, query))
    assert all(cause in outcome for outcome in found.values()), found
    assert "ssl_ca_certs=" in found["doctor"] and PASSWORD not in found["doctor"]


@pytest.mark.parametrize(
    ("host", "query", "doctor"),
    [
        ("localhost", "ssl_ca_certs=@ca.pem&ssl_cert_reqs=CERT_REQUIRED", "Redis answers."),
        ("localhost", "ssl_ca_certs=@ca.pem&ssl_certfile=@redis.pem&ssl_keyfile=@redis.key", "Redis answers."),
        ("127.0.0.1", "ssl_ca_certs=@ca.pem&ssl_check_hostname=0", "not verified"),
        ("127.0.0.1", "ssl_cert_reqs=none", "not verified"),
    ],
)
def test_every_client_follows_the_options(address, host, query, doctor):
    found = outcomes(address(host, query))
    assert doctor in found.pop("doctor") and set(found.values()) == {"connected"}, found


def test_a_turn_is_answered_with_a_ca_of_ones_own(address, tmp_path, discord, model):
    product = Product(tmp_path, discord, model, {"REDIS_URL": address("localhost", "ssl_ca_certs=@ca.pem")})
    try:
        (turn := product.ask()).answer()
        assert eventually(lambda: turn.reactions() == ["✅"], 40) and "WARNING" not in product.log.read_text()
    finally:
        product.kill()


def test_the_log_names_a_certificate_that_fails_and_events_are_still_taken(address, tmp_path, discord, model):
    product = Product(tmp_path, discord, model, {"REDIS_URL": address("localhost", "")})
    try:
        turn = product.ask()
        assert eventually(lambda: "certificate verify failed" in product.log.read_text(), 40) and turn.status()
        assert "colon" not in product.log.read_text()
    finally:
        product.kill()


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("rediss://localhost?ssl_cert_reqs=require", "ssl_cert_reqs must be required or none, not 'require'"),
        ("rediss://localhost?ssl_check_hostname=maybe", "ssl_check_hostname must be true or false"),
        ("rediss://localhost?ssl_ca_certs=/no/such.pem", "cannot read /no/such.pem: No such file"),
        (f"rediss://localhost?ssl_ca_certs={__file__}", "holds no certificate"),
        ("redis://localhost?ssl_cert_reqs=required", "must start with rediss://"),
    ],
)
def test_a_mistake_in_the_options_is_named(url, cause):
    with pytest.raises(ImproperlyConfigured, match=cause):
        redis_url.with_tls_options(url)
