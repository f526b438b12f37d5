"""Lists, newest first. A page begins below an id, so rows that arrive meanwhile shift nothing."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any, TypeVar

from django.db import models
from drf_spectacular.utils import OpenApiParameter
from pydantic import BaseModel, Field, create_model
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

Row = TypeVar("Row", bound=models.Model)

NEARBY = 3000

Id = Annotated[int, Field(ge=0, le=2**53)]


class Paging(BaseModel):
    cursor: Id | None = Field(None, description="From the previous page's `next`.")
    limit: int = Field(50, ge=1, le=200)


def page(request: Request, query: Paging, rows: models.QuerySet[Row], show: Callable[[Row], BaseModel]) -> Response:
    found, following = cut(request, query, rows)
    return listing(map(show, found), following)


def cut(request: Request, query: Paging, rows: models.QuerySet[Row]) -> tuple[list[Row], str | None]:
    """One page's rows, and the address of the next."""
    found = list(_below_cursor(rows, query).order_by("-pk")[: query.limit + 1])
    shown, following = found[: query.limit], None
    if len(found) > len(shown):
        following = replace_query_param(request.build_absolute_uri(), "cursor", shown[-1].pk)
    return shown, following


def listing(shown: Iterable[BaseModel], following: str | None) -> Response:
    return Response({"results": [item.model_dump(mode="json") for item in shown], "next": following})


def next_ids(rows: models.QuerySet[Row], query: Paging) -> list[int]:
    """The ids that `cut` will need, found cheaply in a table whose rows are wide and whose filters have indexes.

    A filter that matches much fills its page from the rows nearby, and one that matches little needs its index. SQLite
    cannot tell them apart, and reads the whole table if it guesses wrong.
    """
    top = query.cursor or rows.model._default_manager.aggregate(top=models.Max("pk"))["top"] or 0
    ids, wanted = _below_cursor(rows, query).values_list("pk", flat=True), query.limit + 1
    near = list(ids.filter(pk__gt=top - NEARBY, pk__lte=top).order_by("-pk")[:wanted])
    if len(near) == wanted:
        return near
    return list(ids.order_by((models.F("pk") + 0).desc())[:wanted])  # the sum keeps it from walking the table


def page_of(item: type[BaseModel]) -> type[BaseModel]:
    """What `page` returns, for the schema."""
    fields: dict[str, Any] = {"results": (list[item], ...), "next": (str | None, ...)}  # type: ignore[valid-type]
    return create_model(f"{item.__name__}Page", **fields)


def parameters(query: type[BaseModel]) -> list[OpenApiParameter]:
    """A query's fields, for the schema. An optional one is left out, and never null."""
    schema, described = query.model_json_schema(), []
    for name, field in schema["properties"].items():
        shape = dict(field.get("anyOf", [field])[0])
        shape = schema["$defs"][shape["$ref"].rpartition("/")[2]] if "$ref" in shape else shape
        described.append(OpenApiParameter(name, shape, description=field.get("description", "")))
    return described


def _below_cursor(rows: models.QuerySet[Row], query: Paging) -> models.QuerySet[Row]:
    return rows if query.cursor is None else rows.filter(pk__lt=query.cursor)
