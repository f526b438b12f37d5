"""The client, and the blocks that report a turn, a tool call and a sub-agent."""

import asyncio
import atexit
import contextlib
import hashlib
import itertools
import json
import os
import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self, TypedDict
from urllib.parse import urlencode

from .outbox import Outbox, log
from .service import Service

DEFAULT_URL = "http://127.0.0.1:8787"
LONGEST_TEXT = 500_000
READ_SECONDS = 1

Id = str | int
ReplyKind = Literal["final", "tool", "error"]


@dataclass(frozen=True, slots=True)
class Chat:
    platform: str
    channel: Id
    thread: Id | None = None
    account: str | None = None
    direct: bool = False


class Message(TypedDict):
    role: Literal["user", "assistant"]
    content: str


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
    ) -> None:
        """A script that is meant to end should pass `heartbeat=None`, or its end is reported as an outage."""
        url = url or os.environ.get("OPENCLAW_WEB_URL") or DEFAULT_URL
        token = token or os.environ.get("OPENCLAW_WEB_TOKEN") or ""
        if not token:
            log.warning("Set OPENCLAW_WEB_TOKEN to what `openclaw-web token NAME --scope ingest` prints.")
        self.agent = agent
        self._service = Service(url.strip(), token.strip())
        self._outbox = Outbox(self._service, heartbeat, backlog)
        atexit.register(self.close)

    def turn(
        self,
        text: str,
        chat: Chat | None = None,
        *,
        message: Id | None = None,
        sender: Id | None = None,
        conversation: str | None = None,
    ) -> "Turn":
        """A block for one request. `message` is the request's id on the platform, which gets the reactions."""
        return Turn(self, text, chat, message, sender, conversation)

    def say(self, chat: Chat, text: str) -> None:
        """Have a message delivered that nobody asked for."""
        for piece in _pieces(text):
            self.send("reply", chat=chat, text=piece, agent=self.agent)

    def send(self, type_: str, /, **fields: object) -> None:
        """Report any event of the HTTP API. Its `id` and `at` are filled in."""
        try:
            given = {name: asdict(v) if isinstance(v, Chat) else v for name, v in fields.items() if v is not None}
            self._outbox.put(type_, given)
        except Exception as error:
            log.warning("A %s event could not be reported: %s", type_, type(error).__name__)

    def note(self, chat: Chat | None = None, conversation: str | None = None) -> str:
        """What the agent wrongly believes about a chat, in words for its model. Empty if nothing, or if unreachable."""
        return str(self._read("context", chat, conversation).get("note", ""))

    def transcript(self, chat: Chat | None = None, conversation: str | None = None) -> list[Message]:
        """The chat as its users saw it, ready for a chat model. Empty if the service is unreachable."""
        return list(self._read("transcript", chat, conversation).get("messages", []))

    def flush(self, seconds: float = 5) -> bool:
        """Wait until nothing reported so far is still waiting. False if the time ran out."""
        return self._outbox.flush(seconds)

    def close(self, seconds: float = 3) -> None:
        """Flush, and stop for good. It is called at exit."""
        atexit.unregister(self.close)
        self._outbox.close(seconds)

    def _read(self, what: str, chat: Chat | None, conversation: str | None) -> dict[str, Any]:
        # Until the service has our events, its answer would be out of date.
        if not (chat or conversation) or not self._outbox.flush(READ_SECONDS, unless_failing=True):
            return {}
        status, text = 0, "its query or its answer made no sense"
        with contextlib.suppress(Exception):
            place = {"platform": chat.platform, "channel": chat.channel, "thread": chat.thread or ""} if chat else {}
            query = urlencode({**place, "agent": self.agent, "conversation": conversation or ""})
            status, text = self._service.request(f"/{what}?{query}", None, READ_SECONDS)
            if status == 200:
                return dict(json.loads(text))
        log.warning("The %s could not be read (%s): %.300s", what, status or "no answer", text)
        return {}


class _Block(ABC):
    """Works with `with` and `async with`. An exception is reported, and then carries on as it would have."""

    def __init__(self, client: Client, turn: str = "") -> None:
        self.key = uuid.uuid4().hex
        self._client, self._turn, self._error = client, turn or self.key, ""

    def fail(self, error: object) -> None:
        """Mark it as failed without raising."""
        self._error = _text(error)[:5000] or "It failed."

    def __enter__(self) -> Self:
        self._begin()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            self.fail(f"{type(error).__name__}: {_text(error)}".removesuffix(": "))
        self._end(stopped=error is not None and not isinstance(error, Exception))

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    def _send(self, type_: str, **fields: object) -> None:
        self._client.send(type_, turn=self._turn, **fields)

    @abstractmethod
    def _begin(self) -> None: ...

    @abstractmethod
    def _end(self, *, stopped: bool) -> None: ...


