"""Every fault becomes a JSON body that names its cause."""

import logging
from typing import Any

import pydantic
from pydantic_core import ErrorDetails
from rest_framework import views
from rest_framework.response import Response

from lifecycle import db
from lifecycle.reach import BarredError, UnknownParentError

log = logging.getLogger(__name__)


class Problem(pydantic.BaseModel):
    """The body of every error."""

    detail: str


def handle_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, pydantic.ValidationError):
        faults = [_describe(fault) for fault in error.errors(include_url=False, include_input=False)[:20]]
        return Response({"detail": "; ".join(faults)}, status=400)
    if isinstance(error, BarredError):
        return Response({"detail": str(error)}, status=403)
    if isinstance(error, UnknownParentError):
        return Response({"detail": str(error)}, 503, headers={"Retry-After": "1"})
    if isinstance(error, db.OUTAGES):
        log.warning("The database is unreachable: %s", error)
        return Response({"detail": "The database is unreachable. Try again."}, 503, headers={"Retry-After": "1"})
    return views.exception_handler(error, context)


def _describe(fault: ErrorDetails) -> str:
    """Like `events[3].name: Field required`."""
    path = list(fault["loc"])
    if path[:1] == ["events"]:
        # pydantic names the event's type next, or nothing if the type is what is wrong.
        path[2:3] = ["type"] if fault["type"].startswith("union_tag") else []
    where = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:80]}" for step in path).lstrip(".")
    return f"{where or 'body'}: {fault['msg'].removeprefix('Value error, ')[:400]}"
