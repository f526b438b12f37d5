"""Reading the API with a browser's login, and the viewer behind a request."""

from typing import Any

from rest_framework.authentication import BaseAuthentication
from rest_framework.permissions import SAFE_METHODS, BasePermission
from rest_framework.request import Request

from feed.access import Viewer
from lifecycle.models import Scope, Token


class LoginAuthentication(BaseAuthentication):
    """A login only ever reads, so there is no request to forge. An admin's reads what an `admin` token can."""

    def authenticate(self, request: Request) -> tuple[Any, Token | None] | None:
        user = request._request.user
        if request.method not in SAFE_METHODS or not user.is_active:
            return None
        return user, Token(scope=Scope.ADMIN) if user.is_superuser else None


class Views(BasePermission):
    message = "This needs a token with the read scope."

    def has_permission(self, request: Request, view: object) -> bool:
        return request.user.is_active or (isinstance(request.auth, Token) and request.auth.grants(Scope.READ))


def viewer_of(request: Request) -> Viewer:
    token = request.auth if isinstance(request.auth, Token) else None
    return Viewer.of_token(token) or Viewer.of_user(request.user)
