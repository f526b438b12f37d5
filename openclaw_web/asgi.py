"""The entry point for any ASGI server, such as `uvicorn openclaw_web.asgi:application`."""

import asyncio
from typing import Any

from openclaw_web import startup

startup.load_django()

from django.conf import settings  # noqa: E402

from openclaw_web.routing import router  # noqa: E402
from openclaw_web.runtime import Runtime  # noqa: E402

# Without Redis, no other process could be the worker.
runtime = Runtime(web=True, worker=not settings.REDIS_URL)


async def application(scope: Any, receive: Any, send: Any) -> None:
    if scope["type"] == "lifespan":
        await _lifespan(receive, send)
        return
    if not runtime.started:  # Daphne sends no lifespan events
        await asyncio.to_thread(runtime.start)
    await router(scope, receive, send)


async def _lifespan(receive: Any, send: Any) -> None:
    await receive()
    try:
        await asyncio.to_thread(runtime.start)
    except Exception as error:  # if it were raised, the server would take it that we do not support lifespan events
        await send({"type": "lifespan.startup.failed", "message": str(error)})
        return
    await send({"type": "lifespan.startup.complete"})
    await receive()
    await asyncio.to_thread(runtime.stop)
    await send({"type": "lifespan.shutdown.complete"})
