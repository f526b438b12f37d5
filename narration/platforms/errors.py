"""The errors that are worded alike for every platform."""

import ssl
import time
from collections.abc import Iterator

import aiohttp

from lifecycle import clock
from lifecycle.work import proxies
from narration.core.calls import Failure, PlatformError, retry_after_seconds

REVOKED_REST_SECONDS = 300
NETWORK_ERRORS = (aiohttp.ClientError, OSError, *proxies.ERRORS)


class PlatformErrors:
    """Makes one bot's errors, and stops its calls for a while once its token has been rejected."""

    def __init__(self, title: str, token_variable: str, proxy: proxies.Proxy) -> None:
        self._title, self._proxy = title, proxy
        self.rejection = f"{title} rejected the bot token. Set {token_variable} anew."
        self.is_rejection_new = False  # until its incident has been opened
        self._revoked_until = 0.0

    def check(self) -> None:
        """Raise if no call may be made. A new token or proxy makes a new bot, so a fix takes effect at once."""
        if self._proxy.problem:
            raise PlatformError(Failure.UNREACHED, self._proxy.problem)
        if time.monotonic() < self._revoked_until:
            raise PlatformError(Failure.REFUSED, self.rejection)

    def revoked(self) -> PlatformError:
        self._revoked_until = time.monotonic() + REVOKED_REST_SECONDS
        self.is_rejection_new = True
        return PlatformError(Failure.REFUSED, self.rejection)

    def refused(self, reason: str, fix: str = "", *, gone: bool = False) -> PlatformError:
        message = f"{self._title} refused: {reason[:300].rstrip('.')}. {fix}"
        return PlatformError(Failure.GONE if gone else Failure.REFUSED, message.strip())

    def limited(self, retry_after: str | float | None) -> PlatformError:
        seconds = max(0.1, retry_after_seconds(retry_after, clock.now()) or 1)
        return PlatformError(Failure.LIMITED, f"{self._title} is rate-limiting the bot.", retry_after=seconds)

    def fault(self, what: object) -> PlatformError:
        return PlatformError(Failure.FAULT, f"{self._title} answered with a server error ({what}).")

    def lost(self, error: BaseException, *, never_sent: tuple[type[Exception], ...] = ()) -> PlatformError:
        """For a call with no response. Never in the library's own words, which may quote a URL that holds the token.

        `never_sent` are the errors of a library other than aiohttp that mean that no connection was made.
        """
        # aiohttp's error is of this class too, but only its cause has the reason.
        if untrusted := [cause for cause in _causes(error) if isinstance(cause, ssl.SSLCertVerificationError)]:
            return PlatformError(
                Failure.UNREACHED,
                f"{self._title}'s certificate is not trusted: {untrusted[-1].verify_message.rstrip('.')}. "
                "If a CA of your own signed it, start the service with SSL_CERT_FILE naming that CA's PEM file.",
            )
        if not isinstance(error, (aiohttp.ClientConnectorError, *proxies.ERRORS, *never_sent)):
            return PlatformError(Failure.UNKNOWN, f"The connection to {self._title} broke before it answered.")
        way = f" through the proxy in {self._proxy.variable}" if self._proxy.url else ""
        return PlatformError(Failure.UNREACHED, f"{self._title} could not be reached{way}.")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
