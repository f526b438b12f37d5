"""Every turn, the last asked first, with filters that stay in the address."""

from collections import Counter
from datetime import date, datetime, time, timedelta

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.urls import reverse

from feed.access import Viewer, in_channel
from feed.forgetting import NO_PLATFORM
from feed.pages import names, rows
from feed.pages.page import Context, Visit
from feed.search import BY_TIME, Search
from lifecycle.core.states import TROUBLED, WORKING, DeliveryKind, Reason, TurnState
from lifecycle.models import Agent, Channel, Delivery, Message, Turn

FILTERS = ("q", "state", "agent", "channel", "sender", "period", "since", "until")
MOST_CHOICES = 300
# The pickers offer what this many of the latest turns or requests name.
RECENT = 1000

_REPLIES = Delivery.objects.filter(
    turn=OuterRef("pk"), proactive=False, kind__in=(DeliveryKind.FINAL, DeliveryKind.TOOL)
)
_NOT_KNOWN = Q(reason__in=(Reason.UNREPORTED, Reason.INCOMPLETE))
_NO_REPLY = Q(~Exists(_REPLIES), ~_NOT_KNOWN, state__in=(TurnState.SILENT, TurnState.CANCELLED, TurnState.ERROR))
OUTCOMES: dict[str, tuple[str, Q]] = {
    "working": ("In progress", Q(state__in=WORKING)),
    "trouble": ("Any trouble", Q(state__in=TROUBLED)),
    TurnState.RESPONDED: ("Answered", Q(state=TurnState.RESPONDED)),
    TurnState.TIMEOUT: ("Stuck", Q(state=TurnState.TIMEOUT)),
    TurnState.ERROR: ("Failed", Q(state=TurnState.ERROR)),
    TurnState.UNDELIVERED: ("Undelivered", Q(state=TurnState.UNDELIVERED)),
    TurnState.SILENT: ("No reply", _NO_REPLY),
    TurnState.CANCELLED: ("Stopped", Q(state=TurnState.CANCELLED)),
}
PERIODS = {
    "1h": ("Last hour", timedelta(hours=1)),
    "24h": ("Last 24 hours", timedelta(days=1)),
    "7d": ("Last 7 days", timedelta(days=7)),
    "30d": ("Last 30 days", timedelta(days=30)),
}


def load(visit: Visit) -> Context:
    asked = {name: visit.asks(name) for name in FILTERS}
    ids = matching(visit, rows.PAGE_SIZE + 1, rows.whole_number(visit.query, "before"))
    found = Turn.objects.filter(pk__in=ids[: rows.PAGE_SIZE]).order_by("-opened_at", "-pk")
    page = rows.slice_of(list(found), ids[-2] if len(ids) > rows.PAGE_SIZE else None, visit.query)
    return {
        "asked": asked,
        "is_filtered": any(asked.values()),
        "bad_dates": [asked[name] for name in ("since", "until") if asked[name] and not _midnight(visit, name)],
        "slice": page,
        "rows": rows.turn_rows(page.rows),
        "filters": rows.changed(visit.query, before=None),
        "forget": _forget_link(visit, page.rows),
        "outcomes": OUTCOMES,
        "periods": PERIODS,
        "choices": lambda: _choices(visit),  # a live update leaves the form alone, and never calls this
    }


def matching(visit: Visit, most: int, before: int | None = None) -> list[int]:
    """The ids of the turns that the address asks for, from the one after `before`."""
    turns = _filtered(visit)
    # If that turn has been deleted, the page begins after the one before it.
    if before and (last := visit.viewer.turns().filter(pk__lte=before).order_by("pk").last()):
        turns = turns.filter(Q(opened_at__lt=last.opened_at) | Q(pk__lt=before), opened_at__lte=last.opened_at)
    elif before:
        return []
    return Search(visit.viewer, visit.asks("q"), visit.asks("sender")).newest(turns, most, BY_TIME)


