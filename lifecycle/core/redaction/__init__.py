"""Removes credentials from text, and leaves all else as it was written.

A credential is known by its own shape (`shapes`), or by a label (`labels`) that stands beside it (`labelled`) or heads
its column (`tables`). A label alone is not enough: the value must also look like a secret (`values`).

Every pattern either consumes what it reads or reads a bounded way ahead, so the time is linear in the text.
"""

from lifecycle.core.redaction import labelled, labels, shapes, tables
from lifecycle.core.redaction.values import MASK, Span
from lifecycle.core.text import clip

__all__ = ["MASK", "redact", "redacted_excerpt"]

_MOST_PASSES = 4


def redact(text: str) -> str:
    """Replace each credential with `MASK`. Redacting the result again changes nothing."""
    # A mask can change how its neighbours read, so the text is read again until nothing more is found.
    for _ in range(_MOST_PASSES):
        spans = _find(text)
        if not spans:
            break
        text = _masked(text, spans)
    return text


def redacted_excerpt(text: str, limit: int) -> str:
    """Redact before cutting, or the cut could leave a secret's start unrecognisable."""
    return clip(redact(text[: limit + 4000]), limit)


def _find(text: str) -> list[Span]:
    spans = list(shapes.find(text))
    if found := labels.find(text):
        spans += labelled.find(text, found)
        spans += tables.find(text, found)
    return spans


def _masked(text: str, spans: list[Span]) -> str:
    pieces: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if start > position or not pieces:
            pieces += [text[position:start], MASK]
        position = max(position, end)
    return "".join([*pieces, text[position:]])
