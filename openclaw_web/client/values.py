"""The values that an agent hands over, and how they are made fit to send. Nothing here raises."""

import contextlib
import hashlib
import itertools
import json
import os
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypedDict

LONGEST_TEXT = 500_000

Id = str | int


@dataclass(frozen=True, slots=True)
class Chat:
    platform: str
    channel: Id
    thread: Id | None = None
    account: str | None = None
    direct: bool = False
    name: str | None = None


class Message(TypedDict):
    role: Literal["user", "assistant"]
    content: str


def text_of(value: object) -> str:
    try:
        return "" if value is None else str(value)
    except Exception:
        return type(value).__name__


def pieces_of(value: object) -> list[str]:
    text = text_of(value)
    return [text[start : start + LONGEST_TEXT] for start in range(0, len(text) or 1, LONGEST_TEXT)]


def outline_of(args: object) -> dict[str, str] | None:
    """Return the top-level strings of a tool's arguments, which are all that the service reads."""
    with contextlib.suppress(Exception):
        if isinstance(args := json.loads(args) if isinstance(args, str) else args, Mapping):
            return {str(name): words for name, value in itertools.islice(args.items(), 50) if (words := _words(value))}
    return None


def fingerprint_of(args: object) -> str | None:
    """Hash all the arguments, since two calls that share an outline need not be the same call."""
    try:
        text = args if isinstance(args, str) else json.dumps(args, sort_keys=True, default=repr)
    except Exception:
        return uuid.uuid4().hex
    return None if text in ("null", "{}", "") else hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _words(value: object) -> str:
    values = value[:50] if isinstance(value, list | tuple) else [value]
    return " ".join(str(word)[:5000] for word in values if isinstance(word, str | os.PathLike))[:5000]
