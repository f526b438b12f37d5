"""Where a webhook or an alert may point: anywhere but at a link-local address, where clouds keep their metadata."""

import socket
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address

import pydantic
from aiohttp import AddrInfoType
from django.core.exceptions import ValidationError

MAX_URL = 2000

_HTTP_URL = pydantic.TypeAdapter(pydantic.AnyHttpUrl)
_CARRIES_IPV4 = (IPv6Network("::ffff:0:0/96"), IPv6Network("64:ff9b::/96"))
_AWS_METADATA = IPv6Address("fd00:ec2::254")  # the one that is not in a link-local range


def is_link_local(host: str) -> bool:
    """Whether the host is a link-local address. A name is not: `open_socket` checks it once it is resolved."""
    try:
        address = ip_address(host.strip("[]"))
    except ValueError:
        return False
    if any(address in network for network in _CARRIES_IPV4):
        address = IPv4Address(address.packed[-4:])
    return address.is_link_local or address == _AWS_METADATA


def spells_link_local(host: str) -> bool:
    """`is_link_local`, for any way in which a URL can write an address."""
    try:
        return is_link_local(_HTTP_URL.validate_python(f"http://{host}").host or "")
    except pydantic.ValidationError:
        return is_link_local(host)


def checked_url(text: str) -> str:
    """Normalise the URL as a browser would, and raise a ValueError if it is invalid or link-local."""
    try:
        url = _HTTP_URL.validate_python(text)
    except pydantic.ValidationError:
        raise ValueError("must be an http:// or https:// URL") from None
    if is_link_local(url.host or ""):
        raise ValueError("must not be a link-local address")
    if len(str(url)) > MAX_URL:
        raise ValueError(f"must be at most {MAX_URL:,} characters")
    return str(url)


def validate_url(text: str) -> None:
    """`checked_url`, for Django's forms."""
    try:
        checked_url(text)
    except ValueError as error:
        raise ValidationError(f"This {error}.") from None


def open_socket(target: AddrInfoType) -> socket.socket:
    """Make a connection's socket, unless its resolved address is link-local. DNS may change after a URL is saved."""
    family, kind, protocol, _, address = target
    if is_link_local(str(address[0])):
        raise PermissionError(0, f"{address[0]} is a link-local address")
    return socket.socket(family, kind, protocol)
