"""Ends a deactivated user's sessions and links. Django only ignores them until the user is active again."""

from collections.abc import Collection
from typing import Any

from django.contrib import auth
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.db.models.signals import pre_save
from django.dispatch import receiver

from feed.sign_in import links


@receiver(pre_save, sender=User)
def sign_out_if_switched(instance: User, update_fields: Collection[str] | None, **_: Any) -> None:
    """Activating counts too: the user may have been deactivated by `update()`, or in the middle of signing in."""
    if update_fields is not None and "is_active" not in update_fields:
        return
    if User.objects.filter(pk=instance.pk).exclude(is_active=instance.is_active).exists():
        theirs = [session.pk for session in Session.objects.iterator() if _user_id(session) == str(instance.pk)]
        Session.objects.filter(pk__in=theirs).delete()


def _user_id(session: Session) -> str | None:
    stored = session.get_decoded()
    return stored.get(auth.SESSION_KEY) or stored.get(links.USER_KEY)
