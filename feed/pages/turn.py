"""One turn: its timeline, what the chat shows, and what became of each message."""

import re

from django.shortcuts import get_object_or_404

from feed.pages import chat, costs, marks, rows, timeline
from feed.pages.page import Context, Visit
from feed.pages.sent import sent
from feed.paging import newest
from lifecycle.context import Conversation
from lifecycle.core.facts import UNANNOUNCED
from narration.models import Draft

MOST_LISTED = 20

_ESCAPED = re.compile(r"\\(.)")  # a draft is stored as the Markdown that was sent


def load(visit: Visit, turn_id: int) -> Context:
    turn = get_object_or_404(visit.viewer.turns().select_related("source"), pk=turn_id)
    draft = Draft.objects.filter(pk=turn.pk).first() or Draft()
    shown = draft.chat_state
    # A turn can write to other chats, which its viewer may not have been granted.
    visible = visit.viewer.deliveries().filter(turn=turn)
    deliveries = sent(newest(visible, MOST_LISTED)[::-1])
    entries, is_cut = chat.latest(turn, visible, shown)
    return {
        "turn": turn,
        "row": rows.explained_rows([turn])[0],
        "chat": entries,
        "is_chat_cut": is_cut,
        "draft": _ESCAPED.sub(r"\1", shown.text or shown.gist) if shown.message else "",
        "has_later_turns": Conversation.of(turn).turns().filter(pk__gt=turn.pk).exists(),
        "problem": draft.problem if shown.refused else "",  # a refusal is forgotten when the turn moves on
        "deliveries": deliveries,
        "has_nothing_arrived": not is_cut and all(entry.request for entry in entries),
        "earlier_deliveries": visible.count() - len(deliveries),
        "subagents": [
            (subagent, marks.of_subagent(subagent, turn))
            for subagent in turn.subagents.exclude(state=UNANNOUNCED).order_by("-state", "pk")[:MOST_LISTED]
        ],
        "more_subagents": max(0, turn.record.subagents - MOST_LISTED),
        "shares": costs.of_calls(
            turn.model_calls.all(), lambda keys: dict(turn.subagents.filter(key__in=keys).values_list("key", "task"))
        ),
        **timeline.load(visit, turn),
    }


def load_delivery(visit: Visit, delivery_id: int) -> Context:
    delivery = get_object_or_404(visit.viewer.deliveries(), pk=delivery_id)
    # Its turn can be in another chat, which this viewer may not have been granted.
    return {"item": sent([delivery])[0], "has_turn": visit.viewer.turns().filter(pk=delivery.turn_id or 0).exists()}
