"""Proxies and certificates, for every client that calls out."""

import asyncio
import shutil
import ssl
import subprocess
from urllib.parse import urlsplit

import pytest

from lifecycle.work import network, proxies
from narration import platforms
from narration.core.calls import Failure, PlatformError
from tests.narration.places import on
from tests.rig import background
from tests.rig.background import eventually, free_port
from tests.rig.proxy import Proxy

P, Q = "http://127.0.0.1:1", "socks5://127.0.0.1:2"


@pytest.fixture(autouse=True)
def no_proxy_variables(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def proxy(monkeypatch):
    """The stand-ins count as remote, so that the standard variables apply to them."""
    monkeypatch.setattr(proxies, "is_loopback", lambda host: False)
    return Proxy()


@pytest.fixture(scope="module")
def untrusted(tmp_path_factory):
    """The address of a server whose certificate no CA has signed."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    pem = tmp_path_factory.mktemp("tls") / "server.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    subprocess.run([*command.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    server = background.run(asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0, ssl=context))
    return f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"


def failure(place):
    with pytest.raises(PlatformError) as raised:
        platforms.call(platforms.bot(place.name, "").identify())
    assert raised.value.failure == Failure.UNREACHED
    return str(raised.value)


@pytest.mark.parametrize(
    ("variables", "address", "url"),
    [
        ({"HTTPS_PROXY": P, "ALL_PROXY": Q}, "https://a.example", P),
        ({"HTTPS_PROXY": P, "ALL_PROXY": Q}, "http://a.example", Q),
        ({"HTTPS_PROXY": P, "https_proxy": Q}, "https://a.example", Q),
        ({"HTTPS_PROXY": "127.0.0.1:1/"}, "https://a.example", P),
        ({"ALL_PROXY": "socks5h://me:pw@127.0.0.1"}, "https://a.example", "socks5://me:pw@127.0.0.1:1080"),
        ({"ALL_PROXY": Q}, "http://localhost:11434/v1", None),
        ({"ALL_PROXY": Q}, "http://[::1]:8065", None),
        ({"ALL_PROXY": Q, "NO_PROXY": "x, .Example"}, "https://a.example", None),
        ({"ALL_PROXY": Q, "NO_PROXY": "a.example:443"}, "https://a.example", None),
        ({"ALL_PROXY": Q, "NO_PROXY": "a.example:80,ample,"}, "https://a.example", Q),
        ({"ALL_PROXY": Q, "NO_PROXY": "192.0.2.0/24"}, "http://192.0.2.7", None),
        ({"ALL_PROXY": Q, "NO_PROXY": "*"}, "https://a.example", None),
        ({"ALL_PROXY": Q, "NO_PROXY": "*", "SLACK_PROXY": P}, "http://localhost", P),
    ],
)
def test_which_proxy_is_chosen(monkeypatch, variables, address, url):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert proxies.choose(address, "SLACK_PROXY").url == url


@pytest.mark.parametrize(
    ("variable", "scheme"), [("HTTP_PROXY", "http"), ("ALL_PROXY", "socks5"), ("{}_PROXY", "socks5h")]
)
def test_a_turn_goes_through_the_proxy(place, proxy, monkeypatch, variable, scheme):
    monkeypatch.setenv(variable.format(place.name.upper()), proxy.url(scheme))
    turn = place.ask()
    turn.answer()
    assert (turn.state(), set(proxy.ports)) == ("responded", {urlsplit(place.server.url).port})


def test_no_client_uses_a_proxy_that_was_not_chosen(place, proxy, monkeypatch):
    for variable, scheme in ("HTTP_PROXY", "http"), ("HTTPS_PROXY", "http"), ("ALL_PROXY", "socks4"):
        monkeypatch.setenv(variable, proxy.url(scheme))
    monkeypatch.setenv("NO_PROXY", "127.0.0.0/8")
    turn = place.ask()
    turn.answer()
    assert (turn.state(), proxy.ports) == ("responded", [])


@on("discord")
@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_discords_gateway_goes_through_the_proxy(place, proxy, monkeypatch, scheme):
    monkeypatch.setenv("ALL_PROXY", proxy.url(scheme))
    listening = network.start(platforms.bot("discord", "").listen(print, lambda: False))
    place.world.in_flight.clear()
    assert eventually(lambda: place.server.identifies) and proxy.ports
    listening.cancel()


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_the_utility_model_goes_through_the_proxy(world, proxy, monkeypatch, scheme):
    monkeypatch.setenv("ALL_PROXY", proxy.url(scheme))
    turn = world.ask(agent="narrated")
    turn.tool()
    world.wait(5)
    assert turn.narrations() and urlsplit(world.model.url).port in proxy.ports


@pytest.mark.parametrize("scheme", ["http", "socks5"])
@pytest.mark.parametrize("listening", [True, False])
def test_a_proxy_that_is_down_or_refuses_is_named(place, proxy, untrusted, monkeypatch, scheme, listening):
    proxy.refusing = True
    monkeypatch.setenv(f"{place.name.upper()}_API_URL", untrusted)
    monkeypatch.setenv("ALL_PROXY", proxy.url(scheme) if listening else f"{scheme}://127.0.0.1:{free_port()}")
    assert failure(place).endswith("could not be reached through the proxy in ALL_PROXY.")


@pytest.mark.parametrize("value", ["ftp://me:secret@127.0.0.1", "http://127.0.0.1:port", "socks5://"])
def test_a_proxy_that_cannot_be_used_is_named_and_not_bypassed(place, proxy, monkeypatch, value):
    monkeypatch.setenv("ALL_PROXY", value)
    assert failure(place) == "ALL_PROXY must be the http://, https:// or socks5:// address of a proxy."


@pytest.mark.parametrize("scheme", ["", "http", "socks5"])
def test_an_untrusted_certificate_is_named(place, proxy, untrusted, monkeypatch, scheme):
    monkeypatch.setenv(f"{place.name.upper()}_API_URL", untrusted)
    monkeypatch.setenv("ALL_PROXY", scheme and proxy.url(scheme))
    assert "certificate is not trusted: self" in failure(place) and "SSL_CERT_FILE" in failure(place)
