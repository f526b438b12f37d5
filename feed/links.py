"""Finds the turns that a pasted link or a message's id points to."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from feed.access import Viewer
from lifecycle.core.events import DIRECT
from lifecycle.models import Channel, Message

MOST_FOUND = 200

_URL = re.compile(r"<?(?:https?://)?(?P<host>[\w.-]+|\[[\w:]+\])(?::\d+)?(?P<path>/[^\s?#>]*)\S*", re.IGNORECASE)
_OWN = re.compile(r"/(turns|deliveries)/([0-9]{1,17})(?:/\w+)?")
# Their ids count only within one chat, so a link that does not name the chat finds nothing.
_NUMBERED_BY_CHAT = ("slack", "telegram")


class Link(NamedTuple):
    """An empty part is one that the link does not give."""

    message: str
    platform: str = ""
    channel: str = ""
    is_direct: bool = False


def turns_named(viewer: Viewer, text: str) -> list[int]:
    """Ids of turns. The caller must still check that the viewer may see each."""
    if not (url := _URL.fullmatch(text)):
        return [] if " " in text else _asked_by(Link(text))
    path = unquote(url["path"]).rstrip("/")
    if own := _OWN.fullmatch(path):
        if own[1] == "turns":
            return [int(own[2])]
        return list(viewer.deliveries().filter(pk=int(own[2])).exclude(turn=None).values_list("turn", flat=True))
    if link := parse(url["host"].lower(), path):
        return _asked_by(link) or _answered_by(viewer, link)
    elsewhere = Message.objects.filter(key=path.rpartition("/")[2] or "/").exclude(turn__platform__in=_NUMBERED_BY_CHAT)
    return list(elsewhere.values_list("turn", flat=True)[:MOST_FOUND])


def parse(host: str, path: str) -> Link | None:
    if found := re.fullmatch(r"/archives/(\w+)/p(\d+)(\d{6})", path):
        return Link(f"{found[2]}.{found[3]}", "slack", found[1], found[1].startswith("D"))
    if found := re.fullmatch(r"/client/\w+/\w+/thread/(\w+)-(\d+\.\d+)", path):
        return Link(found[2], "slack", found[1], found[1].startswith("D"))
    if found := re.fullmatch(r"/channels/[@\w]+/(\d+)/(\d+)", path):
        return Link(found[2], "discord", found[1], "@me" in path)
    if found := re.fullmatch(r".*/pl/([a-z0-9]{26})", path):
        return Link(found[1], "mattermost")
    if host in ("t.me", "telegram.me") and (found := re.fullmatch(r"/(?:c/(\d+)|(?:s/)?(\w+))(?:/\d+)?/(\d+)", path)):
        return Link(found[3], "telegram", f"-100{found[1]}" if found[1] else f"@{found[2]}")
    return None


def _asked_by(link: Link) -> list[int]:
    found = Message.objects.filter(key=link.message).order_by("-pk")
    if link.platform:
        found = found.filter(turn__platform=link.platform)
    if link.platform in _NUMBERED_BY_CHAT:
        found = found.filter(turn__channel__in=_channels(link))
    return list(found.values_list("turn", flat=True)[:MOST_FOUND])


def _answered_by(viewer: Viewer, link: Link) -> list[int]:
    found = viewer.deliveries().filter(platform=link.platform, message_ids__icontains=f'"{link.message}"')
    if link.channel:
        found = found.filter(channel__in=_channels(link))
    return list(found.exclude(turn=None).values_list("turn", flat=True))


def _channels(link: Link) -> list[str]:
    """Where a link's chat may be stored: a direct chat under its user's id, and a Discord thread under its channel."""
    known = Channel.objects.filter(platform=link.platform)
    keys = [link.channel, *known.filter(key=link.channel, parent__gt="").values_list("parent", flat=True)]
    if link.is_direct:
        keys += known.filter(key__startswith=DIRECT).values_list("key", flat=True)
    return list(filter(None, keys))
