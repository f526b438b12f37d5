"""Sockets go to Channels, and plain requests to Django."""

from typing import Any

from channels.routing import ProtocolTypeRouter, URLRouter
from django.urls import path, re_path

from feed.api.socket import FeedConsumer
from feed.pages.socket import PageConsumer
from lifecycle.api.presence import PresenceConsumer
from openclaw_web.handler import Handler

_sockets: list[Any] = [
    re_path("^ws/pages/(?P<path>.*)$", PageConsumer.as_asgi()),  # type: ignore[arg-type]
    path("ws/v1/feed", FeedConsumer.as_asgi()),  # type: ignore[arg-type]
    path("ws/v1/presence", PresenceConsumer.as_asgi()),  # type: ignore[arg-type]
]

router = ProtocolTypeRouter({"http": Handler(), "websocket": URLRouter(_sockets)})
