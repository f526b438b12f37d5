"""Reads and changes the settings of one level: the defaults, a platform or a channel."""

from collections.abc import Mapping
from typing import Any

from django.db.transaction import on_commit

from lifecycle import clock, db, ledger
from lifecycle.core import settings
from lifecycle.core.settings import Settings
from lifecycle.levels import Levels
from lifecycle.models import Channel


def settings_for(platform: str = "", channel: str = "") -> Settings:
    """As far as its levels are known."""
    return Levels().possible(platform, channel)[0]


def configure(platform: str, channel: str, changes: Mapping[str, Any]) -> None:
    """Change one level, where None means "inherit". Raises pydantic's ValidationError."""
    with db.transaction("settings"):
        row, _ = Channel.objects.get_or_create(platform=platform, key=channel)
        row.overrides = settings.patched(row.overrides, changes)
        row.save(update_fields=["overrides"])
    on_commit(lambda: ledger.reconsider(clock.now()))
