"""Plain SQL for the path that every event takes, where the ORM spends longer building a query than running it.

No other module writes SQL for rows. Names come from models, and values are always passed as parameters.
"""

import json
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from itertools import chain, product
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.backends.utils import CursorWrapper
from django.db.models.expressions import RawSQL

from lifecycle.core.words import Term

M = TypeVar("M", bound=models.Model)
Row = Sequence[Any]

# SQLite's full-text table, which triggers keep in step with `SearchEntry`.
SQLITE_INDEX = "lifecycle_searchindex"
NOT_EMPTY = object()  # as a condition of `fetch`

# SQLite takes 32,766 parameters in one statement.
_ROWS_AT_ONCE = 500
_POSTGRES_ADAPTERS: dict[type, Callable[[Any], str]] = {list: json.dumps, dict: json.dumps}
# Django keeps a time in SQLite as text, in UTC and without the offset.
_SQLITE_ADAPTERS = _POSTGRES_ADAPTERS | {datetime: lambda moment: moment.isoformat(" ")[:-6]}

_this_thread = threading.local()


@cache
def columns_of(model: type[models.Model]) -> tuple[str, ...]:
    return tuple(field.attname for field in model._meta.fields)


def fetch(model: type[M], /, **conditions: object) -> list[M]:
    """Like `filter`, by column. A set or a list means any of its members, and None means null."""
    columns = columns_of(model)
    return [model.from_db(DEFAULT_DB_ALIAS, columns, row) for row in fetch_values(model, columns, **conditions)]


def fetch_values(model: type[models.Model], columns: tuple[str, ...], /, **conditions: object) -> list[Row]:
    """`fetch`, for some columns only."""
    clauses, params = [], list[object]()
    for column, value in conditions.items():
        if value is None:
            clauses.append(f'"{column}" IS NULL')
        elif value is NOT_EMPTY:
            clauses.append(f"""NOT ("{column}" = '')""")  # as Django spells it in a partial index
        elif isinstance(value, set | list):
            if not value:
                return []
            clauses.append(f'"{column}" IN ({_placeholders(len(value))})')
            params += value
        else:
            clauses.append(f'"{column}" = %s')
            params.append(value)
    return _select(model, columns, f"{_table(model)} t WHERE {' AND '.join(clauses)}", params)


def matching(rows: Iterable[M], **conditions: object) -> list[M]:
    """Those of these rows in memory that `fetch` would find. It is quickest with the rarest condition first."""
    found = list(rows)
    for column, value in conditions.items():
        if value is NOT_EMPTY:
            found = [row for row in found if getattr(row, column)]
        elif isinstance(value, set | list):
            found = [row for row in found if getattr(row, column) in value]
        else:
            found = [row for row in found if getattr(row, column) == value]
    return found


def fetch_by_key(model: type[models.Model], columns: tuple[str, ...], keys: Sequence[tuple[int, str]]) -> list[Row]:
    """The rows that have these pairs of `turn_id` and `key`."""
    rows: list[Row] = []
    for some in _in_chunks(keys):
        source = (
            f"(VALUES {_tuples(len(some), 2)}) wanted CROSS JOIN {_table(model)} t "
            'WHERE t.turn_id = wanted.column1 AND t."key" = wanted.column2'
        )
        rows += _select(model, columns, source, list(chain.from_iterable(some)))
    return rows


def fetch_first(
    model: type[models.Model],
    columns: tuple[str, ...],
    turn_ids: Sequence[int],
    groups: Mapping[str, Collection[object]],
    order: Sequence[str],
    limit: int = 1,
) -> list[Row]:
    """For each turn and each combination of the values in `groups`, the first rows by `order`.

    Each is one step down an index, so the cost does not grow with the turn. A `-` before a column reverses it.
    """
    if not turn_ids:
        return []
    combinations = list(product(*groups.values()))
    matches = " AND ".join(f'"{column}" = kinds.column{index}' for index, column in enumerate(groups, 1))
    ordering = ", ".join(f'"{column[1:]}" DESC' if column[0] == "-" else f'"{column}"' for column in order)
    first = f"SELECT id FROM {_table(model)} WHERE turn_id = turns.column1 AND {matches} ORDER BY {ordering}"
    first += f" LIMIT {limit}"
    # Postgres would test every row of the table against a plain IN.
    among = f"IN ({first})" if _is_sqlite() else f"= ANY(ARRAY({first}))"
    source = (
        f"(VALUES {_tuples(len(turn_ids), 1)}) turns "
        f"CROSS JOIN (VALUES {_tuples(len(combinations), len(groups))}) kinds "
        f"CROSS JOIN {_table(model)} t WHERE t.id {among}"
    )
    return _select(model, columns, source, [*turn_ids, *chain.from_iterable(combinations)])


def has_term(term: Term, enough: int = -1) -> RawSQL:
    """The condition that finds a term's `SearchEntry` rows by the index.

    SQLite lists every match before it returns one, unless it is told how many are `enough`.
    """
    if _is_sqlite():
        condition = f"id IN (SELECT rowid FROM {SQLITE_INDEX} WHERE {SQLITE_INDEX} MATCH %s LIMIT {enough:d})"
        params = [f'"{" ".join(term.words)}"' + ("*" if term.is_prefix else "")]
    else:  # its index does not know the order of the words
        condition = "lexemes @@ %s::tsquery AND strpos(words, %s) > 0"
        params = [" & ".join(f"'{word}'" for word in term.words) + (":*" if term.is_prefix else ""), term.pattern]
    return RawSQL(condition, params, models.BooleanField())


