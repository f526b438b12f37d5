"""Works out a chat's settings from its levels: the defaults, its platform, its parent channel and its own."""

from collections.abc import Iterable, Mapping
from typing import Any

from lifecycle import sql
from lifecycle.core import settings
from lifecycle.core.events import may_be_thread
from lifecycle.core.settings import Settings
from lifecycle.models import Channel

Place = tuple[str, str]  # platform and channel id


class Levels:
    """The rows of some channels, fetched together and kept for one piece of work."""

    def __init__(self, places: Iterable[Place] = ()) -> None:
        self._rows: dict[Place, Channel] = {}
        self._fetched: set[str] = set()
        self._possible: dict[Place, list[Settings]] = {}
        self._inheritable: dict[str, list[Mapping[str, Any]]] = {}
        self.fetch(places)

    def fetch(self, places: Iterable[Place]) -> None:
        keys = {key for _, key in places}
        while wanted := keys and (keys | {""}) - self._fetched:
            self._fetched |= wanted
            rows = sql.fetch(Channel, key=wanted)
            self._rows.update({(row.platform, row.key): row for row in rows})
            keys = {row.parent for row in rows if row.parent}

    def channel(self, platform: str, key: str) -> Channel | None:
        self.fetch([(platform, key)])
        return self._rows.get((platform, key))

    def parent(self, platform: str, key: str) -> str | None:
        """A thread's channel id. Empty for a chat that is no thread, and None until we know."""
        if not may_be_thread(platform, key):
            return ""
        row = self.channel(platform, key)
        return row.parent if row else None

    def chain(self, platform: str, key: str) -> list[Channel]:
        """The rows that are known to bear on this channel, the most general first."""
        parent = self.parent(platform, key) or ""
        places = dict.fromkeys([("", ""), (platform, ""), (platform, parent), (platform, key)])
        return [row for place in places if (row := self.channel(*place))]

    def possible(self, platform: str = "", key: str = "") -> list[Settings]:
        """The settings that could be this chat's. There are several only while its parent is unknown.

        The first are those that it has without a parent.
        """
        if (platform, key) not in self._possible:
            chain = self.chain(platform, key)
            shared = [row.overrides for row in chain if not row.key]
            own = [row.overrides for row in chain if row.key]
            possible = [settings.resolve(*shared, *own)]
            if self.parent(platform, key) is None:
                for inherited in self._inheritable_on(platform):
                    if (candidate := settings.resolve(*shared, inherited, *own)) != possible[0]:
                        possible.append(candidate)
            self._possible[platform, key] = possible
        return self._possible[platform, key]

    def of(self, platform: str = "", key: str = "") -> Settings:
        """The settings to act on, which show nothing that any of the possible ones would hide."""
        usual, *others = self.possible(platform, key)
        return settings.most_private(usual, [usual, *others]) if others else usual

    def _inheritable_on(self, platform: str) -> list[Mapping[str, Any]]:
        if platform not in self._inheritable:
            configured = Channel.objects.filter(platform=platform).exclude(key="").exclude(overrides={})
            self._inheritable[platform] = list(configured.values_list("overrides", flat=True).distinct())
        return self._inheritable[platform]
