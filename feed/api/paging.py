"""Lists, newest first. A page begins below an id, so rows that arrive meanwhile shift nothing."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from django.db import models
from drf_spectacular.utils import OpenApiParameter
from pydantic import BaseModel, Field, create_model
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

Row = TypeVar("Row", bound=models.Model)

Id = Annotated[int, Field(ge=0, le=2**53)]


class Paging(BaseModel):
    cursor: Id | None = Field(None, description="From the previous page's `next`.")
    limit: int = Field(50, ge=1, le=200)


def page(request: Request, query: Paging, rows: models.QuerySet[Row], show: Callable[[Row], BaseModel]) -> Response:
    if query.cursor is not None:
        rows = rows.filter(pk__lt=query.cursor)
    found = list(rows.order_by("-pk")[: query.limit + 1])
    shown, following = found[: query.limit], None
    if len(found) > len(shown):
        following = replace_query_param(request.build_absolute_uri(), "cursor", shown[-1].pk)
    return Response({"results": [show(row).model_dump(mode="json") for row in shown], "next": following})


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
