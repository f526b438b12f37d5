"""One-time sign-in links. Nothing is stored: a link signs its user's last sign-in, so using it is what ends it."""

from datetime import datetime
from itertools import count

from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.urls import reverse

from lifecycle import clock, db

MINUTES = settings.PASSWORD_RESET_TIMEOUT // 60


class _Signer(PasswordResetTokenGenerator):
    key_salt = __name__

    def _now(self) -> datetime:
        return clock.now().replace(tzinfo=None)

    def _make_hash_value(self, user: User, timestamp: int) -> str:
        # Django's own drops the microseconds, and would let a link work again within the second.
        return f"{user.pk} {user.password} {user.last_login} {timestamp}"


def link_for(user: User) -> str:
    """The secret is in the query, which no log of ours includes."""
    return f"{settings.PUBLIC_URL}{reverse('sign-in-link')}?token={user.pk}-{_Signer().make_token(user)}"


def redeem(token: str) -> User | None:
    """The link's user, for the first caller only."""
    user_id, _, signature = token.partition("-")
    if not (user_id.isdecimal() and len(user_id) < 10):
        return None
    with db.transaction("users"):
        user = User.objects.filter(pk=user_id, is_active=True).first()
        if not (user and _Signer().check_token(user, signature)):
            return None
        user.last_login = clock.now()
        user.save(update_fields=["last_login"])
    return user


def first_admin() -> User:
    """Where there is none, a new one with no password. An existing user is never promoted."""
    with db.transaction("users"):
        if admin := User.objects.filter(is_superuser=True, is_active=True).order_by("pk").first():
            return admin
        names = (f"admin{number}" if number > 1 else "admin" for number in count(1))
        return User.objects.create_superuser(next(n for n in names if not User.objects.filter(username=n).exists()))
