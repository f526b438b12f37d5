"""Announces the start and end of sub-agents, and notices those that fall silent."""

from datetime import datetime, timedelta

from lifecycle.core import events, folding, verdict
from lifecycle.core.facts import BUSY, SubAgentFacts
from lifecycle.core.moments import earliest
from lifecycle.core.states import OPEN, ActivityKind, Reason, SubAgentState, TurnState
from lifecycle.core.text import clip, one_line
from lifecycle.core.verdict import Verdict
from lifecycle.ledger import notices, turn_incidents
from lifecycle.ledger.ledger import Ledger
from lifecycle.models import Turn

AT_ONCE = 100


def record(ledger: Ledger, turn: Turn, event: events.SubAgentSpawned | events.SubAgentFinished) -> None:
    facts = ledger.facts.of(turn)
    known = facts.subagents.get(event.subagent)
    was_spawned = known is not None and known.task is not None
    had_reported = known is not None and known.ended_at is not None and not known.given_up
    folding.apply(facts, event, ledger.now)
    if isinstance(event, events.SubAgentSpawned) and not was_spawned:
        ledger.add_activity(ActivityKind.SUBAGENT_SPAWNED, "Sub-agent spawned", event.task, turn=turn)
    if isinstance(event, events.SubAgentFinished) and not had_reported:
        _announce_end(ledger, turn, facts.subagents[event.subagent])


def watch(ledger: Ledger, turn: Turn, judged: Verdict) -> datetime | None:
    """Act on the sub-agents that have gone quiet or will never report, and return when to look again."""
    facts = ledger.facts.of(turn)
    if any(deadline <= ledger.now for deadline in _deadlines(ledger, turn, judged).values()):
        _excuse_ancestors(ledger, turn)
    while True:
        deadlines = _deadlines(ledger, turn, judged)
        late = [facts.subagents[key] for key, deadline in deadlines.items() if deadline <= ledger.now]
        if not late:
            return earliest(*deadlines.values())
        others_are_working = _is_far_from_stalling(ledger, turn)
        for subagent in late:
            if judged.state not in OPEN or ledger.now >= verdict.abandon_deadline(turn.record, subagent):
                _give_up_on(ledger, turn, subagent)
            else:
                subagent.quiet = True
                if others_are_working:  # otherwise the whole turn is about to be announced as stalled
                    _announce_quiet(ledger, turn, subagent)
        ledger.save_facts()
        ledger.facts.load_quietest(turn, AT_ONCE)


def _excuse_ancestors(ledger: Ledger, turn: Turn) -> None:
    """Put off the deadline of each sub-agent that waits for a busy one, but not past that one's own."""
    facts, settings = ledger.facts.of(turn), ledger.settings(turn)
    allowed = verdict.silence_allowed(turn.record, settings, is_busy=False)
    ledger.facts.load_busy_subagents(turn)
    for busy in [subagent for subagent in facts.running_subagents if subagent.doing in BUSY]:
        heard = min(ledger.now, verdict.quiet_deadline(turn.record, busy, settings) - allowed)
        for ancestor in folding.lineage(facts, busy.parent):
            if ancestor.doing not in BUSY:
                ancestor.heard = max(ancestor.heard, heard)
    ledger.save_facts()
    ledger.facts.load_quietest(turn, AT_ONCE)


def _deadlines(ledger: Ledger, turn: Turn, judged: Verdict) -> dict[str, datetime]:
    facts = ledger.facts.of(turn)
    excused = turn.record.interrupted or facts.waiting == Reason.APPROVAL  # its silence has a known cause
    return {each.key: _deadline(ledger, turn, each, judged, excused) for each in facts.running_subagents}


def _deadline(ledger: Ledger, turn: Turn, subagent: SubAgentFacts, judged: Verdict, excused: bool) -> datetime:
    if judged.state == TurnState.ERROR and judged.reason != Reason.FAILED:  # we have given up on the whole turn
        return ledger.now
    quiet_at = verdict.quiet_deadline(turn.record, subagent, ledger.settings(turn))
    if judged.state not in OPEN:  # nobody is waiting for it any more
        return quiet_at
    abandon_at = verdict.abandon_deadline(turn.record, subagent)
    if excused:
        return max(abandon_at, judged.due or abandon_at)
    return abandon_at if subagent.quiet else min(quiet_at, abandon_at)


def _is_far_from_stalling(ledger: Ledger, turn: Turn) -> bool:
    settings = ledger.settings(turn)
    stall = verdict.stall_deadline(ledger.facts.of(turn), settings)
    return stall is not None and stall - ledger.now >= timedelta(seconds=settings.stall_seconds / 2)


def _announce_quiet(ledger: Ledger, turn: Turn, subagent: SubAgentFacts) -> None:
    headline = "A sub-agent has gone quiet"
    ledger.add_activity(ActivityKind.SUBAGENT_STALLED, headline, subagent.task or "", turn=turn)
    turn_incidents.subagent_stalled(ledger, turn, subagent, f"{headline}.")


def _give_up_on(ledger: Ledger, turn: Turn, subagent: SubAgentFacts) -> None:
    ledger.facts.load_running_calls(turn, subagent.key)
    folding.give_up_on(ledger.facts.of(turn), subagent, ledger.now)
    ledger.add_activity(ActivityKind.SUBAGENT_FAILED, "Sub-agent never reported back", subagent.task or "", turn=turn)


def _announce_end(ledger: Ledger, turn: Turn, subagent: SubAgentFacts) -> None:
    failed = subagent.state == SubAgentState.FAILED
    kind = ActivityKind.SUBAGENT_FAILED if failed else ActivityKind.SUBAGENT_COMPLETED
    headline, task = f"Sub-agent {subagent.state}", one_line(subagent.task or "", 80)
    ledger.add_activity(kind, headline, " — ".join(filter(None, [task, subagent.summary])), turn=turn)
    title = f"{headline}: {task}" if task else headline
    if failed:
        title = f"⚠️ {title}"
    notices.notify(ledger, turn, f"{title}\n{clip(subagent.summary, 1500)}".strip(), key="subagent")
