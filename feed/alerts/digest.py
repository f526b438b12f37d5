"""The daily or weekly digest: what ran, what it cost, what went wrong, and who is still owed an answer."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from django.conf import settings
from django.db.models import Count, Q, Sum
from django.utils import timezone

from feed.alerts import wording
from feed.alerts.models import AlertTarget, Digest
from feed.incidents import CUT_OFF, urgency
from lifecycle.core.states import SPOKEN_BY_AGENT, IncidentKind, JobState, TurnState
from lifecycle.core.text import count
from lifecycle.models import Incident, JobRun, ModelCall, Turn
from lifecycle.models.incidents import UNRESOLVED

MOST_OWED_LISTED = 10

_UNANSWERED = (
    IncidentKind.TURN_APPROVAL,
    IncidentKind.TURN_UNDELIVERED,
    IncidentKind.TURN_TIMEOUT,
    IncidentKind.TURN_ERROR,
)
_OWED = Q(kind__in=_UNANSWERED) | Q(delivery__kind__in=SPOKEN_BY_AGENT, delivery__proactive=False)


def write(target: AlertTarget) -> wording.Text:
    """Cover the time since the previous digest was due, even if this one is late or the clocks have changed."""
    due_at = timezone.localtime(target.digest_due_at, ZoneInfo(target.time_zone))
    since = due_at - timedelta(days=7 if target.digest == Digest.WEEKLY else 1)
    lines = [f"Since {wording.moment(target, since)}.", _ran(since), _cost(since), _went_wrong(since), *_owed(target)]
    return wording.Text(f"Your {target.digest} digest", "\n".join([*lines, f"{settings.PUBLIC_URL}/incidents"]))


def _ran(since: datetime) -> str:
    turns = dict(
        Turn.objects.filter(state__in=TurnState, opened_at__gte=since).values_list("state").annotate(Count("pk"))
    )
    runs = dict(JobRun.objects.filter(at__gte=since).order_by().values_list("state").annotate(Count("pk")))
    runs.pop(JobState.MISSED, None)
    runs.pop(JobState.SKIPPED, None)
    requests = f"{count(sum(turns.values()), 'request')} ({turns.get(TurnState.RESPONDED, 0):,} answered)"
    return f"Ran: {requests} and {count(sum(runs.values()), 'job run')} ({runs.get(JobState.OK, 0):,} succeeded)."


def _cost(since: datetime) -> str:
    calls = ModelCall.objects.filter(at__gte=since)
    used = calls.aggregate(dollars=Sum("cost"), unpriced=Count("pk", filter=Q(cost=None)))
    if used["dollars"] is None:
        return "Cost: not known."
    unpriced = f", and {count(used['unpriced'], 'call')} with no known price" if used["unpriced"] else ""
    return f"Cost: ${used['dollars']:,.2f}{unpriced}."


def _went_wrong(since: datetime) -> str:
    kinds = dict(Incident.objects.filter(opened_at__gte=since).values_list("kind").annotate(Count("pk")))
    tally = ", ".join(f"{kinds[kind]:,} × {kind.replace('.', ' ')}" for kind in sorted(kinds, key=urgency))
    unresolved = Incident.objects.filter(UNRESOLVED).count()
    return f"Went wrong: {tally or 'nothing'}. Unresolved now: {unresolved:,}."


def _owed(target: AlertTarget) -> list[str]:
    owed = Incident.objects.filter(UNRESOLVED, _OWED, turn__isnull=False)
    # A dead source has one incident, which stands for all of its open turns.
    cut_off = Turn.objects.filter(CUT_OFF).exclude(pk__in=owed.values("turn"))
    total = owed.values("turn").distinct().count() + cut_off.count()
    if not total:
        return ["Nobody is owed an answer."]
    listed = list(owed.select_related("turn", "delivery").order_by("pk")[:MOST_OWED_LISTED])
    listed += [
        Incident(headline="The agent went offline.", turn=turn) for turn in cut_off[: MOST_OWED_LISTED - len(listed)]
    ]
    return [f"Still owed an answer: {count(total, 'request')}.", *wording.particulars(target, listed)]
