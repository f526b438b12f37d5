"""Which proxy an outgoing call goes through. Client libraries differ on this, so we choose for all of them."""

from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import aiohttp_socks

from lifecycle import environment

VARIABLES = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY")  # each may be in lower case

# What aiohttp raises when a proxy cannot be reached or turns a call down. Such a call has not been made.
ERRORS = (
    aiohttp.ClientProxyConnectionError,
    aiohttp.ClientHttpProxyError,
    aiohttp_socks.ProxyError,
    aiohttp_socks.ProxyConnectionError,
    aiohttp_socks.ProxyTimeoutError,
)

_SCHEMES = {"http": "http", "https": "https", "socks": "socks5", "socks5": "socks5", "socks5h": "socks5"}
_PORTS = {"http": 80, "https": 443, "socks5": 1080}


@dataclass(frozen=True, slots=True)
class Proxy:
    """With no `url` and no `problem`, calls go direct. With a `problem`, none may be made."""

    url: str | None = field(default=None, repr=False)  # it may hold a password
    variable: str = ""
    problem: str = ""

    @property
    def http_url(self) -> str | None:
        """The value for aiohttp's `proxy`. It is None for SOCKS, which `connector` handles."""
        return self.url if self.url and self.url.startswith("http") else None

    def connector(self, **options: Any) -> aiohttp.TCPConnector:
        """Make a connector for aiohttp. Call this on the event loop that will use it."""
        if self.url and not self.http_url:
            return aiohttp_socks.ProxyConnector.from_url(self.url, rdns=True, **options)
        return aiohttp.TCPConnector(**options)


def choose(address: str, *own_variables: str) -> Proxy:
    """Return the proxy of the first of `own_variables` that is set, or else the standard variables' proxy."""
    for variable in own_variables:
        if value := environment.get(variable):
            return _parse(variable, value)
    try:
        target = urlsplit(address)
        host, port = target.hostname or "", target.port or _PORTS.get(target.scheme)
    except ValueError:
        return Proxy()  # the call fails by itself, and its error names the address
    if is_loopback(host) or any(_matches(entry, host, port) for entry in _standard("no_proxy")[1].split(",")):
        return Proxy()
    for name in f"{target.scheme}_proxy", "all_proxy":
        variable, value = _standard(name)
        if value:
            return _parse(variable, value)
    return Proxy()


def is_loopback(host: str) -> bool:
    return host == "localhost" or host.endswith(".localhost") or _is_within(host, "127.0.0.0/8") or host == "::1"


def _standard(name: str) -> tuple[str, str]:
    """The variable and its value. As with curl, the lower-case name wins."""
    variable = name if environment.get(name) else name.upper()
    return variable, environment.get(variable)


def _parse(variable: str, value: str) -> Proxy:
    unusable = Proxy(None, variable, f"{variable} must be the http://, https:// or socks5:// address of a proxy.")
    try:
        url = urlsplit(value if "://" in value else f"http://{value}")
        scheme = _SCHEMES[url.scheme]
        port = "" if url.port else f":{_PORTS[scheme]}"
    except (KeyError, ValueError):
        return unusable
    return Proxy(f"{scheme}://{url.netloc.removesuffix(':')}{port}", variable) if url.hostname else unusable


def _matches(entry: str, host: str, port: int | None) -> bool:
    """Whether an entry of NO_PROXY covers this host. It may be `*`, a domain, an address or a network."""
    entry = entry.strip().lower()
    name = entry.removesuffix(f":{port}").lstrip("*.").strip("[]")
    return entry == "*" or _is_within(host, entry) or (bool(name) and f".{host}".endswith(f".{name}"))


def _is_within(host: str, network: str) -> bool:
    try:
        return ip_address(host) in ip_network(network, strict=False)
    except ValueError:
        return False
