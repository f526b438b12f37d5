"""Small pieces of wording that every package needs."""

import hashlib
import re
import unicodedata
from datetime import timedelta

# Models put the token in code, quotes, brackets, a tag or a JSON object, and write it in either case.
_SILENCE = re.compile(
    r"""
    (?: (?:```|~~~) [a-z]{0,12} \n )?
    [\s*_~`"'“”‘’«»「」()\[\]{}<>.-]*+
    (?: (?:action|reply|response|text) "\s*:\s*" )?
    (?: NO\\?_REPLY | HEARTBEAT\\?_OK | ANNOUNCE\\?_SKIP | REPLY\\?_SKIP )
    [\s*_~`"'“”‘’«»「」()\[\]{}<>./!。！]*+
    """,
    re.IGNORECASE | re.VERBOSE,
)
_HTML_STYLE = re.compile(r"</?(?:b|i|em|strong|code|pre|p|final)>", re.IGNORECASE)
# Fillers and variation selectors, which Unicode counts as letters, symbols or marks, but which draw nothing.
_BLANKS = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\uffa0\ufe00-\ufe0f\U000e0100-\U000e01ef]"
)
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def is_silence(text: str) -> bool:
    """Whether this is an agent's way of saying nothing: a token such as NO_REPLY, or nothing that can be seen."""
    invisible = {ord(character): None for character in set(text) if _is_invisible(character)}
    visible = text.translate(invisible).strip()
    return not visible or bool(_SILENCE.fullmatch(_HTML_STYLE.sub("", visible)))


def _is_invisible(character: str) -> bool:
    if character.isspace():
        return False
    return unicodedata.category(character) in ("Cc", "Cf") or bool(_BLANKS.match(character))


def digest(text: str) -> str:
    """A short hash, which is the same for two texts that differ only in how much space lies between their words."""
    return hashlib.sha256(" ".join(text.split()).encode(errors="replace")).hexdigest()[:16]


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


def dollars(amount: float) -> str:
    """Like `$1,204.50`, or `$0.0021` for less than a cent, which must not read as free."""
    if 0 < amount < 0.0001:
        return "<$0.0001"
    return f"${amount:.4f}" if 0 < amount < 0.01 else f"${amount:,.2f}"


def duration(span: timedelta) -> str:
    """Like `12s`, `2m 5s` or `1h 3m`."""
    minutes, seconds = divmod(max(0, round(span.total_seconds())), 60)
    hours, minutes = divmod(minutes, 60)
    units = [(hours, "h"), (minutes, "m")] if hours else [(minutes, "m"), (seconds, "s")]
    return " ".join(f"{amount}{unit}" for amount, unit in units if amount) or "0s"


def age(span: timedelta) -> str:
    """Like `just now`, `5 minutes ago` or `8 days ago`."""
    for unit, length in (("day", timedelta(days=1)), ("hour", timedelta(hours=1)), ("minute", timedelta(minutes=1))):
        if span >= length:
            return f"{count(span // length, unit)} ago"
    return "just now"


def storable(text: str) -> str:
    """Without NULs and halves of surrogate pairs, which JSON allows and databases refuse."""
    return _UNSTORABLE.sub("\ufffd", text)
