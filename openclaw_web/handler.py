"""Serves plain HTTP requests from a pool of threads, each of which keeps its database connection.

Django's own ASGI handler starts a thread, and so opens a connection, for every request. Here the event loop reads the
whole body and sends the whole response, so a slow client holds no thread.
"""

import asyncio
import io
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from django.core import signals
from django.core.exceptions import RequestAborted
from django.core.handlers.asgi import ASGIRequest
from django.core.handlers.base import BaseHandler
from django.http import JsonResponse
from django.http.response import HttpResponseBase

from openclaw_web import health

THREADS = 12
# No route takes more. A longer body is cut short after this, and its route refuses it.
LARGEST_BODY = 64 << 20
# Bodies over the first size share the second between them.
SMALL_BODY, BODY_MEMORY = 1 << 20, 256 << 20
UPLOAD_PAUSE_SECONDS, UPLOAD_SECONDS = 10, 120
RESPONSE_SECONDS = 60

Message = dict[str, Any]
Answer = tuple[HttpResponseBase, bytes]


class RefusalError(Exception):
    """Ends a request without Django's answer."""

    def __init__(self, status: int, detail: str, headers: dict[str, str]) -> None:
        self.response = JsonResponse({"detail": detail}, status=status, headers=headers)


class Handler(BaseHandler):
    def __init__(self) -> None:
        self.load_middleware()
        self._first_thread = ThreadPoolExecutor(1, "request")
        self._other_threads = ThreadPoolExecutor(THREADS - 1, "request")
        self._first_thread_work: Future[Answer] | None = None
        self._bodies: dict[io.BytesIO, int] = {}  # the large ones, with their sizes

    async def __call__(
        self, scope: Message, receive: Callable[[], Awaitable[Message]], send: Callable[[Message], Awaitable[None]]
    ) -> None:
        body = io.BytesIO()
        try:
            await self._read(receive, body)
            response, content = await self._answer(scope, body)
        except RequestAborted:
            return
        except RefusalError as refusal:
            response, content = refusal.response, refusal.response.content
        finally:
            self._bodies.pop(body, None)
        await send({"type": "http.response.start", "status": response.status_code, "headers": _headers(response)})
        await send({"type": "http.response.body", "body": content})

    async def _read(self, receive: Callable[[], Awaitable[Message]], body: io.BytesIO) -> None:
        deadline, more = time.monotonic() + UPLOAD_SECONDS, True
        while more and body.tell() <= LARGEST_BODY:
            try:
                async with asyncio.timeout(min(UPLOAD_PAUSE_SECONDS, deadline - time.monotonic())):
                    message = await receive()
            except TimeoutError:
                raise RefusalError(408, "The body did not arrive in time.", {"Connection": "close"}) from None
            if message["type"] == "http.disconnect":
                raise RequestAborted
            body.write(message.get("body", b""))
            more = message.get("more_body", False)
            if body.tell() > SMALL_BODY:
                self._bodies[body] = body.tell()
                if sum(self._bodies.values()) > BODY_MEMORY:
                    raise _unavailable("Too many large requests are arriving at once.")

    async def _answer(self, scope: Message, body: io.BytesIO) -> Answer:
        """Wait for a thread's answer, for as long as one can be expected."""
        _check_database()
        deadline = time.monotonic() + RESPONSE_SECONDS
        answer = asyncio.wrap_future(self._submit(scope, body))
        try:
            while not (await asyncio.wait([answer], timeout=1))[0]:
                _check_database()
                if time.monotonic() > deadline:
                    raise _unavailable("The request took too long.")
            return answer.result()
        finally:
            answer.cancel()  # if no thread has begun it

    def _submit(self, scope: Message, body: io.BytesIO) -> Future[Answer]:
        """Prefer one thread. A pool takes them in turn, and SQLite drops a connection's cache when another writes."""
        if self._first_thread_work and not self._first_thread_work.done():
            return self._other_threads.submit(self._run_django, scope, body)
        self._first_thread_work = self._first_thread.submit(self._run_django, scope, body)
        return self._first_thread_work

    def _run_django(self, scope: Message, body: io.BytesIO) -> Answer:
        length = body.tell()
        body.seek(0)
        try:
            request = ASGIRequest(scope, body)
        except UnicodeDecodeError:
            raise RefusalError(400, "The query is not UTF-8.", {}) from None
        request.META["CONTENT_LENGTH"] = str(length)  # a chunked body states none
        signals.request_started.send(sender=type(self), scope=scope)
        response = self.get_response(request)
        try:
            content = b"".join(response)
        finally:
            response.close()
        if request.method != "HEAD" and response.status_code not in (204, 304):
            response.headers.setdefault("Content-Length", str(len(content)))
        return response, content


def _check_database() -> None:
    if health.probe.is_unanswered():
        raise _unavailable("The database is unreachable.")


def _unavailable(cause: str) -> RefusalError:
    return RefusalError(503, f"{cause} Try again.", {"Retry-After": "1"})


def _headers(response: HttpResponseBase) -> list[tuple[bytes, bytes]]:
    cookies = [("set-cookie", cookie.OutputString()) for cookie in response.cookies.values()]
    return [(name.lower().encode("ascii"), value.encode("latin1")) for name, value in (*response.items(), *cookies)]
