"""Turns changes to incidents into queued alerts. One transaction does both, so a crash loses none."""

from datetime import datetime, timedelta

from django.db.models import Exists, Max, Min, OuterRef, Q

from feed.alerts import digest, pacing, wording
from feed.alerts.models import Alert, AlertGroup, AlertTarget, Quotes
from feed.alerts.pacing import Message
from feed.incidents import ROOT_CAUSES
from feed.quoting import PATIENCE
from lifecycle import clock, db
from lifecycle.core.states import TURN_FAULTS, IncidentKind, IncidentState, Resolution
from lifecycle.models import Incident
from lifecycle.models.incidents import UNRESOLVED, in_state

LOCK = "alerts"
# Time for the other incidents of one cause to open, and for us to learn whether their chats may be quoted.
GATHER = PATIENCE
AT_ONCE = 200
KEEP_ALERTS = timedelta(days=7)


def has_work(now: datetime) -> bool:
    return (
        Incident.objects.filter(needs_alerting=True).exists()
        or AlertGroup.objects.filter(due_at__lte=now).exists()
        or AlertTarget.objects.filter(enabled=True, digest_due_at__lte=now).exists()
    )


def plan() -> datetime | None:
    """Queue the alerts that are due, and return when to plan again, if that is soon."""
    now = clock.now()
    with db.transaction(LOCK):
        has_more = _take_changes(now)
        for group in AlertGroup.objects.filter(due_at__lte=now).select_related("target").order_by("due_at")[:AT_ONCE]:
            _review(group, now)
    for target in AlertTarget.objects.filter(enabled=True, digest_due_at__lte=now):
        _queue_digest(target, now)
    if has_more:
        return now
    due_at: datetime | None = AlertGroup.objects.filter(due_at__lte=now + GATHER).aggregate(at=Min("due_at"))["at"]
    return due_at


def prune() -> None:
    cutoff = clock.now() - KEEP_ALERTS
    with db.transaction(LOCK):
        Alert.objects.filter(created_at__lt=cutoff, due_at=None).delete()
        ended = AlertGroup.objects.filter(firing_since=None, due_at=None)
        ended.exclude(active_at__gte=clock.now() - pacing.QUIET).delete()


def unquote_unsent() -> None:
    with db.transaction(LOCK):
        for target in AlertTarget.objects.exclude(quotes=Quotes.NONE):
            target.unquote_unsent()


def _take_changes(now: datetime) -> bool:
    """Make the groups of some changed incidents due. Return whether more changes wait."""
    changed = Incident.objects.filter(needs_alerting=True).select_for_update(skip_locked=True).order_by("pk")
    ids = list(changed.values_list("pk", flat=True)[:AT_ONCE])
    if not ids:
        return False
    Incident.objects.filter(pk__in=ids).update(needs_alerting=False)
    for target in AlertTarget.objects.filter(enabled=True):
        superseded = target.followed.filter(pk__in=ids, resolution=Resolution.SUPERSEDED)
        successors = [pk for incident in superseded for pk in _successors(incident)]
        target.followed.add(*successors)
        firsts = dict(target.incidents().filter(pk__in=ids + successors).values_list("cause").annotate(Min("pk")))
        new = [AlertGroup(target=target, cause=cause, cursor=first - 1) for cause, first in firsts.items()]
        AlertGroup.objects.bulk_create(new, ignore_conflicts=True)
        # An incident can also leave a group, by getting another cause.
        remaining = target.incidents().filter(UNRESOLVED, cause=OuterRef("cause"))
        touched = target.groups.filter(Q(cause__in=firsts) | (Q(firing_since__isnull=False) & ~Exists(remaining)))
        touched.exclude(due_at__lte=now + GATHER).update(due_at=now + GATHER)
    return len(ids) == AT_ONCE


def _successors(superseded: Incident) -> list[int]:
    """The ids of the incidents that one has turned into, and of what those have turned into since."""
    related = Q(kind=IncidentKind.SOURCE_DOWN, source=superseded.source_id, opened_at=superseded.resolved_at)
    if superseded.delivery_id:
        related = Q(delivery=superseded.delivery_id)
    elif superseded.job_id:
        related = Q(job=superseded.job_id, kind__in=(IncidentKind.JOB_FAILED, IncidentKind.JOB_MISSED))
    elif superseded.turn_id:
        related |= Q(turn=superseded.turn_id, kind__in=TURN_FAULTS.values())
    outlasting = UNRESOLVED | Q(resolved_at__gt=superseded.resolved_at)
    found = list(Incident.objects.filter(related, outlasting, opened_at__lte=superseded.resolved_at))
    later = [pk for each in found if each.resolution == Resolution.SUPERSEDED for pk in _successors(each)]
    return [each.pk for each in found] + later


def _review(group: AlertGroup, now: datetime) -> None:
    """Queue the messages that one target is due on one cause."""
    members = group.target.incidents().filter(cause=group.cause)
    newest = members.filter(pk__gt=group.cursor).aggregate(pk=Max("pk"))["pk"] or group.cursor
    new = Q(pk__gt=group.cursor, pk__lte=newest)
    untold = new | Q(resolved_at__gte=group.firing_since - GATHER) if group.firing_since else new
    unresolved, ended = members.filter(UNRESOLVED), members.filter(untold).exclude(UNRESOLVED)
    last_end = ended.order_by("resolved_at", "pk").values_list("resolved_at", "resolution").last()
    resolved_at, resolution = last_end or (None, "")
    if resolution == Resolution.HANDLED and not unresolved.exclude(new).exists():
        group.firing_since = group.active_at = None  # all that it was told of is handled, so a new incident is news
    # What a dead source or a refused token goes on to cause is no new alert, and needs no acknowledgement.
    roots = unresolved.filter(kind__in=ROOT_CAUSES)
    deciding = roots if roots.exists() else members
    standing = pacing.Standing(
        has_new=deciding.filter(new).exists(),
        has_unresolved=unresolved.exists(),
        has_unacknowledged=deciding.filter(in_state(IncidentState.OPEN)).exists(),
        resolved_at=resolved_at,
        resolution=resolution,
    )
    about = unresolved if standing.has_unresolved else ended.filter(resolution=Resolution.RECOVERED)
    for message in pacing.next_messages(group, standing, now):
        if message == Message.REMINDER and group.target.alerts.filter(cause=group.cause, due_at__isnull=False):
            continue  # the last one has yet to get through
        # On Postgres they may have been resolved since we looked, and then the group is about to be due again.
        if text := wording.alert(group.target, message, about, now, is_flapping=group.is_flapping):
            _queue(group.target, group.cause, message, text, now)
    if group.firing_since:
        group.target.followed.add(*unresolved.values_list("pk", flat=True))
    group.cursor = newest
    group.save()


def _queue_digest(target: AlertTarget, now: datetime) -> None:
    text = digest.write(target)  # before the lock, since it reads a week's turns
    with db.transaction(LOCK):
        unchanged = AlertTarget.objects.filter(pk=target.pk, enabled=True, digest_due_at=target.digest_due_at)
        if unchanged.update(digest_due_at=target.next_digest(now)):
            _queue(target, Message.DIGEST, Message.DIGEST, text, now)


def _queue(target: AlertTarget, cause: str, message: Message, text: wording.Text, now: datetime) -> None:
    target.alerts.create(cause=cause, message=message, title=text.title, body=text.body, created_at=now, due_at=now)
