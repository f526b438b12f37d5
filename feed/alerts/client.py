"""Checks an Apprise URL, and sends one message to it. Apprise is large, so it is imported on first use."""

import logging
import re
import sys
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any
from urllib.parse import unquote

from feed.alerts.pacing import Message
from feed.webhooks import addresses
from lifecycle.core.redaction import MASK, redacted_excerpt
from lifecycle.core.text import storable

SEND_SECONDS = 20

_TYPES: dict[str, str] = {Message.OPENED: "failure", Message.REMINDER: "warning", Message.RECOVERED: "success"}
_URL_PART = re.compile(r"[^/:@?&=,#\s]{4,}")
# The link-local addresses that the current send was refused. None outside a send.
_barred: ContextVar[list[str] | None] = ContextVar("barred", default=None)


def load_library() -> None:
    """Import Apprise now, rather than later under a lock."""
    _service("json://localhost")


def checked_url(text: str) -> str:
    """Return the URL without the space around it. Raises ValueError, which never quotes it."""
    url = text.strip()
    if len(url) > addresses.MAX_URL:
        raise ValueError(f"must be at most {addresses.MAX_URL:,} characters")
    service = _service(url) if url.isprintable() and re.match(r"\w+://", url) else None
    if service is None:
        raise ValueError("must be a complete Apprise URL, such as ntfys://ntfy.sh/TOPIC or jsons://HOST/PATH")
    if any(addresses.spells_link_local(getattr(service, name, None) or "") for name in ("host", "smtp_host")):
        raise ValueError("must not be a link-local address")
    return url


def send(url: str, title: str, body: str, message: str = "") -> str:
    """Send plain text and wait. Return why it failed, without any part of the URL, or nothing if it worked."""
    barred: list[str] = []
    before = _barred.set(barred)
    try:
        if (service := _service(url)) is None:
            return "Apprise no longer understands this URL."
        notify_type = _TYPES.get(message, "info")
        with _apprise().Apprise(service).notify(body, title, notify_type, "text", timeout=SEND_SECONDS) as result:
            if result:
                return ""
            problem = " ".join(entry.message for entry in result.logs()) or "The service did not take the message."
    except Exception as error:  # a plugin may raise anything, and its message may quote the URL
        problem = f"The send failed with {type(error).__name__}."
    finally:
        _barred.reset(before)
    if barred:
        return "The URL leads to a link-local address."
    return redacted_excerpt(storable(_without_parts_of(url, problem)), 300)


def _service(url: str) -> Any:
    apprise = _apprise()
    name = "openclaw-web"
    asset = apprise.AppriseAsset(app_id=name, app_desc=name, app_url="", image_path_mask=False, http_redirects=False)
    asset.image_url_mask = asset.image_url_logo = ""  # or each alert would carry a picture from Apprise's own site
    try:
        with import_module("apprise.logger").quiet_logs():
            return apprise.Apprise.instantiate(url, asset)
    except Exception:  # some plugins' parsers raise on a malformed URL
        return None


@cache
def _apprise() -> ModuleType:
    import apprise

    # These libraries log URLs. Apprise's warnings are read from each result instead.
    for name in ("urllib3", "requests_oauthlib", "oauthlib"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    own_log = logging.getLogger("apprise")
    own_log.setLevel(logging.WARNING)
    own_log.propagate = False
    sys.addaudithook(_refuse_link_local)
    return apprise


def _refuse_link_local(event: str, arguments: tuple[Any, ...]) -> None:
    """Stop a send from connecting to a link-local address. As an audit hook, it covers every network library."""
    if event in ("socket.connect", "socket.sendto") and (barred := _barred.get()) is not None:
        address = arguments[1]
        if isinstance(address, tuple) and addresses.is_link_local(str(address[0])):
            barred.append(address[0])
            raise PermissionError(0, f"{address[0]} is a link-local address")


def _without_parts_of(url: str, text: str) -> str:
    rest = url.partition("://")[2]
    for part in sorted(set(_URL_PART.findall(f"{rest} {unquote(rest)}")), key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(part)}(?!\w)", MASK, text, flags=re.IGNORECASE)
    return text
