"""Loads turns with all that decides what their chats show, and works out when each next needs a worker."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

from lifecycle import db
from lifecycle.channel_settings import Levels
from lifecycle.core.settings import Settings
from lifecycle.models import Agent, Message, Turn
from narration import leases, platforms, utility_model
from narration.core import narrating, reconciling
from narration.core.drafts import Scene
from narration.models import Draft
from narration.platforms.base import Platform
from narration.utility_model import UtilityModel

# Each joined message gets its own reaction, up to a point.
MOST_REACTED_TO = 20


@dataclass(slots=True)
class Stage:
    turn: Turn
    draft: Draft
    settings: Settings
    messages: list[str]
    bot: Platform | None
    model: UtilityModel | None
    postponed: datetime | None = None  # its calls must wait until then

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
    """A transaction that holds these turns' drafts. At its end they are saved, each with its next due times."""
    with db.transaction():
        stages = _load(turn_ids)
        yield stages
        for stage in stages:
            draft = stage.draft
            if not leases.is_held(draft, now):
                draft.holder, draft.due_at = "", stage.postponed or stage.plan(now).due(now)
            draft.narrate_at = stage.narration_due(now)
            draft.store_record()
        columns = ("narration", "problem", "record", "due_at", "holder", "narrate_at")
        db.update_rows([stage.draft for stage in stages], columns)


def _load(turn_ids: Collection[int]) -> list[Stage]:
    # The drafts are locked before the turns are read, so whoever writes last has seen the newest turn.
    locked = Draft.objects.select_for_update().filter(pk__in=turn_ids).order_by("pk")
    drafts = {draft.pk: draft for draft in locked}
    if missing := set(turn_ids) - drafts.keys():
        still_there = Turn.objects.filter(pk__in=missing).order_by("pk").values_list("pk", flat=True)
        Draft.objects.bulk_create([Draft(pk=pk) for pk in still_there], ignore_conflicts=True)
        drafts = {draft.pk: draft for draft in locked.all()}
    turns = list(Turn.objects.filter(pk__in=drafts))
    levels = Levels((turn.platform, turn.channel) for turn in turns)
    bots = {account: platforms.bot(*account) for account in {(turn.platform, turn.account) for turn in turns}}
    agents = {agent.name: agent for agent in Agent.objects.filter(name__in={turn.agent for turn in turns})}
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
