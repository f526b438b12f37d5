"""Sub-agents: their rows for the API, and the news of their start and end."""

from datetime import datetime

from lifecycle.core import events, facts, verdict
from lifecycle.core.states import OPEN, ActivityKind
from lifecycle.core.text import clip, one_line
from lifecycle.core.verdict import Verdict
from lifecycle.ledger import deliveries
from lifecycle.ledger.book import Book
from lifecycle.models import SubAgent, Turn


def record(book: Book, turn: Turn, event: events.SubAgentSpawned | events.SubAgentFinished) -> None:
    known = turn.facts.children.get(event.subagent)
    was_spawned, had_ended = (known.task is not None, known.ok is not None) if known else (False, False)
    facts.apply(turn.facts, event, book.now)
    if isinstance(event, events.SubAgentSpawned) and not was_spawned:
        book.note(ActivityKind.SUBAGENT_SPAWNED, "Sub-agent spawned", event.task, turn=turn)
    if isinstance(event, events.SubAgentFinished) and not had_ended:
        _announce_end(book, turn, event.subagent)
    _save(book, turn, event.subagent)


def watch(book: Book, turn: Turn, judged: Verdict) -> datetime | None:
    """Notice the sub-agents that have gone quiet or will never report, and return when to look again."""
    known, deadlines = turn.facts, []
    quiet_at = verdict.quiet_deadlines(known, book.settings(turn), judged)
    for key, child in known.running.items():
        give_up = child.heard + verdict.ABANDON_AFTER
        if judged.state not in OPEN:  # nobody is waiting for it any more
            give_up = book.now if judged.reason in ("interrupted", "abandoned") else quiet_at.pop(key, book.now)
        if book.now >= give_up:
            facts.end_child(known, key, book.now, book.now, ok=False, summary="It never reported back.")
            book.note(ActivityKind.SUBAGENT_FAILED, "Sub-agent never reported back", child.task or "", turn=turn)
            _save(book, turn, key)
        elif key in quiet_at and book.now >= quiet_at[key]:
            child.quiet = True
            book.note(ActivityKind.SUBAGENT_STALLED, "A sub-agent has gone quiet", child.task or "", turn=turn)
            _save(book, turn, key)
            deadlines.append(give_up)
        else:
            deadlines.append(quiet_at.get(key, give_up))
    quiet = [key for key, child in known.children.items() if child.quiet]
    SubAgent.objects.filter(turn=turn, quiet=True).exclude(key__in=quiet).update(quiet=False)
    return min(deadlines, default=None)


def _announce_end(book: Book, turn: Turn, key: str) -> None:
    child = turn.facts.children[key]
    kind = ActivityKind.SUBAGENT_COMPLETED if child.ok else ActivityKind.SUBAGENT_FAILED
    headline, task = f"Sub-agent {child.state}", one_line(child.task or "", 80)
    book.note(kind, headline, " — ".join(filter(None, [task, child.summary])), turn=turn)
    if book.settings(turn).notify_subagents:
        title = f"{headline}: {task}" if task else headline
        deliveries.notify(book, turn, f"{'' if child.ok else '⚠️ '}{title}\n{clip(child.summary, 1500)}".strip())


def _save(book: Book, turn: Turn, key: str) -> None:
    child = turn.facts.children[key]
    values = {
        "parent": child.parent,
        "task": child.task or "",
        "state": child.state,
        "quiet": child.quiet,
        "summary": child.summary,
        "spawned_at": child.at,
        "ended_at": child.ended_at,
    }
    row = SubAgent(turn=turn, key=key, **values)
    SubAgent.objects.bulk_create([row], update_conflicts=True, unique_fields=["turn", "key"], update_fields=values)
    book.moved(turn)
