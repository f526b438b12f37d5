"""The blocks that report a turn, a tool call and a sub-agent."""

import asyncio
import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextvars import ContextVar
from datetime import datetime
from typing import TYPE_CHECKING, Literal, Self

from .values import LONGEST_TEXT, Chat, Id, Message, pieces_of, text_of

if TYPE_CHECKING:
    from .reporting import Client

ReplyKind = Literal["final", "tool", "error"]

# The innermost turn or sub-agent whose block this thread or task is in.
current_worker: ContextVar["_Worker | None"] = ContextVar("openclaw_web_worker", default=None)


class _Block(ABC):
    """Works with `with` and `async with`. An exception is reported, and then carries on as it would have."""

    def __init__(self, client: "Client", turn: str = "") -> None:
        self.key = uuid.uuid4().hex
        self._client, self.turn_key, self._error = client, turn or self.key, ""

    def fail(self, error: object) -> None:
        """Mark it as failed without raising."""
        self._error = text_of(error)[:5000] or "It failed."

    def __enter__(self) -> Self:
        self._begin()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            self.fail(f"{type(error).__name__}: {text_of(error)}".removesuffix(": "))
        self._end(stopped=error is not None and not isinstance(error, Exception))

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    def _send(self, type_: str, **fields: object) -> None:
        self._client.send(type_, turn=self.turn_key, **fields)

    @abstractmethod
    def _begin(self) -> None: ...

    @abstractmethod
    def _end(self, *, stopped: bool) -> None: ...


class Tool(_Block):
    def __init__(self, client: "Client", turn: str, **fields: object) -> None:
        super().__init__(client, turn)
        self._fields, self._is_denied = fields, False

    def deny(self, reason: object = "It was refused.") -> None:
        """Mark it as refused by a person or a policy, so that it never ran."""
        self.fail(reason)
        self._is_denied = True

    def _begin(self) -> None:
        self._send("tool.started", call=self.key, **self._fields)

    def _end(self, *, stopped: bool) -> None:
        self._send("tool.finished", call=self.key, ok=not self._error, error=self._error, denied=self._is_denied)


class _Worker(_Block):
    """The agent itself, or one of its sub-agents."""

    def __enter__(self) -> Self:
        self._outer = current_worker.get()
        current_worker.set(self)
        return super().__enter__()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if current_worker.get() is self:  # a block may be left in another task than the one that entered it
            current_worker.set(self._outer)
        super().__exit__(kind, error, traceback)

    @property
    def subagent_key(self) -> str | None:
        return None if self.key == self.turn_key else self.key

    def tool(self, name: str, title: str = "", *, args: object = None, fingerprint: str | None = None) -> Tool:
        """A block for one tool call. The draft shows its title, or else a file name or search words from `args`."""
        call = {"name": text_of(name)[:255] or "tool", "title": text_of(title)[:5000], "args": args}
        return Tool(self._client, self.turn_key, subagent=self.subagent_key, fingerprint=fingerprint, **call)

    def subagent(self, task: str) -> "SubAgent":
        return SubAgent(self._client, self.turn_key, task, self.subagent_key)

    def thought(self) -> None:
        self._send("thought", subagent=self.subagent_key)

    def alive(self) -> None:
        """Put off a stall warning, say while a model is streaming."""
        self._send("turn.alive", subagent=self.subagent_key)

    def waiting(
        self,
        on: Literal["approval", "retry", "queue", "compaction"],
        *,
        call: Tool | None = None,
        expires_at: datetime | None = None,
    ) -> None:
        """Begin a wait, which the next thought or tool call ends. A running `call` waits for approval by itself."""
        self._send("waiting", on=on, subagent=self.subagent_key, call=call and call.key, expires_at=expires_at)

    def end_wait(self, *, call: Tool | None = None) -> None:
        """End the wait of this `call`, or else every wait."""
        self._send("wait.ended", subagent=self.subagent_key, call=call and call.key)

    def usage(
        self,
        model: str,
        input_tokens: int,
        output_tokens: int,
        *,
        provider: str | None = None,
        cache_read_tokens: int | None = None,
        cache_write_tokens: int | None = None,
        cost: float | None = None,
    ) -> None:
        """Report one model call. `input_tokens` includes the cached ones, and `cost` is in dollars."""
        tokens = {"input_tokens": input_tokens, "output_tokens": output_tokens}
        cached = {"cache_read_tokens": cache_read_tokens, "cache_write_tokens": cache_write_tokens}
        self._send("usage", subagent=self.subagent_key, model=model, provider=provider, cost=cost, **tokens, **cached)


class SubAgent(_Worker):
    def __init__(self, client: "Client", turn: str, task: str, parent: str | None) -> None:
        super().__init__(client, turn)
        self.summary = ""  # set it before the block ends
        self._task, self._parent = task, parent

    def _begin(self) -> None:
        self._send("subagent.spawned", subagent=self.key, task=text_of(self._task)[:5000], parent=self._parent)

    def _end(self, *, stopped: bool) -> None:
        summary = self._error or text_of(self.summary)[:5000]
        self._send("subagent.finished", subagent=self.key, ok=not self._error, summary=summary)


class Turn(_Worker):
    def __init__(
        self,
        client: "Client",
        text: str,
        chat: Chat | None,
        conversation: str | None,
        agent: str,
        asker: Mapping[str, object],
        *,
        reports_thinking: bool,
    ) -> None:
        super().__init__(client)
        self._text, self._chat, self._conversation, self._agent = text_of(text), chat, conversation, agent
        self._asker, self._reports_thinking = asker, reports_thinking

    def reply(
        self, text: str | None, kind: ReplyKind = "final", *, chat: Chat | None = None, continues: bool = False
    ) -> None:
        """Have openclaw-web deliver this, by default to the turn's own chat. With `continues`, more may follow."""
        for piece in pieces_of(text):
            self._send("reply", text=piece, kind=kind, chat=chat, continues=continues)

    def report(
        self,
        text: str,
        outcome: Literal["delivered", "withheld", "failed", "unknown"] = "delivered",
        *,
        message: Id | None = None,
        rescue: bool = False,
        kind: ReplyKind = "final",
        chat: Chat | None = None,
        error: object = None,
        reply: str | None = None,
        after: float | None = None,
        continues: bool = False,
    ) -> None:
        """Record a reply that the agent sent, or tried to send, itself. `delivered` needs the message's id."""
        what = {"text": pieces_of(text)[0], "kind": kind, "chat": chat, "reply": reply, "continues": continues}
        result = {"outcome": outcome, "message": message, "error": text_of(error)[:5000], "after": after}
        self._send("reply.reported", rescue=rescue, **what, **result)

    def note(self) -> str:
        return self._client.note(self._chat, self._conversation, agent=self._agent)

    def transcript(self) -> list[Message]:
        """The chat so far. If the service is unreachable, this request alone."""
        messages = self._client.transcript(self._chat, self._conversation, agent=self._agent)
        return messages or [{"role": "user", "content": self._text}]

    async def anote(self) -> str:
        return await asyncio.to_thread(self.note)

    async def atranscript(self) -> list[Message]:
        return await asyncio.to_thread(self.transcript)

    def _begin(self) -> None:
        place = {"chat": self._chat, "conversation": self._conversation, "agent": self._agent}
        self._send("message.received", text=self._text[:LONGEST_TEXT], **place, **self._asker)
        self._send("turn.started", reports_thinking=self._reports_thinking)

    def _end(self, *, stopped: bool) -> None:
        if stopped:
            self._send("turn.finished", outcome="cancelled")
        else:
            self._send("turn.finished", outcome="error" if self._error else "ok", error=self._error or None)
