"""Loads turns with all that decides what their chats show."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from operator import itemgetter

from lifecycle import db, signals, sql
from lifecycle.core.facts import TurnFacts
from lifecycle.core.moments import earliest
from lifecycle.core.settings import Settings
from lifecycle.facts_store import facts_of
from lifecycle.levels import Levels
from lifecycle.models import Agent, Message, Turn
from lifecycle.tracking import Tracked
from narration import platforms
from narration.core import reconciling
from narration.core.drafts import TurnSnapshot
from narration.models import Draft, Narration
from narration.narrator import client, schedule
from narration.platforms.base import Platform

# Each joined message gets its own reaction, up to a point.
MOST_REACTED_TO = 20
WAIT_FOR_WORDS = timedelta(seconds=1.5)
LOCK = "drafts"


@dataclass(slots=True)
class DraftContext:
    turn: Turn
    facts: TurnFacts
    draft: Draft
    narration: Narration | None  # None until the turn has had a utility model
    settings: Settings
    messages: dict[str, set[str]]  # see `reconciling.plan`
    earlier: frozenset[str]  # see `TurnSnapshot.earlier_requests`
    bot: Platform | None
    model: client.UtilityModel | None

    def plan(self, now: datetime) -> reconciling.Plan:
        if self.bot is None:
            return reconciling.Plan([], None)
        narration = self.narration.current_text if self.narration and self.model else ""
        snapshot = TurnSnapshot(self.facts, self.turn.state, self.turn.reason, self.settings, narration, self.earlier)
        plan = reconciling.plan(snapshot, self.messages, self.draft.chat_state, self.bot.style, now)
        if narration and (until := self._new_words_by(now)):
            return plan.with_edits_after(until)
        return plan

    def _new_words_by(self, now: datetime) -> datetime | None:
        """How long an edit waits for the model, so that a failure and the words that follow it make one edit."""
        if self.narration and self.narration.holder and (asked_at := self.narration.narrator.asked_at):
            return asked_at + WAIT_FOR_WORDS
        due = self.narration_due(now)
        return now + WAIT_FOR_WORDS if due and due <= now else None

    def narration_due(self, now: datetime) -> datetime | None:
        if not (self.model and self.narration):
            return None
        return schedule.due(self.narration.narrator, self.facts, self.turn.state, now)


@contextmanager
def draft_contexts(turn_ids: list[int], now: datetime) -> Iterator[dict[int, DraftContext]]:
    """A transaction over these turns' drafts and narrations, by turn id. At its end, it saves them."""
    with db.transaction(LOCK):
        contexts = _load(turn_ids)
        drafts = Tracked(context.draft for context in contexts.values())
        narrations = Tracked(context.narration for context in contexts.values() if context.narration)
        yield contexts
        for draft in drafts:
            draft.store_chat_state()
        for narration in narrations:
            narration.store_narrator()
            if not narration.holder:
                narration.due_at = contexts[narration.pk].narration_due(now)
        drafts.save()
        narrations.save()
        signals.announce(signals.Change(narrate_at=earliest(*(row.due_at for row in narrations if not row.holder))))


def mark_due(turn_ids: list[int], now: datetime) -> None:
    """Have these turns compared with their chats again. The caller holds `LOCK`.

    A draft that is held will be compared anyway, once its call is back.
    """
    existing = {pk for (pk,) in sql.fetch_values(Draft, ("turn_id",), turn_id=turn_ids)}
    Draft.objects.bulk_create(Draft(pk=pk, due_at=now) for pk in turn_ids if pk not in existing)
    if existing:
        Draft.objects.filter(pk__in=existing, holder="").update(due_at=now)


def _load(turn_ids: list[int]) -> dict[int, DraftContext]:
    drafts = {draft.pk: draft for draft in sql.fetch(Draft, turn_id=turn_ids)}
    turns = sql.fetch(Turn, id=list(drafts))
    levels = Levels((turn.platform, turn.channel) for turn in turns)
    bots = {account: platforms.bot(*account) for account in {(turn.platform, turn.account) for turn in turns}}
    agents = {agent.name: agent for agent in sql.fetch(Agent, name={turn.agent for turn in turns if turn.agent})}
    narrations = {narration.pk: narration for narration in sql.fetch(Narration, turn_id=list(drafts))}
    facts, messages = facts_of(turns), _requests(list(drafts))
    contexts, new = {}, []
    for turn in turns:
        settings = levels.of(turn.platform, turn.channel)
        model = client.choose(agents.get(turn.agent or ""), settings) if turn.is_asked else None
        if model and turn.pk not in narrations:
            narrations[turn.pk] = Narration(pk=turn.pk)
            new.append(narrations[turn.pk])
        contexts[turn.pk] = DraftContext(
            turn,
            facts[turn.pk],
            drafts[turn.pk],
            narrations.get(turn.pk),
            settings,
            dict(islice(messages[turn.pk].items(), MOST_REACTED_TO)),
            _earlier_requests(turn),
            bots[turn.platform, turn.account],
            model,
        )
    Narration.objects.bulk_create(new)
    return contexts


def _earlier_requests(turn: Turn) -> frozenset[str]:
    if not (since := turn.record.asked_afresh_heard):
        return frozenset()
    return frozenset(turn.messages.filter(heard_at__lt=since).values_list("key", flat=True))


def _requests(turn_ids: list[int]) -> dict[int, dict[str, set[str]]]:
    """Each turn's messages in order, with the states of the other turns that the same bot has for them."""
    own = sorted(sql.fetch_values(Message, ("id", "turn_id", "key"), turn_id=turn_ids), key=itemgetter(0))
    takers = defaultdict(set)
    for turn_id, key in sql.fetch_values(Message, ("turn_id", "key"), key={key for *_, key in own if key}):
        takers[key].add(turn_id)
    shared_ids = {pk for ids in takers.values() if len(ids) > 1 for pk in ids}
    shared = {turn.pk: turn for turn in sql.fetch(Turn, id=shared_ids)}
    requests: dict[int, dict[str, set[str]]] = defaultdict(dict)
    for _, turn_id, key in own:
        if key:
            others = [shared[pk] for pk in takers[key] if pk != turn_id]
            requests[turn_id][key] = {turn.state for turn in others if turn.chat == shared[turn_id].chat}
    return requests
