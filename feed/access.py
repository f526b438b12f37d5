"""Who may see what. Pages, the API and the sockets all read through a `Viewer`."""

from dataclasses import dataclass
from typing import NamedTuple

from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.models import AnonymousUser
from django.db.models import Q, QuerySet

from feed.models import Grant
from lifecycle.core.states import OPEN, ActivityKind
from lifecycle.models import Activity, Channel, Delivery, Job, Scope, Source, SubAgent, Token, Turn
from lifecycle.models.turns import DEFAULT_AGENT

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
        return Turn.objects.filter(self.granted_turns())

    def subagents(self) -> QuerySet[SubAgent]:
        return SubAgent.objects.filter(self.granted_turns("turn__"))

    def deliveries(self) -> QuerySet[Delivery]:
        """By where each went, which for a proactive message is not its turn's chat."""
        return Delivery.objects.filter(self.granted_chats())

    def activity(self) -> QuerySet[Activity]:
        if self.sees_all:
            return Activity.objects.all()
        health = Q(kind__in=(ActivityKind.SOURCE_DOWN, ActivityKind.SOURCE_UP), source__in=self.sources())
        return Activity.objects.filter(self.granted_turns("turn__") | health)

    def jobs(self) -> QuerySet[Job]:
        """A job belongs to no agent or channel, so no grant covers it."""
        return Job.objects.filter(removed=False) if self.sees_all else Job.objects.none()

    def sources(self) -> QuerySet[Source]:
        """Those that have sent something. A name that only ever held a `read` token is no source of events."""
        heard = Source.objects.exclude(heard_at=None)
        if self.sees_all:
            return heard
        return heard.filter(pk__in=self.turns().order_by("-pk").values("source")[:RECENT_TURNS])

    def granted_turns(self, via: str = "") -> Q:
        """The condition behind `turns`, for any model that reaches a turn `via` a path such as `turn__`."""
        if Reach(DEFAULT_AGENT, "", "") not in (self.grants or ()):
            return self.granted_chats(via)
        # Until its message has come, any agent's turn passes for the default agent's.
        unplaced = Turn.objects.filter(state__in=OPEN, platform="", request="").values("pk")
        return self.granted_chats(via) & ~Q(**{f"{via}pk__in": unplaced})

    def granted_chats(self, via: str = "") -> Q:
        """The condition behind `deliveries`, for any row with an agent and a chat."""
        if self.grants is None:
            return Q()
        return Q(_NOTHING, *(reach.condition(via) for reach in sorted(self.grants) if any(reach)), _connector=Q.OR)
