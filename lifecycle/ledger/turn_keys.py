"""Finds the turn that each event names.

A turn has one chat and one agent. A sender may use one key in two chats, as one that names turns after Telegram's
message numbers does. The second request then gets a turn of its own, so that neither chat sees the other's words.
"""

from collections.abc import Sequence

from lifecycle.core import events
from lifecycle.core.events import Chat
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

    def for_request(self, request: events.MessageReceived, *, may_add_chat: bool) -> Turn:
        """The turn that a request opens or joins. `may_add_chat` lets it give a chat to a turn asked without one."""
        turn = self._turns[request.turn]
        while difference := _difference(turn, request, may_add_chat=may_add_chat):
            if _has_ended(turn):
                return self.start_afresh(turn, request)
            key = _qualified(turn.key, difference)
            turn = self._find(key) or self._add(key, request)
        return turn

    def for_reply(self, reply: events.Outgoing) -> Turn:
        turn = self._turns[reply.turn]
        if reply.chat and turn.platform and not _is_same_chat(turn, reply.chat):
            return self._find(_qualified(turn.key, _name_of(reply.chat))) or turn
        return turn

    def start_afresh(self, turn: Turn, request: events.MessageReceived) -> Turn:
        """Give a turn's key to a new turn. Replies that name the old one's chat still find it."""
        key, chat = turn.key, turn.chat
        other = _qualified(key, _name_of(chat)) if chat else ""
        turn.key = other if other and not self._find(other) else _qualified(key, str(turn.pk))
        self._turns[turn.key] = turn
        self._ledger.turns.save()  # frees the key
        return self._add(key, request)

    def _find(self, key: str) -> Turn | None:
        if key not in self._turns:
            self._turns.update({turn.key: turn for turn in self._ledger.find_turns(key=key)})
        return self._turns.get(key)

    def _add(self, key: str, request: events.MessageReceived) -> Turn:
        [self._turns[key]] = self._ledger.add_turns({key: request.at or self._ledger.now})
        return self._turns[key]


def _difference(turn: Turn, request: events.MessageReceived, *, may_add_chat: bool) -> str:
    """What keeps a request from joining a turn, or nothing."""
    if not turn.is_asked:
        return ""
    if request.chat and not (_is_same_chat(turn, request.chat) if turn.platform else may_add_chat):
        return _name_of(request.chat)
    return request.agent if request.agent != turn.agent else ""


def _is_same_chat(turn: Turn, chat: Chat) -> bool:
    """A thread and its channel have the same readers, and a conversation can move from one into the other."""
    is_same_thread = turn.thread == chat.thread or not (turn.thread and chat.thread)
    return (turn.platform, turn.channel) == (chat.platform, chat.channel) and is_same_thread


def _has_ended(turn: Turn) -> bool:
    ending = turn.record.ending
    return ending is not None and ending.outcome != "yielded" and not turn.record.subagents_running


def _name_of(chat: Chat) -> str:
    return repr(chat.place)


def _qualified(key: str, qualifier: str) -> str:
    return f"{key[:_LONGEST_STEM]}#{digest(repr((key, qualifier)))}"
