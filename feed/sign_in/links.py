"""One-time sign-in links.

An unused link is a row in the session table, under a digest of its secret. So it ends when its user's sessions are
ended, and it is left out of a backup as they are.
"""

import hashlib
import secrets
from datetime import timedelta
from itertools import count

from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.sessions.backends.db import SessionStore
from django.contrib.sessions.models import Session
from django.urls import reverse

from lifecycle import clock, db

MINUTES = 30
# Not Django's own key for a session's user, or the row would work as a session.
USER_KEY = "link_user"


def link_for(user: User) -> str:
    """Make a new link. Its secret is in the query, which no log of ours includes."""
    secret, now = secrets.token_hex(24), clock.now()
    with db.transaction("users"):
        Session.objects.filter(expire_date__lt=now).delete()
        Session.objects.create(
            session_key=_key(secret),
            session_data=SessionStore().encode({USER_KEY: str(user.pk), "stamp": _stamp(user)}),
            expire_date=now + timedelta(minutes=MINUTES),
        )
    return f"{settings.PUBLIC_URL}{reverse('sign-in-link')}?token={secret}"


def user_of(secret: str) -> User | None:
    """The user whom this link would sign in, or None if it does not work. The link is not used up."""
    link = Session.objects.filter(pk=_key(secret), expire_date__gte=clock.now()).first()
    if link is None:
        return None
    stored = link.get_decoded()
    user = User.objects.filter(pk=stored.get(USER_KEY, 0), is_active=True).first()
    return user if user and stored["stamp"] == _stamp(user) else None


def redeem(secret: str) -> User | None:
    """Use the link up, and return its user. Only the first caller gets one."""
    with db.transaction("users"):
        user = user_of(secret)
        Session.objects.filter(pk=_key(secret)).delete()
    return user


def _key(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()[:40]  # the length of the column


def _stamp(user: User) -> str:
    """Changes with each sign-in and each new password, which ends the links made before."""
    return f"{user.get_session_auth_hash()} {user.last_login}"


def first_admin() -> User:
    """Where there is none, a new one with no password. An existing user is never promoted."""
    with db.transaction("users"):
        if admin := User.objects.filter(is_superuser=True, is_active=True).order_by("pk").first():
            return admin
        names = (f"admin{number}" if number > 1 else "admin" for number in count(1))
        return User.objects.create_superuser(next(n for n in names if not User.objects.filter(username=n).exists()))