def _forget_link(visit: Visit, turns: list[Turn]) -> str:
    """There is none if the id is found on several platforms, where it stands for different people."""
    if not (visit.viewer.is_admin and visit.asks("sender") and len({turn.platform for turn in turns}) == 1):
        return ""
    return reverse("admin-forget", query={"platform": turns[0].platform or NO_PLATFORM, "sender": visit.asks("sender")})


def _filtered(visit: Visit) -> QuerySet[Turn]:
    turns = visit.viewer.turns()
    if agent := visit.asks("agent"):
        turns = turns.filter(agent=agent)
    if channel := visit.asks("channel"):
        turns = turns.filter(in_channel(*_place(channel)))
    if outcome := OUTCOMES.get(visit.asks("state")):
        turns = turns.filter(outcome[1])
    if period := PERIODS.get(visit.asks("period")):
        turns = turns.filter(opened_at__gte=visit.now - period[1])
    if since := _midnight(visit, "since"):
        turns = turns.filter(opened_at__gte=since)
    if until := _midnight(visit, "until"):
        turns = turns.filter(opened_at__lt=until + timedelta(days=1))
    return turns


def _midnight(visit: Visit, name: str) -> datetime | None:
    """The start of a day that the address names, in the viewer's zone."""
    try:
        day = date.fromisoformat(visit.asks(name))
    except ValueError:
        return None
    return datetime.combine(min(max(day, date(2000, 1, 1)), date(3000, 1, 1)), time(), visit.zone)


def _place(choice: str) -> names.Place:
    """A channel is chosen by its id, or as `platform/id` where two platforms use that id."""
    platform, _, key = choice.partition("/")
    return (platform, key) if key and not Channel.objects.filter(key=choice).exists() else ("", choice)


def _choices(visit: Visit) -> Context:
    """The options of each picker. They name only the agents, channels and people whose turns the viewer may see."""
    viewer = visit.viewer
    recent = viewer.turns().order_by("-pk")[:RECENT]
    seen = set(recent.values_list("agent", "platform", "channel"))
    agents = Agent.objects.all()
    if not viewer.sees_all:
        agents = agents.filter(name__in={agent for agent, _, _ in seen})
    offered = {
        "agent": {name: name for name in agents.values_list("name", flat=True)},
        "channel": _channel_choices(viewer, {(platform, key) for _, platform, key in seen}),
        "sender": _sender_choices(recent),
    }
    for name, choices in offered.items():
        if chosen := visit.asks(name):  # or the next change of any filter would drop this one
            choices.setdefault(chosen, chosen)
    return {name: sorted(choices.items(), key=lambda pair: pair[1].casefold()) for name, choices in offered.items()}


def _channel_choices(viewer: Viewer, in_use: set[names.Place]) -> dict[str, str]:
    """The channels that were recently used, directly or in a thread. An admin is offered some others too."""
    channels = Channel.objects.exclude(key="")
    used = channels.filter(key__in={key for _, key in in_use}).values_list("platform", "key", "parent")
    places = {(platform, parent or key) for platform, key, parent in used if (platform, key) in in_use}
    if viewer.sees_all:
        others = channels.filter(Q(parent="") | Q(parent=None)).order_by("name", "key")
        places.update(others.values_list("platform", "key")[:MOST_CHOICES])
    labels = names.of_places(places)
    uses = Counter(key for _, key in labels)
    return {f"{platform}/{key}" if uses[key] > 1 else key: label for (platform, key), label in labels.items()}


def _sender_choices(turns: QuerySet[Turn]) -> dict[str, str]:
    requests = Message.objects.filter(turn__in=turns.values("pk")).exclude(sender="").order_by("-pk")[:RECENT]
    people: dict[str, str] = {}
    for sender, name in requests.values_list("sender", "sender_name"):
        people.setdefault(sender, name or sender)
    uses = Counter(people.values())
    return {sender: f"{name} ({sender})" if uses[name] > 1 else name for sender, name in people.items()}
