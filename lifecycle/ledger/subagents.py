"""Sub-agents: the news of their start and end, and the watch on those that fall silent."""

from datetime import datetime, timedelta

from lifecycle.core import events, folding, verdict
from lifecycle.core.facts import SubAgentFacts
from lifecycle.core.moments import earliest
from lifecycle.core.states import OPEN, ActivityKind, Reason, SubAgentState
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
    while True:
        excused = turn.record.interrupted or facts.waiting == Reason.APPROVAL  # its silence has a known cause
        deadlines = {each.key: _deadline(ledger, turn, each, judged, excused) for each in facts.running_subagents}
        late = [facts.subagents[key] for key, deadline in deadlines.items() if deadline <= ledger.now]
        if not late:
            return earliest(*deadlines.values())
        others_are_working = _is_far_from_stalling(ledger, turn)
        for subagent in late:
            if judged.state not in OPEN or ledger.now >= verdict.abandon_deadline(turn.record, subagent):
                _give_up_on(ledger, turn, subagent)
            else:
                subagent.quiet = True
                if others_are_working:  # or else the news that the whole turn has stalled says enough
                    _announce_quiet(ledger, turn, subagent)
        ledger.save_facts()
        ledger.facts.load_quietest(turn, AT_ONCE)


def _deadline(ledger: Ledger, turn: Turn, subagent: SubAgentFacts, judged: Verdict, excused: bool) -> datetime:
    if judged.reason in (Reason.INTERRUPTED, Reason.ABANDONED):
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
