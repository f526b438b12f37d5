"""Prices each model call, and adds it to its turn or its job's run, and to its day."""

from datetime import UTC, datetime
from typing import Any

from lifecycle import sql
from lifecycle.core import events, prices
from lifecycle.ledger import budgets, jobs, run_steps
from lifecycle.ledger.ledger import Ledger
from lifecycle.models import DailyUsage, ModelCall, Turn

_COPIED = {"subagent", "provider", "model", "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"}
_UNKNOWN_ASKER = {"agent": None, "platform": "", "channel": "", "sender": ""}


class Meter:
    """The model calls of one transaction, under the source's lock. `save` stores them."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._calls: list[ModelCall] = []
        self._newly_asked: list[Turn] = []
        self._days: dict[tuple[Any, ...], DailyUsage] = {}

    def record(self, turn: Turn | None, event: events.Usage) -> None:
        """Record one of the agent's calls."""
        call = self._add(turn, event, event.at or self._ledger.now)
        if turn:
            turn.add_usage(call)
            return
        call.job = jobs.named(self._ledger, event.job)
        call.run = run_steps.run_of(call.job, call.at, event.subagent)
        call.save()  # a later event of this batch may give it another run
        if call.run:
            call.run.add_usage(call)
            call.run.save()
            budgets.check_run(self._ledger, call.run)

    def record_narration(self, turn: Turn, used: events.TokensUsed) -> None:
        """Record a call of ours. It counts towards the day, but is no part of what the agent used."""
        self._add(turn, used, self._ledger.now).is_narration = True

    def note_request(self, turn: Turn) -> None:
        """The turn's first request has come, and says whose its earlier calls were."""
        if turn.has_usage:
            self._newly_asked.append(turn)

    def save(self) -> None:
        for turn in self._newly_asked:
            for call in sql.fetch(ModelCall, turn_id=turn.pk):
                self._day(call, None).add_usage(call, times=-1)
                self._day(call, turn).add_usage(call)
        sql.insert([call for call in self._calls if call.pk is None])
        for call in self._calls:
            self._day(call, call.turn).add_usage(call)
        for day in self._days.values():
            if day.input_tokens > 0 or day.output_tokens > 0 or (day.cost or 0) > 0:
                day.save()
            elif day.pk:
                day.delete()
        for turn in {*self._newly_asked, *(call.turn for call in self._calls if call.turn and not call.is_narration)}:
            budgets.check_turn(self._ledger, turn)
        for day in self._days.values():
            budgets.check_day(self._ledger, day)

    def _add(self, turn: Turn | None, used: events.TokensUsed, at: datetime) -> ModelCall:
        call = ModelCall(turn=turn, at=at, cost=prices.cost_of(used, at), **used.model_dump(include=_COPIED))
        self._calls.append(call)
        return call

    def _day(self, call: ModelCall, turn: Turn | None) -> DailyUsage:
        """The row that sums this call."""
        same: dict[str, Any] = {"day": call.at.astimezone(UTC).date(), "source_id": self._ledger.source_id}
        same |= {"model": call.model, "is_narration": call.is_narration, "job_id": call.job_id}
        same |= {name: getattr(turn, name) for name in _UNKNOWN_ASKER} if turn and turn.is_asked else _UNKNOWN_ASKER
        key = tuple(same.values())
        if key not in self._days:
            self._days[key] = next(iter(sql.fetch(DailyUsage, **same)), None) or DailyUsage(**same)
        return self._days[key]
