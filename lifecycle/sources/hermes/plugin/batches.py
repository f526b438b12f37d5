"""Finds the id of the message that holds a batch of images. Hermes drops it, and a delivery needs one to count."""

import inspect
import sys
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from .bridge import contained

# The public method of each platform's library that posts a batch.
_POSTS = {"discord": ("discord.abc", "Messageable", "send"), "telegram": ("telegram", "Bot", "send_media_group")}


@cache  # a platform can have several adapters, but has one library
def watch(platform: str, see_message: Callable[[str], None]) -> None:
    """Wrap the library's method, if it is there. The wrapper passes results and errors on unchanged."""
    if platform not in _POSTS:
        return
    module, class_, name = _POSTS[platform]
    owner = getattr(sys.modules.get(module), class_, None)
    post = getattr(owner, name, None)
    if not inspect.iscoroutinefunction(post):
        return

    @wraps(post)
    async def watched(*args: Any, **kwargs: Any) -> Any:
        posted = await post(*args, **kwargs)
        with contained():
            message = posted[0] if isinstance(posted, tuple) else posted
            see_message(str(message.id))
        return posted

    setattr(owner, name, watched)
