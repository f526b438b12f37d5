"""The calls that a chat platform takes, the ways in which they fail, and when to try again."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from enum import StrEnum


class Call(StrEnum):
    SEND = "send"
    EDIT = "edit"
    DELETE = "delete"
    REACT = "react"
    UNREACT = "unreact"
    READ = "read"
    LISTEN = "listen"


class Failure(StrEnum):
    LIMITED = "limited"  # a 429: not applied, and `retry_after` says when to come back
    UNREACHED = "unreached"  # no connection was made, so certainly not applied
    FAULT = "fault"  # a 5xx: probably not applied, but it may have been
    UNKNOWN = "unknown"  # no response: it may well have been applied
    GONE = "gone"  # the message no longer exists
    REFUSED = "refused"  # trying again would not help

    @property
    def may_have_landed(self) -> bool:
        return self in (Failure.FAULT, Failure.UNKNOWN)

    @property
    def passes(self) -> bool:
        return self not in (Failure.GONE, Failure.REFUSED)


class PlatformError(Exception):
    """Its message is for the operator: what went wrong and, if they can, how to fix it. It holds no token."""

    def __init__(self, failure: Failure, message: str, *, retry_after: float = 1) -> None:
        super().__init__(message)
        self.failure = failure
        self.retry_after = retry_after
        self.whole_account = False  # the limit covers every chat of this bot
        self.only: Call | None = None  # the limit covers no other kind of call

    def before_sending(self) -> "PlatformError":
        """The same error for a request that only prepares a send, which therefore cannot have landed."""
        return PlatformError(Failure.UNREACHED, str(self)) if self.failure.may_have_landed else self


@dataclass(frozen=True, slots=True)
class Budget:
    """At most `count` of these calls in any `seconds`. Only an answer may use the last `reserved` of them."""

    calls: tuple[Call, ...]
    count: int
    seconds: float
    per_chat: bool = True
    reserved: int = 0


@dataclass(frozen=True, slots=True)
class Posted:
    """One of the bot's own messages, read back from the chat."""

    id: str
    text: str  # with the platform's escaping undone
    nonce: str = ""  # where the platform keeps it


@dataclass(frozen=True, slots=True)
class Sent:
    message_id: str


@dataclass(frozen=True, slots=True)
class History:
    posted: list[Posted] | None  # None if the platform cannot say


class Done:
    """The result of a call that returns nothing."""


CallResult = Sent | History | Done | PlatformError


def retry_after_seconds(value: str | float | None, now: datetime) -> float | None:
    """Read a `Retry-After`, which is a number of seconds or an HTTP date. Return None if it is neither."""
    text = str(value).strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        return float(text)
    try:
        date = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return max(0, (date.replace(tzinfo=date.tzinfo or UTC) - now).total_seconds())


def backoff(failing_for: timedelta) -> timedelta:
    """Quick at first, when a fault is most likely to be a blip."""
    seconds = failing_for.total_seconds()
    return timedelta(seconds=min(max(seconds / 2, 1), 7) if seconds < 60 else min(seconds / 8, 60))
