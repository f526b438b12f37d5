"""What an agent believes it said in one chat, beside what arrived there."""

from datetime import datetime
from typing import NamedTuple

from django.db.models import Q
from django.shortcuts import get_object_or_404

from feed.pages import clocks, rows
from feed.pages.names import Names
from feed.pages.page import Context, Visit
from feed.pages.sent import sent
from lifecycle.context import Conversation, note_for
from lifecycle.core.states import SPOKEN_BY_AGENT
from lifecycle.models import Delivery, Message, Turn

TURNS_SHOWN = 12
ENTRIES_SHOWN = 100


class Entry(NamedTuple):
    """A request or a reply, before its text is fetched."""

    group: tuple[datetime, int]  # when its turn was asked, and that turn. For a message with none, its own time.
    at: datetime  # on the sender's clock
    is_reply: bool
    pk: int


def load(visit: Visit, turn_id: int) -> Context:
    """Access is checked on one turn only, since the others have the same agent and chat."""
    turn = get_object_or_404(visit.viewer.turns(), pk=turn_id)
    conversation = Conversation.of(turn)
    page = rows.page_of(conversation.turns(), visit.query, TURNS_SHOWN)
    entries = [*_of_turns(conversation, page.rows), *_unasked(visit, conversation, page)]
    # The newest turn comes first, and within it each request before its replies.
    entries.sort(key=lambda entry: (entry.at, entry.is_reply, entry.pk))
    entries.sort(key=lambda entry: entry.group, reverse=True)
    first = min(rows.whole_number(visit.query, "from") or 0, max(0, len(entries) - 1))
    shown = entries[first : first + ENTRIES_SHOWN]
    last = first + len(shown)
    return {
        "turn": turn,
        "where": Names([turn]).of(turn),
        "note": note_for(conversation),
        "entries": _with_texts(shown),
        "window": {"first": first + 1, "last": last, "total": len(entries)},
        "previous": rows.changed(visit.query, **{"from": max(0, first - ENTRIES_SHOWN)}) if first else "",
        "more": rows.changed(visit.query, **{"from": last}) if last < len(entries) else "",
        "slice": page,
    }


def _of_turns(conversation: Conversation, turns: list[Turn]) -> list[Entry]:
    """The requests and replies of these turns. A reply is listed with its turn, however late it came."""
    groups = {turn.pk: (turn.opened_at, turn.pk) for turn in turns}
    said = Delivery.objects.filter(turn__in=turns, proactive=False, kind__in=SPOKEN_BY_AGENT, agent=conversation.agent)
    return [
        *(Entry(groups[asked.turn], asked.at, False, asked.pk) for asked in clocks.request_times(turns)),
        *(Entry(groups[turn], at, True, pk) for turn, at, pk in said.values_list("turn", "said_at", "pk")),
    ]


def _unasked(visit: Visit, conversation: Conversation, page: rows.Slice[Turn]) -> list[Entry]:
    """Messages that answer none of the conversation's turns. Each page ends at the time where the next begins."""
    said = conversation.deliveries().filter(Q(turn=None) | Q(proactive=True) | ~Q(turn__agent=conversation.agent))
    if page.older:
        since = page.rows[-1].opened_at
        said = said.filter(written_at__gte=since, created_at__gte=since)  # only `created_at` has an index
    before = rows.whole_number(visit.query, "before")
    if before and (following := conversation.turns().filter(pk__gte=before).order_by("pk").first()):
        said = said.filter(written_at__lt=following.opened_at)
    return [Entry((at, 0), at, True, pk) for at, pk in said.values_list("written_at", "pk")]


def _with_texts(entries: list[Entry]) -> list[Context]:
    asked = Message.objects.in_bulk([entry.pk for entry in entries if not entry.is_reply])
    deliveries = Delivery.objects.filter(pk__in=[entry.pk for entry in entries if entry.is_reply])
    said = {item.delivery.pk: item for item in sent(list(deliveries))}
    shown: list[Context] = []
    for entry in entries:
        if entry.is_reply:
            shown.append({"item": said.get(entry.pk)})
        elif message := asked.get(entry.pk):
            shown.append({"message": message, "at": min(entry.at, message.heard_at)})
    return shown