def compact_search_index() -> None:
    """Rewrite SQLite's index, which otherwise keeps the words of deleted entries for a while."""
    _execute_many(f"INSERT INTO {SQLITE_INDEX} ({SQLITE_INDEX}) VALUES (%s)", [["optimize"]])


def insert(instances: Sequence[models.Model]) -> None:
    """Store new rows of one model, and give each its id."""
    if not instances:
        return
    model = type(instances[0])
    columns = tuple(column for column in columns_of(model) if column != "id")
    cursor = _cursor()
    for some in _in_chunks(instances):
        values = [getattr(instance, column) for instance in some for column in columns]
        statement = f"INSERT INTO {_table(model)} ({_names(columns)}) VALUES {_tuples(len(some), len(columns))}"
        cursor.execute(f"{statement} RETURNING id", _adapted([values])[0])
        for instance, (pk,) in zip(some, sorted(cursor.fetchall()), strict=True):
            instance.pk, instance._state.adding, instance._state.db = pk, False, DEFAULT_DB_ALIAS


def insert_values(
    model: type[models.Model],
    columns: tuple[str, ...],
    rows: Sequence[Row],
    *,
    replace_on: tuple[str, ...] = (),
    skip_existing: bool = False,
) -> None:
    """Store rows that need no id. One that matches a stored row in the unique columns `replace_on` overwrites it."""
    if not rows:
        return
    statement = f"INSERT INTO {_table(model)} ({_names(columns)}) VALUES ({_placeholders(len(columns))})"
    if replace_on:
        changes = ", ".join(f'"{column}" = excluded."{column}"' for column in columns if column not in replace_on)
        statement += f" ON CONFLICT ({_names(replace_on)}) DO UPDATE SET {changes}"
    elif skip_existing:
        statement += " ON CONFLICT DO NOTHING"
    _execute_many(statement, rows)


def add_to(model: type[models.Model], unique: tuple[str, ...], total: str, rows: Sequence[Row]) -> None:
    """Each row has its `unique` values and then an amount, which is added to the stored `total` or begins it."""
    if rows:
        table, columns = _table(model), (*unique, total)
        _execute_many(
            f"INSERT INTO {table} ({_names(columns)}) VALUES ({_placeholders(len(columns))}) "
            f'ON CONFLICT ({_names(unique)}) DO UPDATE SET "{total}" = {table}."{total}" + excluded."{total}"',
            rows,
        )


def update(instances: Sequence[models.Model], columns: Sequence[str]) -> None:
    """Write some columns of stored rows of one model."""
    if instances:
        meta = instances[0]._meta
        changes = ", ".join(f'"{column}" = %s' for column in columns)
        rows = [[*(getattr(instance, column) for column in columns), instance.pk] for instance in instances]
        _execute_many(f'UPDATE {meta.db_table} SET {changes} WHERE "{meta.pk.column}" = %s', rows)


def _cursor() -> CursorWrapper:
    """This thread's cursor. Finding the connection and opening one costs as much as a small query."""
    cursor = getattr(_this_thread, "cursor", None)
    if cursor is None or cursor.cursor.connection is not cursor.db.connection or cursor.db.force_debug_cursor:
        cursor = _this_thread.cursor = connections[DEFAULT_DB_ALIAS].cursor()
    return cursor


def _select(model: type[models.Model], columns: tuple[str, ...], source: str, params: Row) -> list[Row]:
    cursor = _cursor()
    cursor.execute(f"SELECT {_names(columns, 't.')} FROM {source}", _adapted([params])[0])
    rows: list[Any] = [list(row) for row in cursor.fetchall()]
    for index, convert in _converters(model, columns):
        for row in rows:
            if row[index] is not None:
                row[index] = convert(row[index])
    return rows


def _execute_many(statement: str, rows: Sequence[Row]) -> None:
    cursor = _cursor()
    if len(rows) == 1:  # psycopg's pipeline costs more than it saves on one row
        cursor.execute(statement, _adapted(rows)[0])
    else:
        cursor.executemany(statement, _adapted(rows))


@cache
def _converters(model: type[models.Model], columns: tuple[str, ...]) -> list[tuple[int, Callable[[Any], Any]]]:
    converters: list[tuple[int, Callable[[Any], Any]]] = []
    for index, column in enumerate(columns):
        field = model._meta.get_field(column)
        if isinstance(field, models.JSONField):
            converters.append((index, json.loads))
        elif isinstance(field, models.DateTimeField) and _is_sqlite():
            converters.append((index, lambda moment: moment.replace(tzinfo=UTC)))
    return converters


def _adapted(rows: Iterable[Row]) -> list[list[Any]]:
    adapters = _SQLITE_ADAPTERS if _is_sqlite() else _POSTGRES_ADAPTERS
    return [[adapters[type(value)](value) if type(value) in adapters else value for value in row] for row in rows]


@cache
def _is_sqlite() -> bool:
    return connections[DEFAULT_DB_ALIAS].vendor == "sqlite"


def _table(model: type[models.Model]) -> str:
    return model._meta.db_table


@cache
def _names(columns: tuple[str, ...], prefix: str = "") -> str:
    return ", ".join(f'{prefix}"{column}"' for column in columns)


def _placeholders(count: int) -> str:
    return ", ".join(["%s"] * count)


def _tuples(count: int, width: int) -> str:
    return ", ".join([f"({_placeholders(width)})"] * count)


def _in_chunks(items: Sequence[Any]) -> Iterable[Sequence[Any]]:
    return (items[start : start + _ROWS_AT_ONCE] for start in range(0, len(items), _ROWS_AT_ONCE))
