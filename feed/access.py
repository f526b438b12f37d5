"""Who may see what. Pages, the API and the sockets all read through a `Viewer`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.models import AnonymousUser
from django.db.models import Q, QuerySet

from feed.models import Grant
from lifecycle.core.delivery import Phase
from lifecycle.core.facts import UNANNOUNCED
from lifecycle.core.states import ActivityKind, IncidentKind
from lifecycle.models import (
    Activity,
    Channel,
    DailyUsage,
    Delivery,
    Incident,
    Job,
    Scope,
    Source,
    SubAgent,
    Token,
    Turn,
)
from lifecycle.models.deliveries import BETWEEN_CHATS

# A user sees the health of the sources behind this many of their latest turns.
RECENT_TURNS = 200

_NOTHING = Q(pk__in=[])


def in_channel(platform: str, key: str, via: str = "") -> Q:
    """Rows in a channel or in one of its threads. `via` leads to the row that has the chat, like `turn__`."""
    on_platform = {"platform": platform} if platform else {}
    keys = Channel.objects.filter(Q(key=key) | Q(parent=key), **on_platform).values("key")
    where = Q(**{f"{via}channel__in": keys})
    return where & Q(**{f"{via}platform": platform}) if platform else where


class Reach(NamedTuple):
    """One grant. An empty part matches anything."""

    agent: str
    platform: str
    channel: str

    def condition(self, via: str) -> Q:
        by_agent = Q(**{f"{via}agent": self.agent}) if self.agent else Q()
        if self.channel:
            return by_agent & in_channel(self.platform, self.channel, via)
        return by_agent & Q(**{f"{via}platform": self.platform}) if self.platform else by_agent


@dataclass(frozen=True, slots=True)
class Viewer:
    """Equal viewers see the same, so whatever was read for one will do for the other."""

    is_admin: bool = False
    grants: frozenset[Reach] | None = frozenset()  # None for no limits

    @classmethod
    def of_token(cls, token: Token | None) -> "Viewer | None":
        """None unless it may read."""
        return cls(token.scope == Scope.ADMIN, None) if token and token.grants(Scope.READ) else None

    @classmethod
    def of_user(cls, user: AbstractBaseUser | AnonymousUser) -> "Viewer":
        """An admin is a superuser. Someone who is signed out or deactivated sees nothing."""
        if not user.is_active:
            return cls()
        if getattr(user, "is_superuser", False):
            return cls(is_admin=True, grants=None)
        rows = Grant.objects.filter(user=user.pk).values_list("agent__name", "channel__platform", "channel__key")
        return cls(grants=frozenset(Reach(*(part or "" for part in row)) for row in rows))

    @property
    def sees_all(self) -> bool:
        return self.grants is None

    def turns(self) -> QuerySet[Turn]:
        return Turn.objects.filter(self.granted())

    def subagents(self) -> QuerySet[SubAgent]:
        return SubAgent.objects.filter(self.granted("turn__")).exclude(state=UNANNOUNCED)

    def deliveries(self) -> QuerySet[Delivery]:
        """By where each went, which for a proactive message is not its turn's chat."""
        return Delivery.objects.all() if self.sees_all else Delivery.objects.filter(self.granted() & ~BETWEEN_CHATS)

    def activity(self) -> QuerySet[Activity]:
        if self.sees_all:
            return Activity.objects.all()
        health = Q(kind__in=(ActivityKind.SOURCE_DOWN, ActivityKind.SOURCE_UP), source__in=self.sources())
        if self.grants:
            health |= Q(kind=ActivityKind.SERVICE_BACK)
        # A turn can write to another chat, and an item about that message quotes that chat.
        quoted = Q(delivery=None) | self.granted("delivery__")
        return Activity.objects.filter((self.granted("turn__") & quoted) | health)

    def incidents(self) -> QuerySet[Incident]:
        """One about a message goes by where the message went. Pass rows through `without_hidden_turns`."""
        if self.sees_all:
            return Incident.objects.all()
        health = Q(kind=IncidentKind.SOURCE_DOWN, source__in=self.sources())
        by_delivery = self.granted("delivery__") & ~Q(delivery__phase=Phase.UNROUTED, delivery__proactive=True)
        return Incident.objects.filter(health | by_delivery | (Q(delivery=None) & self.granted("turn__")))

    def without_hidden_turns(self, incidents: Iterable[Incident]) -> list[Incident]:
        """A message can come from a turn in another chat, which this viewer may not know of."""
        found = list(incidents)
        if not self.sees_all:
            named = {row.turn_id for row in found if row.turn_id}
            visible = set(self.turns().filter(pk__in=named).values_list("pk", flat=True))
            for incident in found:
                if incident.turn_id not in visible:
                    incident.turn = None
        return found

    def jobs(self) -> QuerySet[Job]:
        """A job belongs to no agent or channel, so no grant covers it."""
        return Job.objects.filter(removed=False, source__retired_at=None) if self.sees_all else Job.objects.none()

    def daily_usage(self) -> QuerySet[DailyUsage]:
        return DailyUsage.objects.filter(self.granted())

    def sources(self) -> QuerySet[Source]:
        """Those that have sent something, and are not retired.

        A name that only ever held a `read` token is no source of events.
        """
        heard = Source.objects.filter(retired_at=None).exclude(heard_at=None)
        if self.sees_all:
            return heard
        return heard.filter(pk__in=self.turns().order_by("-pk").values("source")[:RECENT_TURNS])

    def granted(self, via: str = "") -> Q:
        """The condition for any row with an agent and a chat, or that reaches one `via` a path such as `turn__`.

        While a row's agent or chat is not known, no grant that names one covers it.
        """
        if self.grants is None:
            return Q()
        return Q(_NOTHING, *(reach.condition(via) for reach in sorted(self.grants) if any(reach)), _connector=Q.OR)
