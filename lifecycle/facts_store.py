"""Loads the few rows of a turn that the work at hand needs, and saves those that were changed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from operator import attrgetter
from typing import Any, Generic, TypeVar

from django.db import models

from lifecycle import sql
from lifecycle.core import events
from lifecycle.core.delivery import Phase
from lifecycle.core.facts import (
    BUSY,
    CALLS_SHOWN,
    SUBAGENTS_SHOWN,
    CallFacts,
    Doing,
    ReplyFacts,
    SubAgentFacts,
    TurnFacts,
)
from lifecycle.core.folding import DEEPEST_NESTING, MAIN, resumes_after_death
from lifecycle.core.states import SPOKEN_BY_AGENT, SubAgentState, ToolCallState
from lifecycle.counts import CountChanges
from lifecycle.models import Delivery, SubAgent, ToolCall, Turn

F = TypeVar("F", CallFacts, SubAgentFacts)

_REPLY_FIELDS = tuple(field.name for field in fields(ReplyFacts))
_REPLY_GROUPS: dict[str, Sequence[object]] = {"proactive": [False], "kind": SPOKEN_BY_AGENT, "phase": list(Phase)}
_DOINGS = {"doing": [doing for doing in Doing if doing != Doing.NOTHING]}


class FactsStore:
    """The facts of some turns. Only the ledger changes and saves them, under the source's lock."""

    def __init__(self) -> None:
        self._facts: dict[int, TurnFacts] = {}
        self._calls = _Rows(ToolCall, CallFacts, "calls", "is_shown", self._facts)
        self._subagents = _Rows(SubAgent, SubAgentFacts, "subagents", "doing", self._facts)

    def of(self, turn: Turn) -> TurnFacts:
        facts = self._facts.get(turn.id)
        if facts is None:
            facts = self._facts[turn.id] = TurnFacts(turn.record)
            if not turn.record.tool_calls:
                self._calls.complete.add(turn.pk)
            if not turn.record.has_subagent_rows:
                self._subagents.complete.add(turn.pk)
        return facts

    def load_named(self, named: Sequence[tuple[Turn, events.Event]]) -> None:
        """Load the calls and sub-agents that these events name, and whoever those belong to."""
        calls, subagents = [], []
        for turn, event in named:
            self.of(turn)
            if call := event.key_of("call"):
                calls.append((turn.pk, call))
            if isinstance(event, events.SubAgentSpawned):
                calls += [(turn.pk, key) for key in event.calls]
            subagents += [(turn.pk, key) for name in ("subagent", "parent") if (key := event.key_of(name))]
        self._load_with_ancestors(subagents + [(pk, call.subagent) for pk, call in self._calls.load_keys(calls)])

    def load_busy_subagents(self, turn: Turn) -> None:
        """Load the nested sub-agents that are allowed a long silence, and their ancestors."""
        self._subagents.load_where(turn.pk, doing=list(BUSY), parent=sql.NOT_EMPTY)
        self._load_with_ancestors([(turn.pk, each.parent) for each in self.of(turn).subagents.values()])

    def load_calls_ended_by(self, turn: Turn, event: events.Event) -> None:
        if resumes_after_death(turn.record, event):
            running = self._calls.load_where(turn.pk, state=ToolCallState.RUNNING)
            self._subagents.load_keys([(pk, call.subagent) for pk, call in running])
            self._subagents.load_where(turn.pk, doing=Doing.APPROVAL)
        elif isinstance(event, events.TurnFinished):
            self.load_running_calls(turn, MAIN)
        elif isinstance(event, events.SubAgentFinished):
            self.load_running_calls(turn, event.subagent)

    def load_running_calls(self, turn: Turn, owner: str) -> None:
        actor = turn.record if owner == MAIN else self.of(turn).subagents.get(owner)
        if actor and actor.running_calls:
            self._calls.load_where(turn.pk, state=ToolCallState.RUNNING, subagent=owner)

    def load_for_verdict(self, turns: Iterable[Turn]) -> None:
        """Load what `verdict.judge` needs. Any changes to these turns' rows must have been saved."""
        turns = list(turns)
        for turn in turns:
            facts = self.of(turn)
            facts.agent, facts.replies = turn.agent, []
        answered = [turn.pk for turn in turns if turn.record.replies]
        rows = sql.fetch_first(Delivery, ("turn_id", *_REPLY_FIELDS), answered, _REPLY_GROUPS, ("-said_at", "-id"))
        replies = [(row[0], ReplyFacts(**dict(zip(_REPLY_FIELDS, row[1:], strict=True)))) for row in rows]
        for pk, reply in sorted(replies, key=lambda pair: (pair[1].said_at, pair[1].id)):
            self._facts[pk].replies.append(reply)
        for order in ("heard", "-heard"):
            self._subagents.load_first([turn.pk for turn in turns], _DOINGS, order)

    def load_quietest(self, turn: Turn, limit: int) -> None:
        self._subagents.load_first([turn.pk], _DOINGS, "heard", limit)

    def load_for_display(self, turns: Iterable[Turn]) -> None:
        """Load the latest calls, some that are still running, and the first few sub-agents in each state."""
        ids = [turn.pk for turn in turns]
        self._calls.load_first(ids, {"is_shown": [True]}, "-started_at", CALLS_SHOWN)
        self._calls.load_first(ids, {"state": [ToolCallState.RUNNING]}, "subagent", CALLS_SHOWN)
        self._subagents.load_first(ids, {"state": list(SubAgentState)}, "spawned_at", SUBAGENTS_SHOWN)

    def save(self, counts: CountChanges) -> None:
        self._calls.save()
        for old, new in self._subagents.save():
            counts.move(SubAgent, old, new)

    def _load_with_ancestors(self, subagents: list[tuple[int, str]]) -> None:
        for _ in range(DEEPEST_NESTING):
            if not (found := self._subagents.load_keys(subagents)):
                break
            subagents = [(pk, subagent.parent) for pk, subagent in found]


