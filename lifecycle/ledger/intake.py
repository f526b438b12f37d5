"""Takes in a batch of events: drops the repeats, checks the token's reach, and applies each to the rows it concerns."""

from collections.abc import Sequence
from typing import NamedTuple

from pydantic_core import to_json

from lifecycle import sql
from lifecycle.core import events, folding, loops, tools
from lifecycle.core.events import DEFAULT_AGENT, Chat
from lifecycle.core.states import ActivityKind
from lifecycle.core.text import clip, is_silence
from lifecycle.ledger import health, jobs, names, replies, run_steps, subagents, tombstones, usage
from lifecycle.ledger.ledger import Ledger
from lifecycle.ledger.turn_keys import TurnKeys, without_words
from lifecycle.models import Event, Message, Token, Turn
from lifecycle.reach import BarredError, Reach

REQUEST_KEPT = 2000

_OWN_COLUMNS = {"id", "type", "turn", "at", "text", "chat"}


class Tally(NamedTuple):
    accepted: int
    duplicates: int


class Intake:
    def __init__(self, ledger: Ledger, reach: Reach, *, skip_barred: bool) -> None:
        self._ledger, self._reach, self._skip_barred = ledger, reach, skip_barred
        self._messages: list[sql.Row] = []
        self._first_beat: events.Heartbeat | None = None
        self._meter = usage.Meter(ledger)

    def record(self, batch: Sequence[events.Event]) -> Tally:
        ledger, (fresh, erased) = self._ledger, self._without_repeats(batch)
        keys = TurnKeys(ledger, fresh)
        if erased:
            fresh = tombstones.without_erased(fresh, erased, keys)
        duplicates = len(batch) - len(fresh)
        if self._reach.token.is_limited:
            fresh = self._within_reach(batch, fresh)
        # One process sends a batch, so its first heartbeat covers the events before it. Later ones count in order.
        self._first_beat = next((event for event in fresh if isinstance(event, events.Heartbeat)), None)
        if not all(map(_says_offline, batch)):
            health.hear(ledger, self._first_beat)
        keys.open_missing(fresh)
        names.learn(ledger, fresh)
        ledger.facts.load_named([(turn, event) for event in fresh if (turn := keys.get(event.key_of("turn")))])
        rows = [self._record_one(event, self._resolve(event, keys)) for event in fresh]
        sql.insert_values(Event, ("source_id", "key", "turn_id", "type", "at", "data"), rows)
        sql.insert_values(Message, ("turn_id", "key", "sender", "sender_name", "text", "heard_at"), self._messages)
        self._meter.save()
        return Tally(len(fresh), duplicates)

    def _without_repeats(self, batch: Sequence[events.Event]) -> tuple[list[events.Event], set[str]]:
        """The events that are new, and the tombstones that concern the batch."""
        unique: dict[str, events.Event] = {}
        for event in batch:
            unique.setdefault(event.id, event)
        wanted = [*unique, *tombstones.keys_for(batch)]
        stored = {key for (key,) in sql.fetch_values(Event, ("key",), source_id=self._ledger.source_id, key=wanted)}
        return [event for event in unique.values() if event.id not in stored], stored - unique.keys()

    def _within_reach(self, batch: Sequence[events.Event], fresh: list[events.Event]) -> list[events.Event]:
        """An event must keep to the token's chats both in the chat that it names and in the turn that it names."""
        homes = {turn.key: turn.chat for turn in self._ledger.turns}
        named = [getattr(event, "chat", None) for event in fresh]
        self._reach.expect(chat for chat in [*named, *homes.values()] if chat)
        kept = []
        for event, chat in zip(fresh, named, strict=True):
            key = event.key_of("turn")
            if not (self._reach.covers(chat) and self._reach.covers(homes.get(key))):
                if self._skip_barred:
                    continue
                index = [each.id for each in batch].index(event.id)
                raise BarredError(f"events[{index}].chat: this token may not use that account or channel.")
            if isinstance(event, events.MessageReceived):
                homes.setdefault(key, chat)
            elif self._skip_barred and key and key not in homes:
                continue  # its request was skipped
            kept.append(event)
        return kept

    def _resolve(self, event: events.Event, keys: TurnKeys) -> Turn | None:
        token = self._reach.token
        if isinstance(event, events.MessageReceived):
            turn = keys.for_request(event)
            if event.chat and not turn.platform and self._was_written_by_outsider(turn, event.chat):
                turn = keys.start_afresh(turn, event)
        elif found := keys.for_event(event):
            turn = found
            if token.is_limited and not self._reach.covers(turn.chat):  # it dates from an earlier holder of the key
                raise BarredError("This token may not use that turn's account or channel.")
            if turn is not keys.get(event.key_of("turn")):  # only the key's present turn has its rows loaded
                self._ledger.facts.load_named([(turn, event)])
        else:
            return None
        if token.is_limited and not turn.platform and token.pk not in turn.record.early_tokens:
            turn.record.early_tokens.append(token.pk)
        return turn

    def _was_written_by_outsider(self, turn: Turn, chat: Chat) -> bool:
        """Whether a token that may not use this chat wrote to the turn before the turn had one."""
        others = [pk for pk in turn.record.early_tokens if pk != self._reach.token.pk]
        return not all(self._reach.for_token(token).covers(chat) for token in sql.fetch(Token, id=others))

    def _record_one(self, event: events.Event, turn: Turn | None) -> sql.Row:
        """Apply one event, and return its row."""
        ledger, now = self._ledger, self._ledger.tick()
        if turn and turn.record.shares_key and not event.key_of("chat"):
            event = without_words(event)
        data = event.model_dump(exclude=_OWN_COLUMNS, exclude_defaults=True)
        if isinstance(event, events.JobStepStarted | events.JobStepFinished):
            run_steps.record(ledger, jobs.named(ledger, event.job), event)
        elif isinstance(event, events.JobEvent):
            jobs.record(ledger, event)
        elif isinstance(event, events.Usage):
            self._meter.record(turn, event)
        elif isinstance(event, events.Heartbeat):
            if event is not self._first_beat:
                health.hear(ledger, event)
        elif turn:
            if isinstance(event, events.ToolStarted):
                shown = turn.is_asked and ledger.settings(turn).command_text
                data["line"] = tools.summarise(event.name, event.title, event.args, command_text=shown)
            self._record_on_turn(turn, event, data.get("line", ""))
        if isinstance(event, events.Outgoing):
            replies.record(ledger, turn, event)
            if is_silence(event.text):
                data["silent"] = True
        turn_id = turn.id if turn else None
        return ledger.source_id, event.id, turn_id, event.type, event.at or now, to_json(data).decode()

    def _record_on_turn(self, turn: Turn, event: events.Event, line: str) -> None:
        assert isinstance(event, events.TurnEvent | events.Outgoing)
        ledger, before = self._ledger, (turn.is_asked, turn.platform, turn.conversation)
        self._meter.watch(turn)
        if isinstance(event, events.MessageReceived):
            if self._is_redelivered(turn, event):
                return
            self._receive(turn, event)
        elif isinstance(event, events.Outgoing) and not turn.is_asked:
            turn.agent = turn.agent or event.agent or None
        elif isinstance(event, events.TurnStarted) and not (turn.platform or turn.record.replies):
            turn.agent = event.agent or turn.agent
        ledger.facts.load_calls_ended_by(turn, event)
        if isinstance(event, events.SubAgentSpawned | events.SubAgentFinished):
            subagents.record(ledger, turn, event)
        else:
            folding.apply(ledger.facts.of(turn), event, ledger.now, line)
        if isinstance(event, events.ToolStarted | events.ToolFinished):
            loops.apply(ledger.facts.of(turn), event, ledger.settings(turn).loop_calls)
        turn.conversation = event.conversation or turn.conversation
        if (turn.is_asked, turn.platform, turn.conversation) != before:
            replies.follow_turn(ledger, turn)

    def _is_redelivered(self, turn: Turn, request: events.MessageReceived) -> bool:
        """Whether the turn has this very message, which a platform can hand to a bot twice."""
        if not (turn.is_asked and request.message):
            return False
        stored = sql.fetch_values(Message, ("text",), key=request.message, turn_id=turn.id)
        unsaved = [row[4:5] for row in self._messages if tuple(row[:2]) == (turn.id, request.message)]
        return any(text == request.text for (text,) in [*stored, *unsaved])

    def _receive(self, turn: Turn, request: events.MessageReceived) -> None:
        ledger, asked_at = self._ledger, turn.record.asked_at
        if request.held:
            turn.agent = turn.agent or request.agent or None
        elif asked_at is None:
            turn.agent = request.agent or turn.agent or DEFAULT_AGENT
            ledger.add_activity(ActivityKind.TURN_STARTED, "Task started", request.text, turn=turn)
        if asked_at is None or (request.at and request.at < asked_at):
            turn.request = clip(request.text, REQUEST_KEPT)
            turn.sender, turn.sender_name = request.sender, request.sender_name
        if request.chat and not turn.platform:
            turn.move_to(request.chat)
            turn.record.early_tokens.clear()
        row = turn.pk, request.message, request.sender, request.sender_name, request.text, ledger.now
        self._messages.append(row)
        ledger.indexing.add_request(turn.pk, request.sender_name, request.text)


def _says_offline(event: events.Event) -> bool:
    """Such an event is no sign that the source is alive."""
    return isinstance(event, events.MessageReceived) and event.held == "offline"
