"""Passes a bot's calls on to a platform, keeps what came of them, and spoils a send when told to."""

import json
import re
from dataclasses import dataclass
from urllib.parse import unquote_plus

import aiohttp
from aiohttp import web
from yarl import URL

from . import background

NOT_PASSED_ON = {"host", "connection", "content-length", "content-encoding", "transfer-encoding", "accept-encoding"}


@dataclass
class Call:
    request: str  # the method, path and body, decoded
    accepted: bool


class Relay:
    def __init__(self, api_url):
        self.api, self.calls = URL(api_url), []
        self.faults = {}  # words of a request: "fail" to answer 503 in the platform's place, or "drop" its response
        self.url = f"http://127.0.0.1:{background.serve(self.handle)}{self.api.path}"

    def accepted(self, words):
        spellings = words, json.dumps(words).strip('"')
        requests = [call.request for call in list(self.calls) if call.accepted]
        return [request for request in requests if any(spelling in request for spelling in spellings)]

    async def handle(self, request):
        body = await request.read()
        text = unquote_plus(f"{request.method} {request.raw_path} {body.decode()}")
        text = re.sub(r"/bot[^/]+/", "/", text)  # Telegram's token, which a failing test would print
        fault = next((self.faults.pop(words) for words in list(self.faults) if words in text), None)
        if fault == "fail":
            return web.Response(status=503)
        url = URL(f"{self.api.origin()}{request.raw_path}", encoded=True)
        async with aiohttp.request(request.method, url, data=body or None, headers=passed_on(request)) as response:
            answer = await response.read()
        refused = response.status >= 300 or b'"ok":false' in answer.replace(b" ", b"")
        self.calls.append(Call(text, not refused))
        if fault == "drop":
            request.transport.abort()
        return web.Response(status=response.status, body=answer, headers=passed_on(response))


def passed_on(message):
    return {name: value for name, value in message.headers.items() if name.lower() not in NOT_PASSED_ON}
