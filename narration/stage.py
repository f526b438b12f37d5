"""Loads turns with all that decides what their chats show."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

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
    messages: list[str]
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
    messages: defaultdict[int, dict[str, None]] = defaultdict(dict)
    for turn_id, key in (
        Message.objects.filter(turn__in=drafts).exclude(key="").order_by("pk").values_list("turn", "key")
    ):
        messages[turn_id][key] = None
    stages = []
    for turn in turns:
        settings = levels.of(turn.platform, turn.channel)
        # Until its message has come, we do not know which agent or channel this is.
        model = utility_model.choose(agents.get(turn.agent), settings) if turn.facts.asked_at else None
        keys = list(messages[turn.pk])[:MOST_REACTED_TO]
        stages.append(Stage(turn, drafts[turn.pk], settings, keys, bots[turn.platform, turn.account], model))
    return stages
