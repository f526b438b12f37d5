"""Bearer tokens and their scopes."""

from django.contrib.auth.models import AnonymousUser
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.permissions import SAFE_METHODS, BasePermission
from rest_framework.request import Request

from lifecycle.models import Scope, Token


def token_from(authorization: str) -> Token | None:
    """The live token that an Authorization header names."""
    scheme, _, secret = authorization.strip().partition(" ")
    return Token.find(secret.strip()) if scheme.lower() == "bearer" else None


def token_of(request: Request) -> Token:
    """For a view whose permission has already asked for a token."""
    assert isinstance(request.auth, Token)
    return request.auth


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[AnonymousUser, Token] | None:
        if not (header := request.META.get("HTTP_AUTHORIZATION")):
            return None
        if not (token := token_from(header)):
            raise AuthenticationFailed("The token is unknown or revoked.")
        return AnonymousUser(), token

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class NeedsScope(BasePermission):
    to_read: str = Scope.ADMIN
    to_write: str = Scope.ADMIN

    def has_permission(self, request: Request, view: object) -> bool:
        scope = self.to_read if request.method in SAFE_METHODS else self.to_write
        self.message = f"This needs a token with the {scope} scope."
        return isinstance(request.auth, Token) and request.auth.grants(scope)


class Ingests(NeedsScope):
    to_read = to_write = Scope.INGEST


class ReadsOrAdministers(NeedsScope):
    to_read = Scope.READ
