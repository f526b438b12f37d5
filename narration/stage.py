"""Loads turns with all that decides what their chats show."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from lifecycle import db
from lifecycle.channel_settings import Levels
from lifecycle.core.settings import Settings
from lifecycle.models import Agent, Message, Turn
from narration import platforms, utility_model
from narration.core import narrating, reconciling
from narration.core.drafts import Scene
from narration.models import Draft
from narration.platforms.base import Platform
from narration.utility_model import UtilityModel

# Each joined message gets its own reaction, up to a point.
MOST_REACTED_TO = 20
LOCK = "drafts"


@dataclass(slots=True)
class Stage:
    turn: Turn
    draft: Draft
    settings: Settings
    messages: dict[str, set[str]]  # see `reconciling.plan`
    bot: Platform | None
    model: UtilityModel | None

    def plan(self, now: datetime) -> reconciling.Plan:
        if self.bot is None:
            return reconciling.Plan([], None)
        narration = self.draft.current_narration if self.model else ""
        scene = Scene(self.turn.facts, self.turn.state, self.turn.reason, self.settings, narration)
        return reconciling.plan(scene, self.messages, self.draft.shown, self.bot.style, now)

    def narration_due(self, now: datetime) -> datetime | None:
        return narrating.due(self.draft.narrator, self.turn.facts, self.turn.state, now) if self.model else None


@contextmanager
def staged(turn_ids: Collection[int], now: datetime) -> Iterator[list[Stage]]:
    """A transaction over these turns' drafts. At its end they are saved, each with when it next needs the model."""
    with db.transaction(LOCK):
        stages = _load(turn_ids)
        yield stages
        for stage in stages:
            stage.draft.narrate_at = stage.narration_due(now)
            stage.draft.store_record()
        db.update_rows([stage.draft for stage in stages])


def mark_due(turn_ids: Collection[int], now: datetime) -> None:
    """Have these turns compared with their chats again. A draft that is held will be, once its call is back."""
    existing = set(Draft.objects.filter(pk__in=turn_ids).values_list("pk", flat=True))
    Draft.objects.bulk_create(Draft(pk=pk, due_at=now) for pk in turn_ids if pk not in existing)
    if existing:
        Draft.objects.filter(pk__in=existing, holder="").update(due_at=now)


def _load(turn_ids: Collection[int]) -> list[Stage]:
    drafts = {draft.pk: draft for draft in db.select(Draft, "turn_id", turn_ids)}
    turns = db.select(Turn, "id", drafts)
    levels = Levels((turn.platform, turn.channel) for turn in turns)
    bots = {account: platforms.bot(*account) for account in {(turn.platform, turn.account) for turn in turns}}
    agents = {agent.name: agent for agent in db.select(Agent, "name", {turn.agent for turn in turns})}
    messages = _requests(drafts.keys())
    stages = []
    for turn in turns:
        settings = levels.of(turn.platform, turn.channel)
        # Until its message has come, we do not know which agent or channel this is.
        model = utility_model.choose(agents.get(turn.agent), settings) if turn.facts.asked_at else None
        requests = dict(islice(messages[turn.pk].items(), MOST_REACTED_TO))
        stages.append(Stage(turn, drafts[turn.pk], settings, requests, bots[turn.platform, turn.account], model))
    return stages


def _requests(turn_ids: Collection[int]) -> dict[int, dict[str, set[str]]]:
    """Each turn's messages in order, with the states of the other turns that the same bot has for them."""
    own = sorted(db.select(Message, "turn_id", turn_ids, "key != ''"), key=lambda message: message.pk)
    requests: dict[int, dict[str, set[str]]] = defaultdict(dict)
    takers = defaultdict(set)
    for message in db.select(Message, "key", {message.key for message in own}):
        takers[message.key].add(message.turn_id)
    shared = {
        turn.pk: turn for turn in db.select(Turn, "id", {pk for ids in takers.values() if len(ids) > 1 for pk in ids})
    }
    for message in own:
        others = [shared[pk] for pk in takers[message.key] if pk != message.turn_id]
        requests[message.turn_id][message.key] = {
            turn.state for turn in others if turn.chat == shared[message.turn_id].chat
        }
    return requests
