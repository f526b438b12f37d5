"""Prices each model call, and adds it to its turn or its job's run, and to its day."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

from lifecycle import sql
from lifecycle.core import events, prices
from lifecycle.ledger import budgets, jobs, run_steps
from lifecycle.ledger.ledger import Ledger
from lifecycle.models import DailyUsage, ModelCall, Turn

_COPIED = {"subagent", "provider", "model", "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"}


class Payer(NamedTuple):
    """The agent, chat and person that a call's cost is counted under. The defaults mean that we do not know."""

    agent: str | None = None
    platform: str = ""
    channel: str = ""
    sender: str = ""

    @classmethod
    def of(cls, turn: Turn | None) -> "Payer":
        return cls(turn.agent, turn.platform, turn.channel, turn.sender) if turn and turn.is_asked else cls()


class Meter:
    """The model calls of one transaction, under the source's lock. `save` stores them."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._calls: list[ModelCall] = []
        self._earlier_payers: dict[Turn, Payer] = {}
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

    def watch(self, turn: Turn) -> None:
        """Call this before an event changes the turn. If its payer changes, `save` moves its earlier calls."""
        self._earlier_payers.setdefault(turn, Payer.of(turn))

    def save(self) -> None:
        moved = [turn for turn, payer in self._earlier_payers.items() if turn.has_usage and payer != Payer.of(turn)]
        for turn in moved:
            for call in sql.fetch(ModelCall, turn_id=turn.pk):
                self._day(call, self._earlier_payers[turn]).add_usage(call, times=-1)
                self._day(call, Payer.of(turn)).add_usage(call)
        sql.insert([call for call in self._calls if call.pk is None])
        for call in self._calls:
            self._day(call, Payer.of(call.turn)).add_usage(call)
        for day in self._days.values():
            if day.input_tokens or day.output_tokens or day.cost:
                day.save()
            elif day.pk:
                day.delete()
        for turn in {*moved, *(call.turn for call in self._calls if call.turn and not call.is_narration)}:
            budgets.check_turn(self._ledger, turn)
        for day in self._days.values():
            budgets.check_day(self._ledger, day)

    def _add(self, turn: Turn | None, used: events.TokensUsed, at: datetime) -> ModelCall:
        call = ModelCall(turn=turn, at=at, cost=prices.cost_of(used, at), **used.model_dump(include=_COPIED))
        self._calls.append(call)
        return call

    def _day(self, call: ModelCall, payer: Payer) -> DailyUsage:
        """The row that sums this call."""
        same: dict[str, Any] = {"day": call.at.astimezone(UTC).date(), "source_id": self._ledger.source_id}
        same |= {"model": call.model, "is_narration": call.is_narration, "job_id": call.job_id, **payer._asdict()}
        key = tuple(same.values())
        if key not in self._days:
            self._days[key] = next(iter(sql.fetch(DailyUsage, **same)), None) or DailyUsage(**same)
        return self._days[key]
