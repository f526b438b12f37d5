"""Every sub-agent, the newest first."""

from django.db.models import Q, prefetch_related_objects

from feed.pages import clocks, marks, rows
from feed.pages.names import Names
from feed.pages.page import Context, Visit
from lifecycle.core.states import SubAgentState
from lifecycle.models import SubAgent

SUBAGENT_FILTERS = {
    "running": ("Running", Q(state=SubAgentState.RUNNING)),
    "quiet": ("Gone quiet", Q(state=SubAgentState.RUNNING, quiet=True)),
    "completed": ("Completed", Q(state=SubAgentState.COMPLETED)),
    "failed": ("Failed", Q(state=SubAgentState.FAILED)),
}


def load(visit: Visit) -> Context:
    state = visit.asks("state") if visit.asks("state") in SUBAGENT_FILTERS else ""
    visible = visit.viewer.subagents()
    page = rows.page_of(visible.filter(SUBAGENT_FILTERS[state][1]) if state else visible, visit.query)
    prefetch_related_objects(page.rows, "turn")
    names = Names(subagent.turn for subagent in page.rows)
    return {
        "state": state,
        "states": {name: label for name, (label, _) in SUBAGENT_FILTERS.items()},
        "slice": page,
        "rows": [_row(subagent, names) for subagent in page.rows],
    }


def _row(subagent: SubAgent, names: Names) -> Context:
    turn = subagent.turn
    return {
        "subagent": subagent,
        "work": marks.of_subagent(subagent, turn),
        "where": names.of(turn),
        "request": rows.title_of(turn),
        "started": clocks.in_turn(turn, subagent.spawned_at, subagent.heard),
        "is_cut_off": turn.record.interrupted,
    }
