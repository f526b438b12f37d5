"""Saves whatever was changed in some rows, so that nobody has to say what they changed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

from django.db import models

from lifecycle import sql

M = TypeVar("M", bound=models.Model)


class Tracked(Generic[M]):
    """The rows of one model that a transaction has open, with one copy of each. The caller holds their lock."""

    def __init__(self, rows: Iterable[M] = ()) -> None:
        self._rows: dict[Any, M] = {}
        self._stored: dict[Any, dict[str, Any]] = {}
        self.keep(rows)

    def __iter__(self) -> Iterator[M]:
        return iter(list(self._rows.values()))

    def get(self, pk: Any) -> M | None:
        return self._rows.get(pk)

    def keep(self, rows: Iterable[M]) -> list[M]:
        """Track these stored rows, and return the copies to change."""
        kept = []
        for row in rows:
            pk = row.pk
            if pk not in self._rows:
                self._rows[pk], self._stored[pk] = row, _values(row)
            kept.append(self._rows[pk])
        return kept

    def delete(self, row: M) -> None:
        del self._rows[row.pk], self._stored[row.pk]
        row.delete()

    def save(self, *always: str) -> list[tuple[M, dict[str, Any]]]:
        """Write the columns that differ, and those named. Return each row written, with those columns' old values."""
        by_columns, written = defaultdict(list), []
        for pk, row in self._rows.items():
            stored, values = self._stored[pk], _values(row)
            if old := {name: value for name, value in stored.items() if values[name] != value or name in always}:
                by_columns[tuple(old)].append(row)
                written.append((row, old))
                self._stored[pk] = values
        for columns, rows in by_columns.items():
            sql.update(rows, columns)
        return written


def _values(row: models.Model) -> dict[str, Any]:
    """Lists and dicts are kept as text, because they can be changed in place."""
    attributes, values = row.__dict__, {}
    for name in sql.columns_of(type(row)):
        value = attributes[name]
        values[name] = repr(value) if type(value) in (list, dict) else value
    return values
