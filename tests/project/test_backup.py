"""What a backup leaves out and what it carries over, on whichever database the tests run on."""

import io
import sqlite3
from contextlib import closing

import pytest
from axes.models import AccessAttempt
from django.contrib.sessions.models import Session
from django.core.management import CommandError, call_command
from django.db import connection
from django.test import Client

from feed.models import Webhook
from feed.sign_in import links
from lifecycle.models import Source, Token
from lifecycle.sql import SQLITE_INDEX
from openclaw_web import archive
from tests.feed.people import Person, anonymous

PASSWORD = "a long enough phrase"
TYPED_AS_A_NAME = "correct-horse-battery"


@pytest.fixture
def file(world, tmp_path):
    return tmp_path / "backup"


def run(*args):
    call_command(*args, stdout=io.StringIO())


def restore(file):
    call_command("flush", interactive=False)
    run("restore", file)


def test_no_byte_of_a_backup_is_a_session_a_link_or_a_tried_password(file):
    people = [Person(admin=True) for _ in range(60)]  # enough to fill several pages
    link = links.link_for(people[0].user)
    Client().post("/sign-in", {"username": TYPED_AS_A_NAME, "password": "wrong"})
    assert AccessAttempt.objects.get().username == TYPED_AS_A_NAME
    secrets = [TYPED_AS_A_NAME, link.partition("=")[2]]
    secrets += [value for row in Session.objects.values_list("session_key", "session_data") for value in row]
    people[1].browser.logout()

    run("backup", file)

    content = file.read_bytes()
    assert people[0].user.username.encode() in content
    assert [secret for secret in secrets if secret.encode() in content] == []
    assert list(file.parent.iterdir()) == [file] and file.stat().st_mode & 0o777 == 0o600
    assert people[0].browser.get("/").status_code == 200


@pytest.mark.parametrize("left_out", [archive.APPS_LEFT_OUT, ()], ids=["of today", "with sessions, as 0.1.0 wrote it"])
def test_a_restore_signs_nobody_in_but_passwords_tokens_and_webhook_secrets_work(file, monkeypatch, left_out):
    person = Person(admin=True)
    person.user.set_password(PASSWORD)
    person.user.save()
    password = {"username": person.user.username, "password": PASSWORD}
    person.browser.post("/sign-in", password)
    assert person.browser.get("/").status_code == 200
    person.user.refresh_from_db()
    link, (_, token) = links.link_for(person.user), Token.issue("reader", "read")
    webhook = Webhook.objects.create(url="http://127.0.0.1:1/calls", enabled=False)
    Client().post("/sign-in", {"username": TYPED_AS_A_NAME, "password": "wrong"})
    with monkeypatch.context() as patch:
        patch.setattr(archive, "APPS_LEFT_OUT", left_out)
        run("backup", file)

    restore(file)

    assert not Session.objects.exists() and not AccessAttempt.objects.exists()
    assert person.browser.get("/").status_code == 302
    assert not Client().post(link, follow=True).wsgi_request.user.is_authenticated
    assert Client().post("/sign-in", password).status_code == 302
    assert anonymous(Authorization=f"Bearer {token}").get("/turns").status_code == 200
    assert Webhook.objects.get().secret == webhook.secret


@pytest.mark.skipif(connection.vendor != "sqlite", reason="only SQLite is copied as a file")
def test_the_rest_of_a_sqlite_database_is_copied_whole(world, file):
    world.ask().answer()
    Source.objects.create(name="deleted").delete()
    run("backup", file)

    def dump(path):
        with closing(sqlite3.connect(path)) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            return sorted(line for line in database.iterdump() if SQLITE_INDEX not in line)  # which is made afresh

    assert dump(file) == dump(connection.settings_dict["NAME"])


def test_a_backup_of_a_later_release_is_refused(file):
    run("backup", file)
    with closing(sqlite3.connect(file)) as backup, backup:
        backup.execute("INSERT INTO django_migrations (app, name, applied) VALUES ('feed', '9999_next', '2040-01-01')")
    with pytest.raises(CommandError, match="made by a later release"):
        restore(file)


def test_a_backup_that_was_cut_short_is_refused(file):
    run("backup", file)
    file.write_bytes(file.read_bytes()[:-20_000])
    with pytest.raises(CommandError, match=r"not a readable|is damaged"):
        restore(file)
    assert not Source.objects.exists()
