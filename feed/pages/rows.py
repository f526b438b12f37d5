"""What the lists have in common: a turn as one row, and the links between pages."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Generic

from django.db.models import QuerySet
from django.http import QueryDict

from feed.pages import marks, stalls
from feed.pages.names import Names
from feed.paging import Row, page_below
from lifecycle.core import wording
from lifecycle.core.facts import TurnFacts
from lifecycle.core.states import WORKING, Reason, TurnState
from lifecycle.core.text import one_line
from lifecycle.facts_store import facts_of
from lifecycle.models import Turn
from narration.core import drafts
from narration.models import Narration

PAGE_SIZE = 40
SUBAGENTS_SHOWN = 4


@dataclass(slots=True)
class TurnRow:
    turn: Turn
    facts: TurnFacts
    title: str
    where: str
    work: marks.Mark
    reply: marks.Mark
    says: str = ""
    children: list[tuple[marks.Mark, str]] = field(default_factory=list)
    more_children: int = 0


def title_of(turn: Turn) -> str:
    if turn.reason == Reason.PAIRING and not turn.request:
        return "A message that was held for pairing"
    return one_line(turn.request, 200) or "A request with no text"


def turn_rows(turns: Sequence[Turn], *, with_steps: bool = False) -> list[TurnRow]:
    names, facts = Names(turns), facts_of(turns, with_steps=with_steps)
    return [
        TurnRow(
            turn,
            facts[turn.pk],
            title_of(turn),
            names.of(turn),
            marks.of_work(turn),
            marks.of_reply(turn, facts[turn.pk]),
        )
        for turn in turns
    ]


def explained_rows(turns: Sequence[Turn]) -> list[TurnRow]:
    """Rows that also say what each turn is doing or what went wrong, and list its sub-agents."""
    rows, silences = turn_rows(turns, with_steps=True), stalls.describe(turns)
    narrations = {narration.pk: narration.current_text for narration in Narration.objects.filter(turn__in=turns)}
    for row in rows:
        turn, facts = row.turn, row.facts
        cause = one_line(wording.cause(facts, turn.state, turn.reason), 300)
        row.says = f"{wording.headline(turn.state, turn.reason)} {cause}".strip()
        if turn.pk in silences:
            row.says = f"{row.says.removesuffix('.')}. {silences[turn.pk]}"
        if turn.state == TurnState.SILENT and turn.record.silent_at:
            row.says = "The agent chose not to reply."
        if turn.state in WORKING and not row.says:
            row.says = narrations.get(turn.pk) or "".join(drafts.tool_lines(facts)[-1:])
        if turn.is_open:
            row.children = [
                (marks.of_subagent(each, turn), one_line(each.task or "A sub-agent", 200))
                for each in drafts.listed_subagents(facts, SUBAGENTS_SHOWN)
            ]
            row.more_children = turn.record.subagents - len(row.children)
    return rows


@dataclass(frozen=True, slots=True)
class Slice(Generic[Row]):
    rows: list[Row]
    older: str  # a query string, or empty where there is no such page
    newest: str


def page_of(rows: QuerySet[Row], query: QueryDict, size: int = PAGE_SIZE) -> Slice[Row]:
    """The page of `rows` that the address asks for, with the links to others."""
    before = whole_number(query, "before") or None
    found, cursor = page_below(before, rows, size)
    return slice_of(found, cursor, query)


def slice_of(found: list[Row], cursor: int | None, query: QueryDict) -> Slice[Row]:
    """A page with its links. They drop `from`, which is a position within this page."""
    older, newest = (changed(query, before=before, **{"from": None}) for before in (cursor, None))
    return Slice(found, older if cursor else "", newest if whole_number(query, "before") else "")


@dataclass(frozen=True, slots=True)
class Window:
    """The part of a timeline that is shown: the steps from `start` up to `end`, counted from zero."""

    start: int
    end: int
    total: int
    earlier: str  # a query string, or empty where there are no such steps
    later: str


def window_of(total: int, query: QueryDict, size: int) -> Window:
    """The window that the address asks for, or else the latest."""
    latest, asked = max(0, total - size), whole_number(query, "from")
    start = latest if asked is None else min(asked, latest)
    earlier = f"?from={max(0, start - size)}" if start else ""
    later = f"?from={start + size}" if start < latest else ""
    return Window(start, min(total, start + size), total, earlier, later)


def whole_number(query: QueryDict, name: str) -> int | None:
    value = query.get(name, "")
    return int(value) if value.isdecimal() and len(value) < 18 else None


def changed(query: QueryDict, **changes: Any) -> str:
    """The same query string with some values replaced. None drops one."""
    result = QueryDict(mutable=True)
    result.update({name: str(value) for name, value in {**query.dict(), **changes}.items() if value not in (None, "")})
    return f"?{result.urlencode()}"
