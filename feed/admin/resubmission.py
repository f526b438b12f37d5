"""Keeps a stale form from undoing other changes, and a resent form from being saved twice."""

import json
from datetime import timedelta
from typing import Any

from django import forms
from django.contrib.sessions.backends.db import SessionStore
from django.contrib.sessions.models import Session
from django.core import signing
from django.http import HttpRequest
from django.utils.crypto import salted_hmac

from lifecycle import clock

OPENED = "_opened"
REMEMBERED_FOR = timedelta(days=14)


class SavesOnlyEdits(forms.BaseForm):
    """Leaves alone each field that its user did not edit, since someone else may have changed it meanwhile.

    The page carries the values that it was opened with, and `changed_data` is measured against those.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        editable = [name for name, field in self.fields.items() if not field.disabled]
        self._stored = {name: self.get_initial_for_field(self.fields[name], name) for name in editable}
        self.opened = self.data.get(OPENED) or signing.dumps(self._stored, salt=OPENED)
        try:
            self._as_opened = signing.loads(self.data[OPENED], salt=OPENED)
        except (KeyError, signing.BadSignature):
            self._as_opened = {}
        self.initial = {**self.initial, **self._as_opened}

    def clean(self) -> dict[str, Any] | None:
        for name in self._as_opened.keys() & self._stored.keys() & self.cleaned_data.keys():
            if name not in self.changed_data:
                self.cleaned_data[name] = self._stored[name]
        return super().clean()


class AlreadySavedError(Exception):
    """This very submission was saved before."""


def record_submission(request: HttpRequest) -> None:
    """Note that a form is being saved, or raise AlreadySavedError. Call it in the transaction that saves.

    Django masks the CSRF token anew on each page, so only a reload or a second click repeats a whole submission.
    The note is an empty row in the session table, which expires and is left out of backups.
    """
    if "csrfmiddlewaretoken" not in request.POST:
        return
    key = salted_hmac(__name__, json.dumps([request.path, *request.POST.lists()])).hexdigest()
    Session.objects.filter(expire_date__lt=clock.now()).delete()
    note = {"session_data": SessionStore().encode({}), "expire_date": clock.now() + REMEMBERED_FOR}
    _, is_new = Session.objects.get_or_create(session_key=key, defaults=note)
    if not is_new:
        raise AlreadySavedError
