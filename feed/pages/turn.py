"""One turn: its timeline, what the chat shows, and what became of each message."""

import re

from django.shortcuts import get_object_or_404

from feed.pages import costs, marks, rows, timeline
from feed.pages.page import Context, Visit
from feed.pages.sent import Sent, sent
from feed.paging import newest
from lifecycle.context import Conversation
from lifecycle.core.facts import UNANNOUNCED
from lifecycle.models import Turn
from narration.core.reconciling import ChatState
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
    arrived = [item for item in deliveries if item.received and not item.delivery.proactive]
    return {
        "turn": turn,
        "row": rows.explained_rows([turn])[0],
        "chat": _chat(turn, shown, arrived),
        "draft": _ESCAPED.sub(r"\1", shown.text or shown.gist) if shown.message else "",
        "has_sequel": Conversation.of(turn).turns().filter(pk__gt=turn.pk).exists(),
        "problem": draft.problem if shown.refused else "",  # a refusal is forgotten when the turn moves on
        "deliveries": deliveries,
        "arrived": arrived,
        "earlier_deliveries": visible.count() - len(deliveries),
        "subagents": [
            (subagent, marks.of_subagent(subagent.state, quiet=subagent.quiet))
            for subagent in turn.subagents.exclude(state=UNANNOUNCED).order_by("-state", "pk")[:MOST_LISTED]
        ],
        "more_subagents": max(0, turn.record.subagents - MOST_LISTED),
        "shares": costs.of_calls(
            turn.model_calls.all(), lambda keys: dict(turn.subagents.filter(key__in=keys).values_list("key", "task"))
        ),
        **timeline.load(visit, turn),
    }


def load_delivery(visit: Visit, delivery_id: int) -> Context:
    return {"item": sent([get_object_or_404(visit.viewer.deliveries(), pk=delivery_id)])[0]}


def _chat(turn: Turn, shown: ChatState, arrived: list[Sent]) -> list[Context]:
    """The latest requests and replies, in the order in which they were written."""
    entries: list[Context] = []
    # Only a request's event has its time on the sender's clock, which is that of the replies.
    requests = turn.events.filter(type="message.received").order_by("-pk").values_list("at", flat=True)[:MOST_LISTED]
    for message, at in zip(turn.messages.order_by("-pk")[:MOST_LISTED], requests, strict=False):
        reactions = [emoji for emoji, is_sure in shown.reactions.get(message.key, {}).items() if is_sure]
        entries.append({"at": at, "message": message, "reactions": reactions})
    entries += [{"at": item.delivery.said_at, "item": item} for item in arrived]
    return sorted(entries, key=lambda entry: entry["at"])
