"""What a socket showed at its handshake, kept so that it can be checked again."""

from dataclasses import dataclass, field
from importlib import import_module
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib import auth
from django.http import HttpRequest, parse_cookie

from feed.access import Viewer
from lifecycle.api.auth import token_from


@dataclass(frozen=True, slots=True)
class Credentials:
    authorization: str = field(default="", repr=False)
    session: str = field(default="", repr=False)

    @classmethod
    def of(cls, headers: dict[str, str]) -> "Credentials":
        if authorization := headers.get("authorization"):
            return cls(authorization=authorization)
        # A browser sends our cookie whichever site's page opens the socket.
        if not _is_our_page(headers.get("origin", ""), headers.get("host", "")):
            return cls()
        return cls(session=parse_cookie(headers.get("cookie", "")).get(settings.SESSION_COOKIE_NAME, ""))

    def viewer(self) -> Viewer | None:
        if self.authorization:
            return Viewer.of_token(token_from(self.authorization))
        request = HttpRequest()
        request.session = import_module(settings.SESSION_ENGINE).SessionStore(self.session)
        user = auth.get_user(request)
        return Viewer.of_user(user) if user.is_active else None


def _is_our_page(origin: str, host: str) -> bool:
    scheme = urlsplit(settings.PUBLIC_URL).scheme
    return origin in (f"{scheme}://{host}", *settings.CSRF_TRUSTED_ORIGINS)
