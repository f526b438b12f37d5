"""Every sub-agent, the newest first."""

from django.db.models import Q, prefetch_related_objects

from feed.pages import marks, rows
from feed.pages.names import Names
from feed.pages.page import Context, Visit
from lifecycle.core.states import SubAgentState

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
        "rows": [
            (row, marks.of_subagent(row.state, quiet=row.quiet), names.of(row.turn), rows.title_of(row.turn))
            for row in page.rows
        ],
    }
