"""Finds turns by their words and their asker, for History and the API.

A turn matches if each term is in one of its requests, its replies or its askers' names. A common word fills a page
from the latest turns, which are checked one by one. Failing that, the index lists the turns that have the rarest term,
and only those are checked.
"""

from collections.abc import Sequence
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.db.models.lookups import IsNull

from feed import links
from feed.access import Viewer
from lifecycle import sql
from lifecycle.core import words
from lifecycle.models import Message, SearchEntry, Turn

BY_ID, BY_TIME = ("pk",), ("opened_at", "pk")
NEARBY = 1000
# To tell which term is the rarest, this many of its entries are counted at most.
MOST_COUNTED = 5000


class Search:
    def __init__(self, viewer: Viewer, text: str = "", sender: str = "") -> None:
        self._viewer, self._text, self._sender = viewer, text.strip(), sender
        self._terms = words.terms(text)

    def newest(self, turns: QuerySet[Turn], most: int, order: Sequence[str]) -> list[int]:
        """The ids of the last matches in `order`, last first. `turns` must be those that the viewer may see."""
        turns = turns.order_by(*(f"-{column}" for column in order))
        keys = turns.values_list(*order)
        if self._sender:
            keys = keys.filter(_has(Message.objects.filter(sender=self._sender)))
        found: set[tuple[Any, ...]] = set()
        if self._text:
            found.update(keys.filter(pk__in=links.turns_named(self._viewer, self._text)))
        if self._terms or not self._text:
            keys = keys.filter(*(_has(self._entries().filter(words__contains=term.pattern)) for term in self._terms))
            found.update(self._first(keys, turns, most, order[0]))
        return [key[-1] for key in sorted(found, reverse=True)[:most]]

    def _first(self, keys: QuerySet[Any, Any], turns: QuerySet[Turn], most: int, column: str) -> list[Any]:
        """The first `most` of `keys`, taken from the latest turns if they fill the page, or else from an index."""
        if not (self._terms or self._sender):
            return list(keys[:most])
        counts = [rows[:MOST_COUNTED].count() for rows in self._indexed(MOST_COUNTED)]
        count = min(counts)
        if count > NEARBY:
            horizon = turns.values_list(column, flat=True)[NEARBY : NEARBY + 1].first()
            near = list((keys.filter(**{f"{column}__gte": horizon}) if horizon else keys)[:most])
            if len(near) == most or not horizon:
                return near
        rarest = self._indexed()[counts.index(count)]
        return list(keys.filter(pk__in=rarest.values("turn"))[:most]) if count else []

    def _indexed(self, enough: int = -1) -> list[QuerySet[Any]]:
        """The rows that have each term, and the sender's requests. `enough` is as in `sql.has_term`."""
        found: list[QuerySet[Any]] = [SearchEntry.objects.filter(sql.has_term(term, enough)) for term in self._terms]
        return [*found, Message.objects.filter(sender=self._sender)] if self._sender else found

    def _entries(self) -> QuerySet[SearchEntry]:
        """The entries that the viewer may search. A turn can send a reply to a chat that they were not granted."""
        if self._viewer.sees_all:
            return SearchEntry.objects.all()
        is_granted = Exists(self._viewer.deliveries().filter(pk=OuterRef("delivery")))
        return SearchEntry.objects.filter(Q(delivery=None) | is_granted)


def _has(rows: QuerySet[Any]) -> IsNull:
    """Whether a turn has one of these rows. Postgres would turn EXISTS into a join, and read them all."""
    return IsNull(Subquery(rows.filter(turn=OuterRef("pk")).values("pk")[:1]), False)
