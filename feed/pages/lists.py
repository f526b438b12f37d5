"""History and sub-agents."""

from datetime import timedelta

from django.db.models import Q, QuerySet, prefetch_related_objects

from feed.access import Viewer, in_channel
from feed.pages import marks, rows
from feed.pages.names import Names
from feed.pages.page import Context, Visit
from lifecycle.core.states import TROUBLED, WORKING, SubAgentState, TurnState
from lifecycle.models import Agent, Channel, Message, Turn

MOST_WORDS = 8
MOST_CHOICES = 300

OUTCOMES: dict[str, tuple[str, frozenset[TurnState]]] = {
    "working": ("In progress", WORKING),
    "trouble": ("Any trouble", TROUBLED),
    **{
        state: (label, frozenset({state}))
        for state, label in (
            (TurnState.RESPONDED, "Answered"),
            (TurnState.TIMEOUT, "Stuck"),
            (TurnState.ERROR, "Failed"),
            (TurnState.UNDELIVERED, "Undelivered"),
            (TurnState.SILENT, "No reply"),
            (TurnState.CANCELLED, "Stopped"),
        )
    },
}
SUBAGENT_FILTERS = {
    "running": ("Running", Q(state=SubAgentState.RUNNING)),
    "quiet": ("Gone quiet", Q(state=SubAgentState.RUNNING, quiet=True)),
    "completed": ("Completed", Q(state=SubAgentState.COMPLETED)),
    "failed": ("Failed", Q(state=SubAgentState.FAILED)),
}
PERIODS = {
    "1h": ("Last hour", timedelta(hours=1)),
    "24h": ("Last 24 hours", timedelta(days=1)),
    "7d": ("Last 7 days", timedelta(days=7)),
}


def history(visit: Visit) -> Context:
    asked = {name: visit.asks(name) for name in ("q", "state", "agent", "channel", "period")}
    page = rows.page_of(_matching(visit, asked), visit.query)
    return {
        "asked": asked,
        "is_filtered": any(asked.values()),
        "slice": page,
        "rows": rows.turn_rows(page.rows),
        "outcomes": OUTCOMES,
        "periods": PERIODS,
        "choices": lambda: _choices(visit.viewer),  # a live update leaves the form alone, and never calls this
    }


def _choices(viewer: Viewer) -> Context:
    """Even the name of an agent or a channel is shown only to those who may see its turns."""
    agents, channels = Agent.objects.all(), Channel.objects.exclude(key="")
    if not viewer.sees_all:
        recent = set(viewer.turns().order_by("-pk").values_list("agent", "platform", "channel")[:1000])
        agents = agents.filter(name__in={agent for agent, _, _ in recent})
        channels = channels.filter(key__in={key for *_, key in recent}, platform__in={row[1] for row in recent})
    return {
        "agents": agents.order_by("name").values_list("name", flat=True),
        "channels": channels.filter(Q(parent="") | Q(parent=None))
        .order_by("name", "key")
        .values_list("key", "name")[:MOST_CHOICES],
    }


def _matching(visit: Visit, asked: dict[str, str]) -> QuerySet[Turn]:
    turns = visit.viewer.turns()
    if asked["agent"]:
        turns = turns.filter(agent=asked["agent"])
    if asked["channel"]:
        turns = turns.filter(in_channel("", asked["channel"]))
    if outcome := OUTCOMES.get(asked["state"]):
        turns = turns.filter(state__in=outcome[1])
    if period := PERIODS.get(asked["period"]):
        turns = turns.filter(opened_at__gte=visit.now - period[1])
    if not asked["q"]:
        return turns
    # A pasted link to a chat message ends in its id.
    if by_id := list(Message.objects.filter(key=asked["q"].rpartition("/")[2] or "/").values_list("turn")[:50]):
        return turns.filter(pk__in=[pk for (pk,) in by_id])
    return _containing(asked["q"].split()[:MOST_WORDS], turns, rows.whole_number(visit.query, "before"))


def _containing(words: list[str], turns: QuerySet[Turn], before: int | None) -> QuerySet[Turn]:
    """Enough for one page. Messages are searched, since they are whole and their rows are a tenth of the size."""
    hits = Message.objects.filter(*(Q(text__icontains=word) for word in words))
    if turns.query.has_filters():
        hits = hits.filter(turn__in=turns.values("pk"))
    if before:
        hits = hits.filter(turn__lt=before)
    return Turn.objects.filter(pk__in=hits.order_by("-turn_id").values("turn_id").distinct()[: rows.PAGE_SIZE + 1])


def subagents(visit: Visit) -> Context:
    state = visit.asks("state") if visit.asks("state") in SUBAGENT_FILTERS else ""
    visible = visit.viewer.subagents()
    page = rows.page_of(visible.filter(SUBAGENT_FILTERS[state][1]) if state else visible, visit.query)
    prefetch_related_objects(page.rows, "turn")
    names = Names(subagent.turn for subagent in page.rows)
    return {
        "state": state,
        "states": {name: label for name, (label, _) in SUBAGENT_FILTERS.items()},
        "slice": page,
        "rows": [
            (row, marks.of_subagent(row.state, quiet=row.quiet), names.of(row.turn), rows.title_of(row.turn))
            for row in page.rows
        ],
    }
