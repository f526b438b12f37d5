"""Watches Hermes's platform adapters, because it has no hook for a send or for the end of a failed turn.

Hermes does not promise that this keeps working. An adapter is checked before it is wrapped, and one that fails the
check is left alone. Its answers are then reported as unknown.
"""

import asyncio
import inspect
import re
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any

from . import answers, handling, tags, uploads
from .bridge import Bridge, contained
from .handling import Handling

UNWATCHED = "This version of Hermes does not let the plugin see its sends on {}, so its answers are marked unconfirmed."
# The methods that we wrap, with the parameters that each must begin with.
_NEEDED = {
    "send": ["chat_id", "content"],
    "edit_message": ["chat_id", "message_id", "content"],
    "on_processing_complete": ["event", "outcome"],
    "get_pending_message": ["session_key"],
    "extract_media": ["content"],
    "filter_local_delivery_paths": ["file_paths"],
    "send_multiple_images": ["chat_id", "images"],
    **{name: ["chat_id", parameter] for name, parameter in uploads.SENDS.items()},
}
_NOT_ASYNC = ("get_pending_message", "extract_media", "filter_local_delivery_paths")
# Formatting makes a text longer, so one above this share of the limit may be sent in parts.
_ONE_PART_SHARE = 0.8
# After these errors, the platform may have taken the message.
_UNCERTAIN = re.compile(r"timed out|timeout|disconnected|reset|ReadError|bad gateway|\b50[0-4]\b", re.IGNORECASE)


@contained()
def watch_all(bridge: Bridge, start: Callable[[], None]) -> None:
    """Watch each adapter from the moment that the gateway sets it up, which is before any message or cron run."""
    base = import_module("gateway.platforms.base").BasePlatformAdapter
    set_handler = base.set_message_handler

    @wraps(set_handler)
    def set_message_handler(adapter: Any, handler: Any) -> Any:
        with contained():
            start()
            if _can_be_watched(adapter):
                handler = _watch(bridge, adapter, handler)
            else:
                bridge.report_fault(UNWATCHED.format(adapter.platform.value))
        return set_handler(adapter, handler)

    base.set_message_handler = set_message_handler


def _can_be_watched(adapter: Any) -> bool:
    for name, parameters in _NEEDED.items():
        method = getattr(adapter, name, None)
        if not callable(method) or list(inspect.signature(method).parameters)[: len(parameters)] != parameters:
            return False
        if inspect.iscoroutinefunction(method) == (name in _NOT_ASYNC):
            return False
    return tags.can_be_read() and answers.can_be_watched()


def _watch(bridge: Bridge, adapter: Any, handler: Any) -> Any:
    """Wrap the adapter's methods, and return the handler to give it. Each passes results and errors on unchanged."""
    watcher = _Watcher(bridge, adapter)
    send, edit_message = adapter.send, adapter.edit_message
    on_processing_complete, get_pending_message = adapter.on_processing_complete, adapter.get_pending_message

    async def handle(event: Any) -> Any:
        known = _begin_handling(event)
        handling.current.set(known)
        if not known:
            return await handler(event)
        try:
            response = await handler(event)
        finally:
            known.has_returned = True
        bridge.record("response", handling=known.id, text=response if isinstance(response, str) else None)
        return response

    @wraps(send)
    async def watched_send(chat_id: Any, content: Any, *args: Any, **kwargs: Any) -> Any:
        receipt, result = await watcher.receipt_under(content), None
        try:
            result = await send(chat_id, f"{content}\n{receipt}" if receipt else content, *args, **kwargs)
        finally:
            watcher.sent(chat_id, content, result, kwargs.get("metadata") or {})
        return result

    @wraps(edit_message)
    async def watched_edit(chat_id: Any, message_id: Any, content: Any, *args: Any, **kwargs: Any) -> Any:
        result = await edit_message(chat_id, message_id, content, *args, **kwargs)
        watcher.edited(chat_id, content, result, is_final=bool(kwargs.get("finalize")))
        return result

    @wraps(on_processing_complete)
    async def watched_end(event: Any, outcome: Any, *args: Any, **kwargs: Any) -> Any:
        if known := _own_handling():
            bridge.record("handled", handling=known.id, outcome=getattr(outcome, "value", None))
        return await on_processing_complete(event, outcome, *args, **kwargs)

    @wraps(get_pending_message)
    def watched_follow_up(*args: Any, **kwargs: Any) -> Any:
        event = get_pending_message(*args, **kwargs)
        with contained():
            if event and (known := _own_handling()):
                known.request = handling.request_of(event)
        return event

    adapter.send, adapter.edit_message = watched_send, watched_edit
    adapter.on_processing_complete, adapter.get_pending_message = watched_end, watched_follow_up
    uploads.watch(bridge, adapter, lambda result: watcher.outcome("", result))
    return handle


