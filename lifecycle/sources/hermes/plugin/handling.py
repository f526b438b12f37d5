"""Ties Hermes's hooks and sends to the message that the gateway is handling.

No hook names that message reliably. But Hermes copies its context into the agent's thread, so a context variable does.
"""

import asyncio
import uuid
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Handling:
    """One call of the gateway's message handler, and the sends that follow it."""

    request: dict[str, Any]  # replaced when Hermes takes up a follow-up without leaving the handler
    is_watched: bool  # whether we see its sends and its end
    chat_id: str = ""  # Hermes's name for the chat that it answers in
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    task: object = field(default_factory=asyncio.current_task)
    has_returned: bool = False
    answer: str | None = None  # the first text that was sent after the handler returned
    receipt: str = ""


current: ContextVar[Handling | None] = ContextVar("openclaw_web_handling", default=None)
# Hermes names the cron job when it sends the job's text, but not when it sends its files.
delivering_job: ContextVar[str | None] = ContextVar("openclaw_web_job", default=None)


def request_of(event: Any) -> dict[str, Any]:
    """Copy what we need of a message. Hermes later replaces the text of some, as with a skill's whole prompt."""
    source = event.source
    platform, channel, thread = source.platform.value, source.chat_id, source.thread_id
    if platform == "discord" and thread:
        # Hermes names a thread twice. Its first message is in the parent channel, and is reacted to there.
        channel, thread = (source.parent_chat_id, thread) if source.parent_chat_id else (thread, None)
    return {
        "chat": {"platform": platform, "channel": channel, "thread": thread, "direct": source.chat_type == "dm"},
        "text": event.text or "",
        "message": event.message_id,
        "sender": source.user_id,
        "sender_name": source.user_name,
        "internal": event.internal,
    }