class Tool(_Block):
    def __init__(self, client: Client, turn: str, **fields: object) -> None:
        super().__init__(client, turn)
        self._fields = fields

    def _begin(self) -> None:
        self._send("tool.started", call=self.key, **self._fields)

    def _end(self, *, stopped: bool) -> None:
        self._send("tool.finished", call=self.key, ok=not self._error, error=self._error)


class _Worker(_Block):
    """The agent itself, or one of its sub-agents."""

    @property
    def _subagent(self) -> str | None:
        return None if self.key == self._turn else self.key

    def tool(self, name: str, title: str = "", *, args: object = None) -> Tool:
        """A block for one tool call. The draft shows its title, or else a file name or search words from `args`."""
        call = {"name": _text(name)[:255] or "tool", "title": _text(title)[:5000], "args": _outline(args)}
        return Tool(self._client, self._turn, subagent=self._subagent, fingerprint=_fingerprint(args), **call)

    def subagent(self, task: str) -> "SubAgent":
        return SubAgent(self._client, self._turn, task, self._subagent)

    def thought(self) -> None:
        self._send("thought", subagent=self._subagent)

    def alive(self) -> None:
        """Put off a stall warning, say while a model is streaming."""
        self._send("turn.alive", subagent=self._subagent)

    def waiting(self, on: Literal["approval", "retry", "queue"]) -> None:
        self._send("waiting", on=on)


class SubAgent(_Worker):
    def __init__(self, client: Client, turn: str, task: str, parent: str | None) -> None:
        super().__init__(client, turn)
        self.summary = ""  # set it before the block ends
        self._task, self._parent = task, parent

    def _begin(self) -> None:
        self._send("subagent.spawned", subagent=self.key, task=_text(self._task)[:5000], parent=self._parent)

    def _end(self, *, stopped: bool) -> None:
        summary = self._error or _text(self.summary)[:5000]
        self._send("subagent.finished", subagent=self.key, ok=not self._error, summary=summary)


class Turn(_Worker):
    def __init__(
        self,
        client: Client,
        text: str,
        chat: Chat | None,
        message: Id | None,
        sender: Id | None,
        conversation: str | None,
    ) -> None:
        super().__init__(client)
        self._text, self._chat, self._conversation = _text(text), chat, conversation
        self._request = {"chat": chat, "message": message, "sender": sender, "conversation": conversation}

    def reply(self, text: str | None, kind: ReplyKind = "final") -> None:
        """Have openclaw-web deliver this."""
        for piece in _pieces(text):
            self._send("reply", text=piece, kind=kind)

    def report(
        self,
        text: str,
        outcome: Literal["delivered", "withheld", "failed", "unknown"] = "delivered",
        *,
        message: Id | None = None,
        rescue: bool = False,
    ) -> None:
        """Record a reply that the agent sent, or tried to send, itself. `delivered` needs the message's id."""
        self._send("reply.reported", text=_pieces(text)[0], outcome=outcome, message=message, rescue=rescue)

    def note(self) -> str:
        return self._client.note(self._chat, self._conversation)

    def transcript(self) -> list[Message]:
        """The chat so far. If the service is unreachable, this request alone."""
        return self._client.transcript(self._chat, self._conversation) or [{"role": "user", "content": self._text}]

    async def anote(self) -> str:
        return await asyncio.to_thread(self.note)

    async def atranscript(self) -> list[Message]:
        return await asyncio.to_thread(self.transcript)

    def _begin(self) -> None:
        self._send("message.received", text=self._text[:LONGEST_TEXT], agent=self._client.agent, **self._request)
        self._send("turn.started")

    def _end(self, *, stopped: bool) -> None:
        outcome = "cancelled" if stopped else "error" if self._error else "ok"
        self._send("turn.finished", outcome=outcome, error=self._error if outcome == "error" else None)


def _text(value: object) -> str:
    try:
        return "" if value is None else str(value)
    except Exception:
        return type(value).__name__


def _pieces(value: object) -> list[str]:
    text = _text(value)
    return [text[start : start + LONGEST_TEXT] for start in range(0, len(text) or 1, LONGEST_TEXT)]


def _outline(args: object) -> dict[str, str] | None:
    """The service reads only the words at the top level, so nothing large, cyclic or unserialisable need travel."""
    with contextlib.suppress(Exception):
        if isinstance(args := json.loads(args) if isinstance(args, str) else args, Mapping):
            return {str(name): words for name, value in itertools.islice(args.items(), 50) if (words := _words(value))}
    return None


def _fingerprint(args: object) -> str | None:
    """Of all the arguments, since two calls that share an outline need not be the same call."""
    try:
        text = args if isinstance(args, str) else json.dumps(args, sort_keys=True, default=repr)
    except Exception:
        return uuid.uuid4().hex
    return None if text in ("null", "{}", "") else hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _words(value: object) -> str:
    values = value[:50] if isinstance(value, list | tuple) else [value]
    return " ".join(str(word)[:5000] for word in values if isinstance(word, str | os.PathLike))[:5000]