def _begin_handling(event: Any) -> Handling | None:
    with contained():
        return Handling(handling.request_of(event), is_watched=True, chat_id=str(event.source.chat_id))
    return None


def _own_handling() -> Handling | None:
    """Return the current handling, unless this is a task that it started, such as one that sends a notice."""
    known = handling.current.get()
    with contained():
        return known if known and known.task is asyncio.current_task() else None
    return None


class _Watcher:
    def __init__(self, bridge: Bridge, adapter: Any) -> None:
        self._bridge, self._platform = bridge, adapter.platform.value
        self._one_part = getattr(adapter, "MAX_MESSAGE_LENGTH", 2000) * _ONE_PART_SHARE

    async def receipt_under(self, content: Any) -> str:
        """Return the receipt if this is the answer, and nothing for any other text."""
        with contained():
            known = _own_handling()
            if not (known and known.has_returned):
                return ""
            if known.answer is None:
                known.answer = content
                turn = self._bridge.translator.turn_with_receipt(known.id)
                if turn and content.count("```") % 2 == 0:  # under an open code fence, it would show as code
                    known.receipt = await asyncio.to_thread(self._bridge.receipt, turn)
            return known.receipt if content == known.answer else ""
        return ""

    @contained()
    def sent(self, chat_id: Any, content: str, result: Any, metadata: dict[str, Any]) -> None:
        uploads.see_text(content)
        known = handling.current.get()
        if job := metadata.get("job_id"):
            chat = {"platform": self._platform, "channel": chat_id, "thread": metadata.get("thread_id")}
            self._bridge.record("job_send", job=job, chat=chat, text=content, **self.outcome(content, result))
        elif known and str(chat_id) == known.chat_id:
            is_answer = known is _own_handling() and content == known.answer
            outcome = self.outcome(content, result)
            self._bridge.record("send", handling=known.id, text=content, is_answer=is_answer, **outcome)

    @contained()
    def edited(self, chat_id: Any, content: str, result: Any, *, is_final: bool) -> None:
        """Record a streamed answer's final edit as a send. Earlier edits can succeed with the text cut short."""
        if is_final and len(content) < self._one_part:
            self.sent(chat_id, content, result, {})

    def outcome(self, content: str, result: Any) -> dict[str, Any]:
        success, error = getattr(result, "success", None), str(getattr(result, "error", None) or "")
        # In a forum, Discord's adapter reports success and lists the later parts that were refused as warnings.
        details = getattr(result, "raw_response", None)
        is_whole = not (isinstance(details, dict) and details.get("warnings"))
        if success is True and is_whole and (message := getattr(result, "message_id", None)):
            return {"outcome": "delivered", "message": str(message), "error": ""}
        # Hermes reports a failure alike when the request timed out, and when only a later part was refused.
        may_have_landed = len(content) >= self._one_part or not error or bool(_UNCERTAIN.search(error))
        return {"outcome": "failed" if success is False and not may_have_landed else "unknown", "error": error}
