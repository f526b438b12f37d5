"""Watches how Hermes puts an answer together. No hook says why a run ended, or which files Hermes adds by itself."""

import inspect
from functools import cache, wraps
from importlib import import_module
from typing import Any

from . import handling, tags
from .bridge import Bridge, contained

# A run that made speech, as Hermes keeps it.
_SPEECH = [
    {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "text_to_speech"}}]},
    {"role": "tool", "tool_call_id": "1", "content": "MEDIA:/a.mp3"},
]


@cache
def can_be_watched() -> bool:
    """Whether the parts of Hermes that we wrap still are what we expect."""
    try:
        finalize = import_module("agent.turn_finalizer").finalize_turn
        inspect.signature(finalize).bind_partial(turn_id="", _turn_exit_reason="")
        return bool(import_module("gateway.run")._collect_auto_append_media_tags(_SPEECH)[0] == ["MEDIA:/a.mp3"])
    except Exception:
        return False


@contained()
def watch(bridge: Bridge) -> None:
    """Each wrapper passes results and errors on unchanged."""
    if not can_be_watched():
        return
    finalizer: Any = import_module("agent.turn_finalizer")
    gateway: Any = import_module("gateway.run")
    finalize, collect = finalizer.finalize_turn, gateway._collect_auto_append_media_tags

    @wraps(finalize)
    def watched_finalize(*args: Any, **kwargs: Any) -> Any:
        with contained():
            # The details in brackets can quote an error.
            bridge.record("run_exit", run=kwargs["turn_id"], reason=kwargs["_turn_exit_reason"].partition("(")[0])
        return finalize(*args, **kwargs)

    @wraps(collect)
    def watched_collect(*args: Any, **kwargs: Any) -> Any:
        """Hermes adds these tags for speech and generated images. Before a queued message, no adapter sees them."""
        found = collect(*args, **kwargs)
        with contained():
            if found[0] and (known := handling.current.get()):
                bridge.record("files", handling=known.id, files=tags.files_in("\n".join(found[0])), is_sent=False)
        return found

    finalizer.finalize_turn, gateway._collect_auto_append_media_tags = watched_finalize, watched_collect
