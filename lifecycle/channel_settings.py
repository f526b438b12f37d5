"""Reads and changes the stored levels of settings: defaults, platform, channel."""

from collections.abc import Iterable, Mapping
from typing import Any

from lifecycle import clock, db
from lifecycle.core import settings
from lifecycle.core.settings import Settings
from lifecycle.core.states import OPEN
from lifecycle.models import Channel, Turn

Place = tuple[str, str]  # platform and channel id


class Levels:
    """The settings of some channels, fetched together and kept for one piece of work."""

    def __init__(self, places: Iterable[Place] = ()) -> None:
        self._rows: dict[Place, Channel] = {}
        self._fetched: set[str] = set()
        self._resolved: dict[Place, Settings] = {}
        self.fetch(places)

    def fetch(self, places: Iterable[Place]) -> None:
        """Most channels have no settings and no parent, and are not worth loading."""
        keys = {key for _, key in places}
        while wanted := keys and (keys | {""}) - self._fetched:
            self._fetched |= wanted
            rows = db.select(Channel, "key", wanted, "(overrides != '{}' OR parent != '')")
            self._rows.update({(row.platform, row.key): row for row in rows})
            keys = {row.parent for row in rows}

    def chain(self, platform: str, key: str) -> list[Channel]:
        """The rows that bear on this channel, the most general first."""
        self.fetch([(platform, key)])
        row = self._rows.get((platform, key))
        places = dict.fromkeys([("", ""), (platform, ""), (platform, row.parent if row else ""), (platform, key)])
        return [self._rows[place] for place in places if place in self._rows]

    def of(self, platform: str = "", key: str = "") -> Settings:
        if key in self._fetched and (platform, key) not in self._rows:
            key = ""  # it is like every other channel of its platform
        if (platform, key) not in self._resolved:
            self._resolved[platform, key] = settings.resolve(*(row.overrides for row in self.chain(platform, key)))
        return self._resolved[platform, key]


def channels_at(places: Iterable[Place]) -> dict[Place, Channel]:
    return {(row.platform, row.key): row for row in db.select(Channel, "key", {key for _, key in places})}


def settings_for(platform: str = "", channel: str = "") -> Settings:
    return Levels().of(platform, channel)


def configure(platform: str, channel: str, changes: Mapping[str, Any]) -> None:
    """Change one level, where None means "inherit". Raises pydantic's ValidationError."""
    with db.transaction("settings"):
        row, _ = Channel.objects.get_or_create(platform=platform, key=channel)
        row.overrides = settings.patched(row.overrides, changes)
        row.save(update_fields=["overrides"])
        # Have the watchdog look again at open turns, whose deadlines and drafts may be different now.
        idle = Turn.objects.filter(state__in=OPEN).select_for_update(skip_locked=True)
        Turn.objects.filter(pk__in=idle.values("pk")).update(due_at=clock.now())
