"""What an agent believes it said in one chat, beside what arrived there."""

from operator import itemgetter

from django.shortcuts import get_object_or_404

from feed.pages import rows
from feed.pages.page import Context, Visit
from feed.pages.turn import sent
from feed.paging import newest
from lifecycle import context
from lifecycle.models import Message

TURNS_SHOWN = 12
MOST_ENTRIES = 60


def load(visit: Visit, turn_id: int) -> Context:
    """Whoever may see one of a conversation's turns may see the rest, which have the same agent and chat."""
    turn = get_object_or_404(visit.viewer.turns(), pk=turn_id)
    conversation = context.Conversation.of(turn)
    page = rows.page_of(conversation.turns(), visit.query, TURNS_SHOWN)
    said = conversation.deliveries()
    if page.older:
        said = said.filter(created_at__gte=page.rows[-1].opened_at)
    before = rows.whole_number(visit.query, "before")
    if before and (following := conversation.turns().filter(pk__gte=before).order_by("pk").first()):
        said = said.filter(created_at__lt=following.opened_at)
    asked = newest(Message.objects.filter(turn__in=page.rows), MOST_ENTRIES)
    replies = sent(list(said.order_by("-created_at")[:MOST_ENTRIES]))
    # The newest turn comes first, and within it each request before its replies.
    opened = {row.pk: row.opened_at for row in page.rows}
    entries: list[Context] = [
        *({"at": message.heard_at, "turn": message.turn_id, "message": message} for message in asked),
        *({"at": item.delivery.created_at, "turn": item.delivery.turn_id, "item": item} for item in replies),
    ]
    entries.sort(key=itemgetter("at"))
    entries.sort(key=lambda entry: opened.get(entry["turn"]) or entry["at"], reverse=True)
    return {
        "turn": turn,
        "where": rows.Names([turn]).of(turn),
        "note": context.note_for(conversation),
        "entries": entries,
        "slice": page,
    }
