"""Stores each channel and agent that an event names, so that it appears in the admin site by itself."""

from collections.abc import Sequence

from lifecycle import sql
from lifecycle.core import events
from lifecycle.core.events import DEFAULT_AGENT, Chat
from lifecycle.ledger.ledger import Ledger
from lifecycle.models import Agent, Channel

_CHANNEL_COLUMNS = tuple(column for column in sql.columns_of(Channel) if column != "id")


def learn(ledger: Ledger, batch: Sequence[events.Event]) -> None:
    placed = [event for event in batch if isinstance(event, events.MessageReceived | events.Outgoing)]
    chats = {(event.chat.platform, event.chat.channel): event.chat for event in placed if event.chat}
    ledger.levels.fetch([*chats, *((turn.platform, turn.channel) for turn in ledger.turns)])
    _learn_channels(ledger, [chat for _, chat in sorted(chats.items())])

    names = {event.agent for event in placed if event.agent}
    if any(isinstance(event, events.MessageReceived) and not event.agent for event in placed):
        names.add(DEFAULT_AGENT)
    agents = [(name, "", "") for name in sorted(names)]
    sql.insert_values(Agent, ("name", "utility_model", "utility_provider"), agents, skip_existing=True)


def want_lookup(ledger: Ledger, chat: Chat | None) -> None:
    """Have the platform asked about this chat, unless it has answered or is being asked."""
    _learn_channels(ledger, [chat] if chat else [])


def _learn_channels(ledger: Ledger, chats: list[Chat]) -> None:
    new = []
    for chat in chats:
        stored = ledger.levels.channel(chat.platform, chat.channel)
        channel = ledger.channels.keep([stored])[0] if stored else Channel(platform=chat.platform, key=chat.channel)
        if chat.name and not channel.name_is_typed:
            channel.name = chat.name
        channel.direct |= chat.direct
        if channel.parent is None and channel.due_at is None:
            channel.account, channel.lookup_error = chat.account, ""
            channel.due_at = channel.lookup_since = ledger.now
            ledger.change.lookups = True
        if not stored:
            new.append([getattr(channel, column) for column in _CHANNEL_COLUMNS])
    sql.insert_values(Channel, _CHANNEL_COLUMNS, new, skip_existing=True)
