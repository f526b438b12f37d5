"""Opens an incident when a budget is passed, and stops nothing. Callers hold the source's lock."""

from datetime import UTC

from django.db.models import Q, Sum

from lifecycle.core.states import IncidentKind
from lifecycle.core.text import dollars
from lifecycle.ledger import incidents
from lifecycle.ledger.ledger import Ledger
from lifecycle.models import Channel, DailyUsage, JobRun, Turn

_KIND = IncidentKind.SPEND_HIGH


def check_turn(ledger: Ledger, turn: Turn) -> None:
    budget = ledger.settings(turn).turn_budget
    if budget is not None and turn.is_asked and (turn.cost or 0) > budget:
        headline = f"A turn has cost more than its budget of {dollars(budget)}."
        incidents.open_incident(ledger, _KIND, f"turn {turn.pk}", headline, turn.request, turn=turn, once=True)


def check_run(ledger: Ledger, run: JobRun) -> None:
    budget = ledger.levels.of().turn_budget
    if budget is not None and (run.cost or 0) > budget:
        headline = f"A run of {run.job.name} has cost more than the budget of {dollars(budget)}."
        subject, cause = f"run {run.pk}", f"{_KIND} job {run.job_id}"
        incidents.open_incident(ledger, _KIND, subject, headline, cause=cause, job=run.job, once=True)


def check_day(ledger: Ledger, usage: DailyUsage) -> None:
    """Check each level above this usage, since a daily budget covers all that is spent under its level."""
    if usage.day != ledger.now.astimezone(UTC).date():
        return
    for level in ledger.levels.chain(usage.platform, usage.channel):
        if (budget := level.overrides.get("daily_budget")) is None:
            continue
        spent = DailyUsage.objects.filter(_under(level), day=usage.day).aggregate(cost=Sum("cost", default=0.0))["cost"]
        if round(spent, 10) > budget:
            headline = f"Spending{_where(level)} passed the daily budget of {dollars(budget)} on {usage.day} (UTC)."
            incidents.open_incident(ledger, _KIND, f"level {level.pk} on {usage.day}", headline, once=True)


def _under(level: Channel) -> Q:
    if not level.platform:
        return Q()
    if not level.key:
        return Q(platform=level.platform)
    threads = Channel.objects.filter(platform=level.platform, parent=level.key).values("key")
    return Q(platform=level.platform) & (Q(channel=level.key) | Q(channel__in=threads))


def _where(level: Channel) -> str:
    """Where a budget applies. A direct chat's name is a person's, and a thread's often quotes a request."""
    on_platform = f" on {level.platform.capitalize()}" if level.platform else ""
    if not level.key:
        return on_platform
    if level.parent:
        return f" in a thread{on_platform}"
    if level.direct:
        return f" in a direct chat{on_platform}"
    return f" in {level.name or level.key}"
