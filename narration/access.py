"""The faults that every platform words alike, and the rest that a rejected token is given."""

import time

from narration.core.calls import Failure, PlatformError

REVOKED_REST_SECONDS = 300


class Access:
    """One bot's standing with its platform."""

    def __init__(self, title: str, token_variable: str) -> None:
        self._title = title
        self._rejection = f"{title} rejected the bot token. Set {token_variable} anew."
        self._revoked_until = 0.0

    def check(self) -> None:
        """A new token makes a new bot, so this holds up nobody who has fixed theirs."""
        if time.monotonic() < self._revoked_until:
            raise PlatformError(Failure.REFUSED, self._rejection)

    def revoked(self) -> PlatformError:
        self._revoked_until = time.monotonic() + REVOKED_REST_SECONDS
        return PlatformError(Failure.REFUSED, self._rejection)

    def refused(self, reason: str, fix: str = "", *, gone: bool = False) -> PlatformError:
        message = f"{self._title} refused: {reason[:300].rstrip('.')}. {fix}"
        return PlatformError(Failure.GONE if gone else Failure.REFUSED, message.strip())

    def limited(self, retry_after: str | float | None) -> PlatformError:
        try:
            seconds = max(0.1, float(retry_after or 1))
        except ValueError:  # a proxy may give a date
            seconds = 10
        return PlatformError(Failure.LIMITED, f"{self._title} is rate-limiting the bot.", retry_after=seconds)

    def fault(self, what: object) -> PlatformError:
        return PlatformError(Failure.FAULT, f"{self._title} answered with a server error ({what}).")

    def lost(self, *, connected: bool) -> PlatformError:
        """Never the library's own words, which may quote a URL with the token in it."""
        if connected:
            return PlatformError(Failure.UNKNOWN, f"The connection to {self._title} broke before it answered.")
        return PlatformError(Failure.UNREACHED, f"{self._title} could not be reached.")
