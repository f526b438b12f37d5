"""What the pages call a chat. No two chats get the same name."""

from collections import Counter
from collections.abc import Iterable

from django.db.models import OuterRef, Q, Subquery

from lifecycle.core.events import DIRECT
from lifecycle.models import Channel, Turn
from lifecycle.models.common import InChat

Place = tuple[str, str]  # a platform and a channel's id


def of_places(places: set[Place]) -> dict[Place, str]:
    """Each channel's name. If another has it too, its platform follows, and its id if that is not enough."""
    here = Turn.objects.filter(channel=OuterRef("key"), platform=OuterRef("platform")).order_by("-pk")
    channels = Channel.objects.filter(key__in={key for _, key in places} - {""})
    channels = channels.annotate(said_direct=Subquery(here.values("direct")[:1]))
    found = [row for row in channels if (row.platform, row.key) in places]
    names = {row.name or row.key for row in found}
    namesakes = Channel.objects.filter(Q(name__in=names) | Q(name="", key__in=names))
    on_platform = Counter((name or key, on) for name, key, on in namesakes.values_list("name", "key", "platform"))
    anywhere = Counter(name for name, _ in on_platform.elements())
    named = {}
    for row in found:
        name, platform = row.name or row.key, row.platform.capitalize()
        if row.direct or row.said_direct:
            name = f"{row.name or 'Direct message'} ({platform} {row.key.removeprefix(DIRECT)})"
        elif on_platform[name, row.platform] > 1:
            name = f"{name} ({platform} {row.key})"
        elif anywhere[name] > 1:
            name = f"{name} ({platform})"
        named[row.platform, row.key] = name
    return named


class Names:
    """The names of the chats of some rows."""

    def __init__(self, rows: Iterable[InChat]) -> None:
        self._labels = of_places({(row.platform, row.channel) for row in rows})

    def of(self, row: InChat) -> str:
        if not row.platform:
            return "No chat"
        name = self._labels.get((row.platform, row.channel), row.channel)
        return f"{name} (thread)" if row.thread else name
