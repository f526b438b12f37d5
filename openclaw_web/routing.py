"""Sockets go to Channels. Plain requests go to Django on lasting threads, each of which keeps its connection."""

import io
from collections.abc import Iterable
from typing import Any

from a2wsgi import WSGIMiddleware
from channels.routing import ProtocolTypeRouter, URLRouter
from django.core.handlers.wsgi import WSGIHandler
from django.urls import path, re_path

from feed.api.socket import FeedConsumer
from feed.pages.socket import PageConsumer
from lifecycle.api.parsing import MAX_BODY
from lifecycle.api.presence import PresenceConsumer

REQUEST_THREADS = 12

_django = WSGIHandler()


def _handle(environ: Any, start_response: Any) -> Iterable[bytes]:
    if "HTTP_TRANSFER_ENCODING" in environ:  # Django reads no further than the stated length, and this has none
        body = environ["wsgi.input"].read(MAX_BODY + 1)
        environ.update({"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": str(len(body))})
    return _django(environ, start_response)


_sockets: list[Any] = [
    re_path("^ws/pages/(?P<path>.*)$", PageConsumer.as_asgi()),  # type: ignore[arg-type]
    path("ws/v1/feed", FeedConsumer.as_asgi()),  # type: ignore[arg-type]
    path("ws/v1/presence", PresenceConsumer.as_asgi()),  # type: ignore[arg-type]
]

router = ProtocolTypeRouter(
    {"http": WSGIMiddleware(_handle, workers=REQUEST_THREADS), "websocket": URLRouter(_sockets)}
)
