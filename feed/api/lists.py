"""The query and the response of a list in the API."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any

from django.db.models import QuerySet
from pydantic import BaseModel, Field, create_model
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from feed.paging import Row, page_below

Id = Annotated[int, Field(ge=0, le=2**53)]


class Paging(BaseModel):
    cursor: Id | None = Field(None, description="From the previous page's `next`.")
    limit: int = Field(50, ge=1, le=200)


def page(
    request: Request,
    query: Paging,
    rows: QuerySet[Row],
    show: Callable[[Row], BaseModel],
    fetch: QuerySet[Row] | None = None,
) -> Response:
    """Respond with the page of `rows` that the query asks for. See `feed.paging` for `fetch`."""
    found, cursor = page_below(query.cursor, rows, query.limit, fetch)
    return listing(request, map(show, found), cursor)


def listing(request: Request, shown: Iterable[BaseModel], cursor: int | None) -> Response:
    following = replace_query_param(request.build_absolute_uri(), "cursor", cursor) if cursor else None
    return Response({"results": [item.model_dump(mode="json") for item in shown], "next": following})


def page_of(item: type[BaseModel]) -> type[BaseModel]:
    """What `page` returns, for the schema."""
    fields: dict[str, Any] = {"results": (list[item], ...), "next": (str | None, ...)}  # type: ignore[valid-type]
    return create_model(f"{item.__name__}Page", **fields)
