"""Lists of rows, newest first, for the API and the dashboard.

A page begins below an id. So it costs the same however far back it is, and rows that arrive meanwhile do not shift it.
"""

from typing import TypeVar

from django.db.models import Model, QuerySet

Row = TypeVar("Row", bound=Model)


def newest(rows: QuerySet[Row], most: int, fetch: QuerySet[Row] | None = None) -> list[Row]:
    """The newest of `rows`. They are loaded through `fetch`, if they need joins or annotations.

    The ids are picked first, within an index. Sorting whole rows would read every one that matches.
    """
    if fetch is None:
        fetch = rows.model._default_manager.all()
    return list(fetch.filter(pk__in=rows.order_by("-pk").values("pk")[:most]).order_by("-pk"))


def page_below(
    cursor: int | None, rows: QuerySet[Row], size: int, fetch: QuerySet[Row] | None = None
) -> tuple[list[Row], int | None]:
    """One page of `rows`, and the cursor of the next if there is one. The first page has no cursor."""
    if cursor is not None:
        rows = rows.filter(pk__lt=cursor)
    found = newest(rows, size + 1, fetch)
    return found[:size], found[size - 1].pk if len(found) > size else None
