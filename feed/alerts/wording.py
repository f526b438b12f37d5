"""The words of an alert: what happened, to whom, since when, what to do, and a link. They are plain text."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from django.conf import settings
from django.db.models import Count, Max, Min, QuerySet

from feed.alerts.models import AlertTarget, Quotes
from feed.alerts.pacing import QUIET, Message
from feed.incidents import CUT_OFF, ROOT_CAUSES, advice, urgency
from feed.quoting import Quoting
from lifecycle.core.states import IncidentKind
from lifecycle.core.text import count, duration, one_line
from lifecycle.models import Incident, Turn

MOST_LISTED = 5


class Text(NamedTuple):
    title: str  # quotes no chat
    body: str


TEST = Text("A test from openclaw-web", "Alerts will reach you here.")


def alert(
    target: AlertTarget, message: Message, incidents: QuerySet[Incident], now: datetime, *, is_flapping: bool
) -> Text | None:
    """Write one message about the incidents of one cause. None if there are none."""
    kinds = dict(incidents.values_list("kind").annotate(Count("pk")))
    newest = incidents.select_related("source", "turn", "delivery").order_by("-pk")
    lead = newest.filter(kind=min(kinds, key=urgency)).first() if kinds else None
    if lead is None:
        return None
    times = incidents.aggregate(start=Min("opened_at"), end=Max("resolved_at"))
    start = lead.opened_at if lead.kind in ROOT_CAUSES else times["start"]
    title, link = lead.headline.removesuffix("."), f"{settings.PUBLIC_URL}/incidents/{lead.pk}"
    if message == Message.RECOVERED:
        title = f"{lead.source} is back" if lead.kind == IncidentKind.SOURCE_DOWN else f"Resolved: {title}"
        end = times["end"] or now
        return Text(title, f"It ended at {moment(target, end)}, after {duration(end - start)}.\n{link}")

    total, listed = sum(kinds.values()), [lead, *newest.exclude(pk=lead.pk)[: MOST_LISTED - 1]]
    lines = [f"Since {moment(target, start)}.", *_extent(lead, total), *particulars(target, listed, lead)]
    lines.append(advice(lead))
    if message == Message.REMINDER:
        title = f"Still open: {title}"
        lines.append("Acknowledge it to stop these reminders.")
    elif is_flapping:
        lines.append(f"This keeps coming back. Its recovery is announced only once it has lasted {duration(QUIET)}.")
    return Text(title, "\n".join([*lines, link]))


def moment(target: AlertTarget, at: datetime) -> str:
    local = at.astimezone(ZoneInfo(target.time_zone))
    return f"{local:%H:%M %Z} on {local.day} {local:%b}"


def particulars(target: AlertTarget, incidents: Sequence[Incident], lead: Incident | None = None) -> list[str]:
    """A line on each incident, which leaves out the headline of `lead`. Equal lines are given once."""
    quoting, lines = Quoting(incidents), []
    for incident in incidents:
        may_quote = target.quotes == Quotes.ALL or (target.quotes == Quotes.SHARED and quoting.may_quote(incident))
        parts = [] if lead and incident.headline == lead.headline else [incident.headline.removesuffix(".")]
        parts += _whom(incident, quoting, may_quote=may_quote)
        # Why a token was refused is in our own words, and concerns no chat.
        if incident.detail and (may_quote or incident.kind == IncidentKind.BOT_REFUSED):
            parts.append(incident.detail)
        if parts:
            lines.append(f"- {' · '.join(parts)}")
    return list(dict.fromkeys(lines))


def _whom(incident: Incident, quoting: Quoting, *, may_quote: bool) -> list[str]:
    row = incident.delivery or incident.turn
    if row is None:
        return []
    parts = [f"Agent {row.agent}"] if row.agent else []
    if row.platform:
        channel = quoting.levels.channel(row.platform, row.channel)
        # A thread is often named after the request that began it, so a name counts as a quotation.
        parts.append(f"{row.platform.capitalize()} {channel.name if channel and may_quote else ''}".strip())
    if incident.turn and may_quote:
        asker = one_line(incident.turn.sender_name, 60)
        parts.append(f"{asker or 'Someone'} asked “{one_line(incident.turn.request, 120)}”")
    return parts


def _extent(lead: Incident, total: int) -> list[str]:
    lines = []
    if lead.kind == IncidentKind.SOURCE_DOWN:
        waiting = Turn.objects.filter(CUT_OFF, source=lead.source_id).count()
        if waiting:
            lines.append(f"It left {count(waiting, 'request')} open.")
    if lead.job_id and lead.occurrences > 1:
        lines.append(f"{count(lead.occurrences, 'run')} went wrong.")
    if total > 1:
        lines.append(f"{count(total, 'incident')} have this cause.")
    return lines
