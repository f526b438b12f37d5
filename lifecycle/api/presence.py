"""A socket that a source holds open. A closed one tells us at once what missed heartbeats take a minute to."""

import asyncio
import contextlib
import secrets
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qs

from channels.generic.websocket import WebsocketConsumer

from lifecycle import clock, db
from lifecycle.api.auth import token_from
from lifecycle.core.text import storable
from lifecycle.ledger import Ledger, health, writing
from lifecycle.models import Scope, Token

CHECK_TOKEN_SECONDS = 2

_WE_ARE_STOPPING = 1012


class PresenceConsumer(WebsocketConsumer):
    channel_layer_alias = "none"  # it hears from nobody but its own socket
    source_id: int | None = None

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        checking = asyncio.create_task(self._keep_checking())
        try:
            await super().__call__(scope, receive, send)
        finally:
            checking.cancel()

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

    def check_token(self, message: object = None) -> Token | None:
        """Return the socket's token, or close the socket if that no longer works."""
        token = token_from(self.authorization)
        if token and token.grants(Scope.INGEST):
            return token
        self.close()
        return None

    async def _keep_checking(self) -> None:
        """A source that sends no frames would otherwise keep its socket after its token is revoked."""
        while True:
            await asyncio.sleep(CHECK_TOKEN_SECONDS)
            if self.source_id:
                with contextlib.suppress(*db.OUTAGES):
                    await self.dispatch({"type": "check.token"})

    def _greet(self) -> bool:
        if not (token := self.check_token()):
            return False
        self.source_id = token.source_id
        self._write(lambda ledger: health.connected(ledger, self.name, self.boot))
        return True

    def _write(self, change: Callable[[Ledger], None]) -> None:
        if self.source_id:
            with writing(self.source_id, clock.now()) as ledger:
                change(ledger)
