"""Watches which files an adapter takes out of an answer, and which of them it sends."""

import inspect
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from typing import Any
from urllib.parse import unquote

from . import batches, handling, tags
from .bridge import Bridge, contained

# The methods that send one file, with the parameter that names it.
SENDS = {
    "send_document": "file_path",
    "send_image_file": "image_path",
    "send_video": "video_path",
    "send_voice": "audio_path",
    "send_image": "image_url",
    "send_animation": "animation_url",
}
_NOTICE = "⚠️ Couldn't deliver the "  # Hermes sends this in place of a file, and calls that a success


@dataclass
class _Upload:
    has_notice: bool = False
    has_warning: bool = False
    message: str | None = None


_current: ContextVar[_Upload | None] = ContextVar("openclaw_web_upload", default=None)


def watch(bridge: Bridge, adapter: Any, outcome_of: Callable[[Any], dict[str, Any]]) -> None:
    """Wrap the adapter's methods. Each passes results and errors on unchanged."""
    extract_media, filter_paths = adapter.extract_media, adapter.filter_local_delivery_paths

    @wraps(extract_media)
    def watched_extract(*args: Any, **kwargs: Any) -> Any:
        """Hermes means to send each of these."""
        found = extract_media(*args, **kwargs)
        with contained():
            _record(bridge, [path for path, _ in found[0]], "failed", is_sent=False)
        return found

    @wraps(filter_paths)
    def watched_filter(file_paths: Any, *args: Any, **kwargs: Any) -> Any:
        """Hermes has cut these untagged paths out of the text, though the model may only have mentioned them."""
        _record(bridge, file_paths, "unknown", is_sent=False)
        return filter_paths(file_paths, *args, **kwargs)

    adapter.extract_media, adapter.filter_local_delivery_paths = watched_extract, watched_filter
    adapter.send_multiple_images = _watch_batch(bridge, adapter)
    for name, parameter in SENDS.items():
        setattr(adapter, name, _watch_send(bridge, getattr(adapter, name), parameter, outcome_of))


def see_text(content: str) -> None:
    """Take a text that the adapter sends. During an upload, it can be the notice that the upload failed."""
    if (upload := _current.get()) and content.rpartition("\n")[2].startswith(_NOTICE):
        upload.has_notice = True


def _watch_send(bridge: Bridge, send: Any, parameter: str, outcome_of: Callable[[Any], dict[str, Any]]) -> Any:
    @wraps(send)
    async def watched(*args: Any, **kwargs: Any) -> Any:
        paths, result = [], None
        with contained():
            paths = [_argument(send, parameter, args, kwargs)]
        with _uploading(bridge, paths) as upload:
            try:
                result = await send(*args, **kwargs)
            finally:
                with contained():
                    sent = {"outcome": "failed"} if upload.has_notice else outcome_of(result)
                    _record(bridge, paths, sent["outcome"], is_sent=True, message=sent.get("message"))
        return result

    return watched


def _watch_batch(bridge: Bridge, adapter: Any) -> Any:
    """A batch of images has no result. When the adapter leaves one out, its only sign is a warning in its log."""
    send = adapter.send_multiple_images
    log = getattr(inspect.getmodule(send), "logger", None)
    if isinstance(log, logging.Logger):
        log.addFilter(_see_warning)
    batches.watch(adapter.platform.value, _see_message)

    @wraps(send)
    async def watched(*args: Any, **kwargs: Any) -> Any:
        paths = []
        with contained():
            paths = [url for url, _ in _argument(send, "images", args, kwargs)]
        with _uploading(bridge, paths) as upload:
            result = await send(*args, **kwargs)
        with contained():
            would_warn = isinstance(log, logging.Logger) and log.isEnabledFor(logging.WARNING) and adapter.is_connected
            if would_warn and not upload.has_warning:
                _record(bridge, paths, "delivered", is_sent=True, message=upload.message)
        return result

    return watched


@contextmanager
def _uploading(bridge: Bridge, paths: list[str]) -> Iterator[_Upload]:
    _record(bridge, paths, "unknown", is_sent=False)  # from here on, they may arrive
    upload = _Upload()
    token = _current.set(upload)
    try:
        yield upload
    finally:
        _current.reset(token)


def _see_warning(record: logging.LogRecord) -> bool:
    if (upload := _current.get()) and record.levelno >= logging.WARNING:
        upload.has_warning = True
    return True


def _see_message(message: str) -> None:
    if upload := _current.get():
        upload.message = message


def _argument(method: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return inspect.signature(method).bind(*args, **kwargs).arguments[name]


@contained()
def _record(bridge: Bridge, paths: Iterable[str], outcome: str, *, is_sent: bool, message: str | None = None) -> None:
    if not (files := dict.fromkeys(map(_key, paths), outcome)):
        return
    if job := handling.delivering_job.get():
        bridge.record("job_files", job=job, files=files, is_sent=is_sent)
    elif known := handling.current.get():
        bridge.record("files", handling=known.id, files=files, is_sent=is_sent, message=message)


def _key(path: str) -> str:
    if path.startswith("file://"):
        return tags.real(unquote(path.removeprefix("file://")))
    return path if "://" in path else tags.real(path)
