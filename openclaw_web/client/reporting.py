"""The client: it reports events, and reads what the service knows of a chat."""

import asyncio
import atexit
import contextlib
import json
import os
from dataclasses import asdict
from typing import Any
from urllib.parse import urlencode

from .blocks import Turn
from .outbox import Outbox, log
from .service import Service
from .values import Chat, Id, Message, fingerprint_of, outline_of, pieces_of

DEFAULT_URL = "http://127.0.0.1:8787"
READ_SECONDS = 1


class Client:
    """One for each process. It may be shared by threads and tasks."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        agent: str = "main",
        heartbeat: float | None = 10,
        backlog: int = 10_000,
        boot: str | None = None,
    ) -> None:
        """A script that is meant to end should pass `heartbeat=None`, or its end is reported as an outage."""
        url = url or os.environ.get("OPENCLAW_WEB_URL") or DEFAULT_URL
        token = token or os.environ.get("OPENCLAW_WEB_TOKEN") or ""
        if not token:
            log.warning("Set OPENCLAW_WEB_TOKEN to what `openclaw-web token NAME --scope ingest` prints.")
        self.agent = agent
        self._service = Service(url.strip(), token.strip())
        self._outbox = Outbox(self._service, heartbeat, backlog, boot)
        atexit.register(self.close)

    def turn(
        self,
        text: str,
        chat: Chat | None = None,
        *,
        message: Id | None = None,
        sender: Id | None = None,
        sender_name: str | None = None,
        conversation: str | None = None,
        agent: str | None = None,
        reports_thinking: bool = True,
    ) -> Turn:
        """A block for one request. `message` is the request's id on the platform, which gets the reactions."""
        asker = {"message": message, "sender": sender, "sender_name": sender_name}
        return Turn(self, text, chat, conversation, agent or self.agent, asker, reports_thinking=reports_thinking)

    def say(self, chat: Chat, text: str) -> None:
        """Have a message delivered that nobody asked for."""
        for piece in pieces_of(text):
            self.send("reply", chat=chat, text=piece, agent=self.agent)

    def send(self, type_: str, /, **fields: object) -> None:
        """Report any event of the HTTP API. Its `id` and `at` are filled in unless given.

        Of a tool's `args`, only an outline and a fingerprint leave the process.
        """
        try:
            if (args := fields.get("args")) is not None:
                fields |= {"args": outline_of(args), "fingerprint": fields.get("fingerprint") or fingerprint_of(args)}
            given = {name: asdict(v) if isinstance(v, Chat) else v for name, v in fields.items() if v is not None}
            self._outbox.put(type_, given)
        except Exception as error:
            log.warning("A %s event could not be reported: %s", type_, type(error).__name__)

    def note(self, chat: Chat | None = None, conversation: str | None = None, *, agent: str | None = None) -> str:
        """What the agent wrongly believes about a chat, in words for its model. Empty if nothing, or if unreachable."""
        return str(self._read("context", chat, conversation=conversation, agent=agent or self.agent).get("note", ""))

    def transcript(
        self, chat: Chat | None = None, conversation: str | None = None, *, agent: str | None = None
    ) -> list[Message]:
        """The chat as its users saw it, ready for a chat model. Empty if the service is unreachable."""
        answer = self._read("transcript", chat, conversation=conversation, agent=agent or self.agent)
        return list(answer.get("messages", []))

    def progress(self, chat: Chat) -> str:
        """How the open work in a chat is going, in words for a person. Empty if the service is unreachable."""
        return str(self._read("progress", chat).get("text", ""))

    async def aprogress(self, chat: Chat) -> str:
        return await asyncio.to_thread(self.progress, chat)

    def flush(self, seconds: float = 5) -> bool:
        """Wait until nothing reported so far is still waiting. False if the time ran out."""
        return self._outbox.flush(seconds)

    def close(self, seconds: float = 3) -> None:
        """Flush, and stop for good. It is called at exit."""
        atexit.unregister(self.close)
        self._outbox.close(seconds)

    def _read(self, what: str, chat: Chat | None, **filters: str | None) -> dict[str, Any]:
        if not (chat or filters.get("conversation")):
            return {}
        place = {name: getattr(chat, name, None) for name in ("platform", "channel", "thread")}
        return self._get(what, place | filters, READ_SECONDS)

    def _get(self, path: str, query: dict[str, Any], seconds: float) -> dict[str, Any]:
        """Send the backlog, so that the answer is up to date, and then ask. Each may take `seconds`."""
        if not self._outbox.flush_unless_failing(seconds):
            return {}
        status, text = 0, "the query or the answer was not valid"
        with contextlib.suppress(Exception):
            given = urlencode({name: value for name, value in query.items() if value})
            status, text = self._service.request(f"/{path}?{given}", None, seconds)
            if status == 200:
                return dict(json.loads(text))
            if not status:
                self._outbox.mark_failing()
        log.warning("The %s could not be read (%s): %.300s", path, status or "no answer", text)
        return {}
