"""Prices each model call, and adds it to its turn or its job's run. Callers hold the source's lock."""

from lifecycle import sql
from lifecycle.core import events, prices
from lifecycle.ledger import jobs
from lifecycle.ledger.ledger import Ledger
from lifecycle.models import ModelCall, Turn

_COPIED = {"subagent", "provider", "model", "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"}


def record(ledger: Ledger, turn: Turn | None, event: events.Usage) -> None:
    at = event.at or ledger.now
    call = ModelCall(at=at, cost=prices.cost_of(event, at), **event.model_dump(include=_COPIED))
    if turn:
        call.turn = turn
        turn.add_usage(call)
    elif run := jobs.run_at(ledger, event.job, at):
        call.run = run
        run.add_usage(call)
        run.save()
    sql.insert([call])
