"""Finds the turn that each event names.

A turn has one chat and one agent. A sender may use one key in two chats, as one that names turns after Telegram's
message numbers does. The second request then gets a turn of its own, so that neither chat sees the other's words.
If the first turn has ended, the key passes to the second. If both are at work, an event that names no chat could be
either's, so none of its words are shown.
"""

from collections.abc import Sequence

from lifecycle.core import events
from lifecycle.core.events import Chat
from lifecycle.core.moments import is_after
from lifecycle.core.text import digest
from lifecycle.ledger.ledger import Ledger
from lifecycle.models import Turn

_LONGEST_STEM = 200


class TurnKeys:
    def __init__(self, ledger: Ledger, batch: Sequence[events.Event]) -> None:
        self._ledger = ledger
        keys = {key for event in batch if (key := event.key_of("turn"))}
        self._turns = {turn.key: turn for turn in ledger.find_turns(key=keys)}

    def get(self, key: str) -> Turn | None:
        return self._turns.get(key)

    def open_missing(self, batch: Sequence[events.Event]) -> None:
        """Any event can be the first that we hear of its turn."""
        first_at = {}
        for event in batch:
            key = event.key_of("turn")
            if key and key not in self._turns and key not in first_at:
                first_at[key] = event.at or self._ledger.now
        self._turns.update({turn.key: turn for turn in self._ledger.add_turns(first_at)})

    def for_request(self, request: events.MessageReceived) -> Turn:
        """The turn that a request opens or joins."""
        turn = self._turns[request.turn]
        if turn.is_asked and _has_ended(turn, request):
            is_the_same = _is_same_place(turn, request.chat) and not _difference(turn, request)
            return turn if is_the_same and not turn.record.shares_key else self.start_afresh(turn, request)
        while difference := _difference(turn, request):
            turn.record.shares_key = True
            key = _qualified(turn.key, difference)
            turn = self._find(key) or self._add(key, request)
        return turn

    def for_event(self, event: events.Event) -> Turn | None:
        """The turn of any event but a request."""
        turn = self._turns.get(event.key_of("turn"))
        if turn is None:
            return None
        if isinstance(event, events.Outgoing) and event.chat:
            if _is_same_place(turn, event.chat):
                return turn
            return self._find(_qualified(turn.key, _name_of(event.chat))) or turn
        if turn.record.predecessor and event.at and is_after(turn.record.asked_at, event.at):
            return next(iter(self._ledger.find_turns(id=turn.record.predecessor)), turn)
        return turn

    def start_afresh(self, turn: Turn, request: events.MessageReceived) -> Turn:
        """Give a turn's key to a new turn. Replies that name the old one's chat still find it."""
        key, chat = turn.key, turn.chat
        other = _qualified(key, _name_of(chat)) if chat else ""
        turn.key = other if other and not self._find(other) else _qualified(key, str(turn.pk))
        self._turns[turn.key] = turn
        self._ledger.turns.save()  # frees the key
        successor = self._add(key, request)
        successor.record.predecessor = turn.pk
        return successor

    def _find(self, key: str) -> Turn | None:
        if key not in self._turns:
            self._turns.update({turn.key: turn for turn in self._ledger.find_turns(key=key)})
        return self._turns.get(key)

    def _add(self, key: str, request: events.MessageReceived) -> Turn:
        [self._turns[key]] = self._ledger.add_turns({key: request.at or self._ledger.now})
        return self._turns[key]


def without_words(event: events.Event) -> events.Event:
    """An event of a shared key, less all that it could give away. A reply's text is dealt with in `replies`."""
    blank: dict[str, object] = {name: "" for name in ("title", "task", "summary", "error") if event.key_of(name)}
    if isinstance(event, events.ToolStarted):
        blank["args"] = None
    return event.model_copy(update=blank)


def _difference(turn: Turn, request: events.MessageReceived) -> str:
    """What keeps a request from joining a turn, or nothing."""
    if not turn.is_asked:
        return ""
    if request.chat and not _is_same_chat(turn, request.chat):
        return _name_of(request.chat)
    return request.agent if request.agent != turn.agent else ""


def _is_same_place(turn: Turn, chat: Chat | None) -> bool:
    return chat is None or turn.place == chat.place


def _is_same_chat(turn: Turn, chat: Chat) -> bool:
    """A conversation that is under way can move from a channel into a thread of it, which has the same readers."""
    is_same_thread = turn.thread == chat.thread or not (turn.thread and chat.thread)
    return (turn.platform, turn.channel, turn.account) == (chat.platform, chat.channel, chat.account) and is_same_thread


def _has_ended(turn: Turn, request: events.MessageReceived) -> bool:
    """Whether the turn was over before this request was made, so that no more of its replies are to be expected."""
    record, ending = turn.record, turn.record.ending
    if ending is None:
        return not turn.is_open
    if ending.outcome == "yielded" or record.subagents_running or (request.at and request.at < ending.at):
        return False
    return record.concluded_at is not None or ending.outcome != "ok" or not turn.is_open


def _name_of(chat: Chat) -> str:
    return repr((*chat.place, chat.account))


def _qualified(key: str, qualifier: str) -> str:
    return f"{key[:_LONGEST_STEM]}#{digest(repr((key, qualifier)))}"
