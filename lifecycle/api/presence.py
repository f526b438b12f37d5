"""A socket that a source holds open. A closed one tells us at once what missed heartbeats take a minute to."""

import secrets
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qs

from channels.generic.websocket import WebsocketConsumer

from lifecycle import clock
from lifecycle.api.auth import token_from
from lifecycle.core.text import storable
from lifecycle.ledger import Ledger, health, writing
from lifecycle.models import Scope

_WE_ARE_STOPPING = 1012


class PresenceConsumer(WebsocketConsumer):
    channel_layer_alias = "none"  # it hears from nobody but its own socket
    source_id: int | None = None

    def connect(self) -> None:
        self.authorization = dict(self.scope["headers"]).get(b"authorization", b"").decode("latin-1")
        self.boot = storable(parse_qs(self.scope["query_string"].decode("latin-1")).get("boot", [""])[0])[:255]
        self.name = secrets.token_hex(8)
        if self._greet():
            self.accept()

    def receive(self, text_data: str | None = None, bytes_data: bytes | None = None, **_: Any) -> None:
        self._greet()

    def disconnect(self, code: int) -> None:
        if code != _WE_ARE_STOPPING:
            self._write(lambda ledger: health.disconnected(ledger, self.name))

    def _greet(self) -> bool:
        token = token_from(self.authorization)
        if not (token and token.grants(Scope.INGEST)):
            self.close()
            return False
        self.source_id = token.source_id
        self._write(lambda ledger: health.connected(ledger, self.name, self.boot))
        return True

    def _write(self, change: Callable[[Ledger], None]) -> None:
        if self.source_id:
            with writing(self.source_id, clock.now()) as ledger:
                change(ledger)
