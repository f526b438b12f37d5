"""Takes in a batch of events: drops the repeats, stores the rest, and sends each to the rows it concerns."""

from collections.abc import Sequence
from typing import NamedTuple

from pydantic_core import to_json

from lifecycle import db
from lifecycle.channel_settings import channels_at
from lifecycle.core import events, facts, tools
from lifecycle.core.facts import Facts
from lifecycle.core.states import ActivityKind
from lifecycle.core.text import clip
from lifecycle.ledger import deliveries, health, jobs, subagents
from lifecycle.ledger.book import Book
from lifecycle.models import Agent, Channel, Event, Message, Turn
from lifecycle.models.turns import DEFAULT_AGENT

REQUEST_KEPT = 2000

_OWN_COLUMNS = {"id", "type", "turn", "at", "text", "chat"}


class Tally(NamedTuple):
    accepted: int
    duplicates: int


def record(book: Book, batch: Sequence[events.Event]) -> Tally:
    fresh = _without_repeats(book, batch)
    if batch:
        health.hear(book, [event for event in fresh if isinstance(event, events.Heartbeat)])
    _open_turns(book, fresh)
    _learn_names(book, fresh)
    rows, messages = [], []
    for event in fresh:
        now = book.tick()
        data = event.model_dump(exclude=_OWN_COLUMNS, exclude_defaults=True)
        turn = book.turns.get(getattr(event, "turn", ""))
        failed_tool = _failed_tool(turn, event) if turn else None
        if isinstance(event, events.JobEvent):
            jobs.record(book, event)
        elif turn and not isinstance(event, events.Heartbeat):
            if isinstance(event, events.ToolStarted):
                shown = book.settings(turn).command_text and turn.facts.asked_at is not None
                data["line"] = tools.summarise(event.name, event.title, event.args, command_text=shown)
            elif isinstance(event, events.MessageReceived):
                messages.append(_receive(book, turn, event))
            _record_on_turn(book, turn, event, data.get("line", ""))
        if isinstance(event, events.Outgoing):
            deliveries.record(book, turn, event)
        stored = to_json(data).decode()
        rows.append((book.source_id, event.id, turn and turn.pk, event.type, event.at or now, stored, failed_tool))
    db.insert_rows(Event, ("source_id", "key", "turn_id", "type", "at", "data", "failed_tool"), rows)
    db.insert_rows(Message, ("turn_id", "key", "sender", "sender_name", "text", "heard_at"), messages)
    return Tally(len(fresh), len(batch) - len(fresh))


def _without_repeats(book: Book, batch: Sequence[events.Event]) -> list[events.Event]:
    fresh: dict[str, events.Event] = {}
    for event in batch:
        fresh.setdefault(event.id, event)
    for stored in db.select(Event, "key", fresh, "source_id = %s", book.source_id):
        del fresh[stored.key]
    return list(fresh.values())


def _failed_tool(turn: Turn, event: events.Event) -> str | None:
    """The tool's name, if this event completes a call that failed. Its start and its finish come in either order."""
    if isinstance(event, events.ToolFinished) and not event.ok:
        call = turn.facts.calls.get(event.call)
        return call.name if call and call.name and call.ok is None else None
    if isinstance(event, events.ToolStarted):
        call = turn.facts.calls.get(event.call)
        return event.name if call and call.ok is False and not call.name else None
    return None


def _open_turns(book: Book, batch: Sequence[events.Event]) -> None:
    """Any event can be the first that we hear of its turn."""
    first_at = {key: event.at or book.now for event in reversed(batch) if (key := getattr(event, "turn", ""))}
    book.keep(db.select(Turn, "key", first_at.keys() - book.turns.keys(), "source_id = %s", book.source_id))
    new = [Turn(source_id=book.source_id, key=key, opened_at=book.now) for key in first_at if key not in book.turns]
    for turn in book.keep(Turn.objects.bulk_create(new[::-1])):
        turn.facts = Facts.begin(first_at[turn.key], book.now)
        book.moved(turn)


def _learn_names(book: Book, batch: Sequence[events.Event]) -> None:
    """Channels and agents appear in the admin site by themselves."""
    placed = [event for event in batch if isinstance(event, events.MessageReceived | events.Outgoing)]
    chats = {(event.chat.platform, event.chat.channel): event.chat for event in placed if event.chat}
    book.levels.fetch([*chats, *((turn.platform, turn.channel) for turn in book.turns.values())])
    known, new = channels_at(chats), []
    for (platform, key), chat in sorted(chats.items()):
        row = known.get((platform, key))
        if row is None:
            new.append(Channel(platform=platform, key=key, name=chat.name, account=chat.account, ask_at=book.now))
        elif not (row.described or row.ask_at):
            Channel.objects.filter(pk=row.pk).update(name=chat.name or row.name, account=chat.account, ask_at=book.now)
        elif chat.name and chat.name != row.name:
            Channel.objects.filter(pk=row.pk).update(name=chat.name)
        book.change.undescribed |= not (row and row.described)
    Channel.objects.bulk_create(new, ignore_conflicts=True)
    names = sorted({event.agent or DEFAULT_AGENT for event in placed if event.type == "message.received"})
    Agent.objects.bulk_create([Agent(name=name) for name in names], ignore_conflicts=True)


def _receive(book: Book, turn: Turn, event: events.MessageReceived) -> tuple[object, ...]:
    asked_at = turn.facts.asked_at
    if asked_at is None or (event.at and event.at < asked_at):
        turn.request, turn.agent = clip(event.text, REQUEST_KEPT), event.agent or turn.agent
    if event.chat and not turn.platform:
        turn.move_to(event.chat)
    if asked_at is None:
        book.note(ActivityKind.TURN_STARTED, "Task started", event.text, turn=turn)
    book.moved(turn)
    return turn.pk, event.message, event.sender, event.sender_name, event.text, book.now


def _record_on_turn(book: Book, turn: Turn, event: events.TurnEvent | events.Outgoing, line: str) -> None:
    known = turn.facts
    before = known.failures, known.work > 0
    if isinstance(event, events.SubAgentSpawned | events.SubAgentFinished):
        subagents.record(book, turn, event)
    else:
        facts.apply(known, event, book.now, line)
    if (known.failures, known.work > 0) != before:
        book.moved(turn)
    renamed = bool(event.conversation) and event.conversation != turn.conversation
    if renamed:
        turn.conversation = event.conversation
        book.moved(turn)
    if renamed or isinstance(event, events.MessageReceived):
        deliveries.follow_turn(book, turn)
