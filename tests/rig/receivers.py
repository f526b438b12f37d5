"""Loopback receivers of alerts."""

import json
import socket
from email import message_from_bytes, policy

from aiohttp import web
from aiosmtpd.controller import Controller

from . import background


class Phone:
    """Takes what Apprise's `json://` and `ntfy://` post."""

    def __init__(self):
        self.received, self.status, self.headers = [], 200, {}
        self.is_flaky, self._refused = False, set()  # a flaky one refuses each alert once
        self.port = background.serve(self._take)
        self.url = f"json://127.0.0.1:{self.port}/s3cret-path"

    async def _take(self, request):
        if self.is_flaky and (body := await request.read()) not in self._refused:
            self._refused.add(body)
            return web.Response(status=503)
        if self.status == 200:
            self.received.append(json.loads(await request.read()))
        return web.json_response({}, status=self.status, headers=self.headers)

    def titles(self):
        return [alert["title"] for alert in self.received]


class Mailbox:
    def __init__(self):
        self.received = []
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self._server = Controller(self, "127.0.0.1", port, server_hostname="localhost", ready_timeout=30)
        self.url = f"mailto://127.0.0.1:{port}?from=bot@example.com&to=ops@example.com"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        self.received.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop()
