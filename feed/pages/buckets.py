"""Counts rows in slices of time. Each slice is a range of an index, where a GROUP BY would sort every row."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any

from django.db import connection
from django.db.models import F, FloatField, Func, QuerySet
from django.db.models.expressions import Combinable


class SecondsBetween(Func):
    """Django's own subtraction calls back into Python for each row on SQLite."""

    output_field = FloatField()
    template, arg_joiner = "EXTRACT(EPOCH FROM %(expressions)s)::float", " - "

    def as_sqlite(self, compiler: Any, connection: Any, **context: Any) -> Any:
        template = "(julianday(%(expressions)s)) * 86400"
        return self.as_sql(compiler, connection, template=template, arg_joiner=") - julianday(", **context)


@dataclass(frozen=True, slots=True)
class Buckets:
    edges: list[datetime]

    @classmethod
    def ending(cls, now: datetime, width: timedelta, number: int) -> "Buckets":
        """Slices of exactly the last `number` widths of time, so the first and the last are partial.

        The other edges are on the wall clock of `now`'s zone, so that a day begins at midnight whatever its length.
        """
        start = now.astimezone(UTC) - width * number
        midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
        current = midnight + width * ((now - midnight) // width)
        edges = (current + width * offset for offset in range(-number, 2))
        return cls([start.astimezone(now.tzinfo), *(edge for edge in edges if edge > start)])

    @property
    def starts(self) -> list[datetime]:
        return self.edges[:-1]

    def count(self, rows: QuerySet[Any], time: str) -> list[int]:
        select = "SELECT (SELECT COUNT(*) FROM {rows} WHERE {within}) FROM buckets ORDER BY place"
        return [number for (number,) in self._fetch(select, rows.values(moment=F(time)))]

    def tally(self, rows: QuerySet[Any], time: str, value: Combinable) -> list[Counter[Any]]:
        select = "SELECT place, item, COUNT(*) FROM buckets CROSS JOIN {rows} WHERE {within} GROUP BY place, item"
        if connection.vendor == "postgresql":  # which would otherwise try every row against every slice
            each = "SELECT item, COUNT(*) FROM {rows} WHERE {within} GROUP BY item"
            select = f"SELECT place, counted.* FROM buckets, LATERAL ({each}) AS counted"
        tallies: list[Counter[Any]] = [Counter() for _ in self.starts]
        for place, item, number in self._fetch(select, rows.values(moment=F(time), item=value)):
            tallies[place][item] = number
        return tallies

    def _fetch(self, select: str, rows: QuerySet[Any, Any]) -> list[tuple[Any, ...]]:
        sql, parameters = rows.query.get_compiler(connection=connection, elide_empty=False).as_sql()
        edges = [connection.ops.adapt_datetimefield_value(edge.astimezone(UTC)) for edge in self.edges]
        slices = ", ".join(f"({place}, %s, %s)" for place in range(len(self.starts)))
        select = select.format(rows=f"({sql}) AS picked", within="moment >= since AND moment < until")
        with connection.cursor() as cursor:
            cursor.execute(
                f"WITH buckets (place, since, until) AS (VALUES {slices}) {select}",
                [*(edge for pair in pairwise(edges) for edge in pair), *parameters],
            )
            return list(cursor.fetchall())
