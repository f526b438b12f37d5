"""Small pieces of wording that every package needs."""

import re
from datetime import timedelta

_SILENCE = re.compile(r"[\s*_`\"'.]*(?:NO_REPLY|HEARTBEAT_OK|ANNOUNCE_SKIP|REPLY_SKIP)[\s*_`\"'.!]*")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def is_silence(text: str) -> bool:
    """Whether this is an agent's way of saying nothing."""
    return not text.strip() or bool(_SILENCE.fullmatch(text))


def clip(text: str, limit: int) -> str:
    """At most `limit` characters, cut between words unless one word is most of them."""
    if len(text) <= limit:
        return text
    head = text[:limit]
    gap = max(head.rfind(" "), head.rfind("\n"))
    return (head[:gap].rstrip() if gap > limit // 4 else head[:-1]) + "…"


def one_line(text: str, limit: int) -> str:
    return clip(" ".join(text.split(maxsplit=limit)), limit)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def duration(span: timedelta) -> str:
    """Like `12s`, `2m 5s` or `1h 3m`."""
    minutes, seconds = divmod(max(0, round(span.total_seconds())), 60)
    hours, minutes = divmod(minutes, 60)
    units = [(hours, "h"), (minutes, "m")] if hours else [(minutes, "m"), (seconds, "s")]
    return " ".join(f"{amount}{unit}" for amount, unit in units if amount) or "0s"


def storable(text: str) -> str:
    """Without NULs and halves of surrogate pairs, which JSON allows and databases refuse."""
    return _UNSTORABLE.sub("\ufffd", text)
