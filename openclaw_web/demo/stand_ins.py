"""A chat platform that keeps nothing, and a utility model that reads from the stories."""

import json
import os
import threading
import uuid
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from lifecycle.core.events import Chat
from lifecycle.work.proxies import Proxy
from narration import platforms
from narration.core.calls import Failure, PlatformError, Posted
from narration.core.reconciling import Style
from narration.platforms.base import ChatInfo, Outgoing, Platform
from openclaw_web.demo import script, stories

_NARRATIONS = {tool.title: tool.narration for story in stories.STORIES for tool in story.tools if tool.narration}


class Nowhere(Platform):
    """It refuses the first answer in one channel, so that there is one to retry, and stumbles in another."""

    title, limit, style, budgets = "The demo", 2000, Style(), ()

    def __init__(self) -> None:
        super().__init__("", "", "", Proxy())
        self._has_refused = self._has_stumbled = False

    async def send(self, chat: Chat, message: Outgoing) -> str:
        if not message.quiet and chat.channel == stories.RELEASES["channel"] and not self._has_refused:
            self._has_refused = True
            raise PlatformError(Failure.REFUSED, script.REFUSAL)
        if not message.quiet and chat.channel == stories.SUPPORT["channel"]:
            self._has_stumbled = not self._has_stumbled
            if self._has_stumbled:
                raise PlatformError(Failure.FAULT, "The platform answered with HTTP 502.")
        return str(uuid.uuid4().int >> 66)

    async def edit(self, chat: Chat, message_id: str, text: str) -> None: ...

    async def delete(self, chat: Chat, message_id: str) -> None: ...

    async def react(self, chat: Chat, message_id: str, emoji: str) -> None: ...

    async def unreact(self, chat: Chat, message_id: str, emoji: str) -> None: ...

    async def history(self, chat: Chat, since: datetime) -> list[Posted]:
        return []

    async def describe(self, chat: Chat) -> ChatInfo:
        return ChatInfo()

    async def identify(self) -> str:
        return self.title


class _Narrator(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        prompt = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]["content"]
        body = json.dumps({"choices": [{"message": {"role": "assistant", "content": _narrate(prompt)}}]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None: ...


def _narrate(prompt: str) -> str:
    step = prompt.rpartition("Current step: ")[2]
    if step.startswith("Work with sub-agents"):
        return "Waiting for its sub-agents, which are working on parts of the request."
    verb, _, rest = step.partition(" ")
    return _NARRATIONS.get(step) or f"{'Runn' if verb == 'Run' else verb.removesuffix('e')}ing {rest}."


def install() -> None:
    platforms.stand_ins.update(dict.fromkeys({story.chat["platform"] for story in stories.STORIES}, Nowhere()))
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Narrator)
    threading.Thread(target=server.serve_forever, name="demo narrator", daemon=True).start()
    os.environ["UTILITY_MODEL_URL"] = f"http://127.0.0.1:{server.server_port}/v1"
