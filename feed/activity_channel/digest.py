"""The text of one post. What does not fit is counted, and warnings are the last to be left out."""

from collections import Counter
from collections.abc import Mapping, Sequence

from feed.models import Bulletin
from lifecycle.core.states import WARNINGS
from lifecycle.core.text import count, one_line
from narration.core.markup import escape

# Five messages on Discord, which is as many as it lets a bot send at once.
ROOM = 9000
# Quotations get shorter before any item is left out.
QUOTE_LENGTHS = (300, 120, 60)

MARK = "⚠️"


def digest(bulletins: Sequence[Bulletin], waiting: Mapping[str, int], url: str) -> str:
    """`waiting` counts by kind all that this post stands for, of which `bulletins` are those to choose from."""
    for length in QUOTE_LENGTHS:
        lines = [_line(bulletin, length, url) for bulletin in bulletins]
        if sum(len(line) + 1 for line in lines) <= ROOM:
            break
    shown, room = [], ROOM
    for index in sorted(range(len(lines)), key=lambda index: bulletins[index].kind not in WARNINGS):
        if (room := room - len(lines[index]) - 1) < 0:
            break
        shown.append(index)
    rest = Counter(waiting) - Counter(bulletins[index].kind for index in shown)
    return "\n".join([*(lines[index] for index in sorted(shown)), *summary(rest, "not shown", url)])


def summary(counts: Mapping[str, int], why: str, url: str) -> list[str]:
    """One line, or none for nothing."""
    if not counts:
        return []
    kinds = sorted(counts, key=lambda kind: (kind not in WARNINGS, -counts[kind], kind))
    tally = ", ".join(f"{counts[kind]:,} × {kind.replace('.', ' ')}" for kind in kinds)
    mark = f"{MARK} " if kinds[0] in WARNINGS else ""
    return [f"{mark}{count(sum(counts.values()), 'item')} {why}: {tally} · [dashboard]({url}/)"]


def _line(bulletin: Bulletin, length: int, url: str) -> str:
    headline, detail = _plain(bulletin.headline, 300), _plain(bulletin.detail, length)
    parts = [f"{headline.removesuffix('.')}: {detail}" if detail else headline, _plain(bulletin.origin, 80)]
    if bulletin.turn:
        parts.append(f"[turn {bulletin.turn}]({url}/turns/{bulletin.turn})")
    return (f"{MARK} " if bulletin.kind in WARNINGS else "") + " · ".join(filter(None, parts))


def _plain(text: str, length: int) -> str:
    """Only we say what is a warning."""
    return escape(one_line(text.replace(MARK, "").replace(MARK[0], ""), length))