def facts_of(turns: Sequence[Turn], *, with_steps: bool = True) -> dict[int, TurnFacts]:
    """For a reader, by turn id: enough to judge each turn and, `with_steps`, to say what it is doing."""
    store = FactsStore()
    store.load_for_verdict(turns)
    if with_steps:
        store.load_for_display(turns)
    return {turn.pk: store.of(turn) for turn in turns}


class _Rows(Generic[F]):
    """The tool calls or the sub-agents of those turns. A row that is already in memory is never replaced."""

    def __init__(
        self, model: type[models.Model], kind: type[F], attribute: str, derived: str, facts: dict[int, TurnFacts]
    ) -> None:
        self.complete: set[int] = set()  # turns that have no rows but those in memory
        self._model, self._facts, self._attribute = model, facts, attribute
        self._kind: type[F] = kind
        self._fields = tuple(kind.__dataclass_fields__)
        self._derived = derived  # a property that is stored too, for an index
        self._values: Callable[[F], tuple[Any, ...]] = attrgetter(*self._fields, derived)
        self._stored: dict[tuple[int, str], tuple[Any, ...] | None] = {}  # None where there is no such row

    def load_keys(self, keys: Sequence[tuple[int, str]]) -> list[tuple[int, F]]:
        """Return the rows that were not in memory yet."""
        wanted = [pair for pair in dict.fromkeys(keys) if pair[1] and pair[0] not in self.complete]
        wanted = [pair for pair in wanted if pair not in self._stored]
        self._stored.update(dict.fromkeys(wanted))
        return self._keep(sql.fetch_by_key(self._model, ("turn_id", *self._fields), wanted))

    def load_where(self, turn_id: int, **conditions: object) -> list[tuple[int, F]]:
        if turn_id in self.complete:
            return []
        return self._keep(sql.fetch_values(self._model, ("turn_id", *self._fields), turn_id=turn_id, **conditions))

    def load_first(self, turn_ids: Sequence[int], groups: dict[str, Any], order: str, limit: int = 1) -> None:
        turn_ids = [pk for pk in turn_ids if pk not in self.complete]
        self._keep(sql.fetch_first(self._model, ("turn_id", *self._fields), turn_ids, groups, [order], limit))

    def save(self) -> list[tuple[str | None, str]]:
        """Write the rows that are new or differ, and return the old and new state of each."""
        changed, states, state = [], [], self._fields.index("state")
        for pk in self._facts:
            for key, row in self._of(pk).items():
                values: tuple[Any, ...] = self._values(row)
                if (stored := self._stored.get((pk, key))) != values:
                    states.append((stored[state] if stored else None, row.state))
                    self._stored[pk, key] = values
                    changed.append((pk, *values))
        columns = ("turn_id", *self._fields, self._derived)
        sql.insert_values(self._model, columns, changed, replace_on=("turn_id", "key"))
        return states

    def _of(self, turn_id: int) -> dict[str, F]:
        rows: dict[str, F] = getattr(self._facts[turn_id], self._attribute)
        return rows

    def _keep(self, rows: Sequence[sql.Row]) -> list[tuple[int, F]]:
        kept = []
        for stored in rows:
            pk, row = stored[0], self._kind(**dict(zip(self._fields, stored[1:], strict=True)))
            if row.key not in self._of(pk):
                self._of(pk)[row.key], self._stored[pk, row.key] = row, self._values(row)
                kept.append((pk, row))
        return kept
