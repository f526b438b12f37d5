"""The plugin that runs inside Hermes. It needs only the standard library and a copy of our client, in `client/`.

`hooks`, `adapters`, `answers`, `uploads` and `cron` turn what Hermes does into records of plain data, and `translator`
turns those into events. Hermes loads its plugins in every command, so nothing is reported until the process proves to
be the gateway.
"""

from typing import Any


def register(ctx: Any) -> None:
    # Imported here, because the copy of the client exists only where the plugin is installed.
    from .bridge import Bridge
    from .hooks import Hooks

    Hooks(Bridge()).register(ctx)
