from datetime import timedelta
from io import StringIO

import pytest
from axes.models import AccessAttempt
from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.core.management import CommandError, call_command
from django.test import Client
from django.utils import timezone

from tests.feed.people import Person

PASSWORD = "a long enough phrase"


def link(*args):
    call_command("link", *args, stdout=(out := StringIO()))
    return out.getvalue().strip()


def signs_in(address):
    return Client().post(address, follow=True).wsgi_request.user.is_authenticated


def test_signed_out_the_dashboard_ends_at_the_sign_in_page(world, client):
    for path in ("/", "/history", "/turns/1", "/deliveries/1/text", "/admin", "/admin/auth/user/", "/admin/login/"):
        response = client.get(path, follow=True)
        assert (response.status_code, response.request["PATH_INFO"]) == (200, "/sign-in")
    assert "script-src 'self';" in response["Content-Security-Policy"]


def test_the_first_link_makes_an_admin_with_no_password_and_works_once(world):
    address = link()
    admin = User.objects.get()
    assert admin.is_superuser and not admin.has_usable_password()
    assert [signs_in(address), signs_in(address), signs_in(link())] == [True, False, True]
    assert "expired or was already used" in Client().get(address, follow=True).text


def test_fetching_a_link_neither_signs_in_nor_uses_it_up(world):
    address, preview = link(), Client(enforce_csrf_checks=True)
    assert preview.head(address).status_code == 200 and "Sign in as admin" in preview.get(address).text
    assert preview.post(address).status_code == 403
    assert preview.get("/").status_code == 302 and signs_in(address)


@pytest.mark.parametrize(("minutes", "expected"), [(29, "second"), (31, "first")])
def test_a_forgotten_password_can_be_replaced_once_soon_after_a_link(world, client, minutes, expected):
    user = User.objects.create_superuser("admin", password=f"the first {PASSWORD}")
    client.post(link())
    world.clock.moment += timedelta(minutes=minutes)
    for word in ("second", "third"):
        client.post("/password", dict.fromkeys(("new_password1", "new_password2"), f"the {word} {PASSWORD}"))
    user.refresh_from_db()
    assert user.check_password(f"the {expected} {PASSWORD}")


def test_a_link_expires(world):
    address = link()
    world.clock.moment += timedelta(minutes=31)
    assert not signs_in(address)


@pytest.mark.parametrize("token", ["", "1", "1-", "1-a-b", "²-a-b", "9" * 5000, "1-%00-%00", "1-zzzzzzzzzzzzzz-0"])
def test_a_mangled_link_signs_nobody_in(world, token):
    link()
    assert not signs_in(f"/sign-in/link?token={token}")


def test_a_link_never_promotes_or_revives_a_user(world):
    user = User.objects.create_user("admin")
    own = link("admin")
    link()
    assert list(User.objects.filter(is_superuser=True).values_list("username", flat=True)) == ["admin2"]
    User.objects.filter(pk=user.pk).update(is_active=False)
    assert not signs_in(own)
    with pytest.raises(CommandError, match="no active user called admin"):
        link("admin")


def test_a_sign_in_or_a_new_password_ends_earlier_links(world):
    earlier, later = link(), link()
    assert [signs_in(later), signs_in(earlier)] == [True, False]
    address, user = link(), User.objects.get()
    user.set_password(PASSWORD)
    user.save()
    assert not signs_in(address)


def test_the_row_of_a_link_is_neither_a_link_nor_a_session_and_is_not_kept(world, client):
    link()
    row = client.cookies[settings.SESSION_COOKIE_NAME] = Session.objects.get().pk
    assert client.get("/").status_code == 302 and not signs_in(f"/sign-in/link?token={row}")
    world.clock.moment += timedelta(minutes=31)
    link()
    assert Session.objects.get().pk != row


def by_admin_site(user, active):
    form = {"username": user.username, "grants-TOTAL_FORMS": 0, "grants-INITIAL_FORMS": 0}
    if active:
        form["is_active"] = "on"
    assert Person(admin=True).browser.post(f"/admin/auth/user/{user.pk}/change/", form).status_code == 302


def by_save(user, active):
    user.is_active = active
    user.save()


def by_saving_one_field(user, active):
    user.is_active = active
    user.save(update_fields=["is_active"])


def by_update(user, active):
    User.objects.filter(pk=user.pk).update(is_active=active)


@pytest.mark.parametrize(
    ("deactivate", "activate"),
    [
        (by_admin_site, by_admin_site),
        (by_save, by_save),
        (by_saving_one_field, by_saving_one_field),
        (by_save, by_update),
        (by_update, by_admin_site),
    ],
)
def test_deactivating_ends_sessions_and_links_for_good(world, deactivate, activate):
    person, bystander, phone = Person(), Person(), Client()
    person.user.set_password(PASSWORD)
    person.user.save()
    password = {"username": person.user.username, "password": PASSWORD}
    for browser in (person.browser, phone):
        browser.post("/sign-in", password, follow=True)
        assert browser.get("/").status_code == 200
    person.user.refresh_from_db()
    unused, bystanders = link(person.user.username), link(bystander.user.username)

    deactivate(person.user, False)
    activate(person.user, True)

    assert [browser.get("/").status_code for browser in (person.browser, phone, bystander.browser)] == [302, 302, 200]
    assert [signs_in(unused), signs_in(bystanders), signs_in(link(person.user.username))] == [False, True, True]
    assert phone.post("/sign-in", password).status_code == 302


def test_other_changes_to_a_user_keep_them_signed_in(world):
    person = Person()
    by_admin_site(person.user, True)
    person.user.is_active = False
    person.user.save(update_fields=["username"])
    assert person.browser.get("/").status_code == 200


def test_a_first_password_needs_no_old_one_but_the_next_does(world, client):
    client.post(link())
    client.post("/password", {"new_password1": PASSWORD, "new_password2": PASSWORD})
    client.post("/password", {"new_password1": "another long phrase", "new_password2": "another long phrase"})
    client.post("/sign-out")
    assert client.get("/").status_code == 302
    assert client.post("/sign-in", {"username": "admin", "password": PASSWORD, "next": "/jobs"}).url == "/jobs"


def test_wrong_passwords_lock_sign_in_for_a_while_but_not_links(world, client):
    User.objects.create_superuser("admin", password=PASSWORD)
    statuses = [client.post("/sign-in", {"username": "admin", "password": "wrong"}).status_code for _ in range(8)]
    assert statuses == [200] * 7 + [429]
    assert client.post("/sign-in", {"username": "admin", "password": PASSWORD}).status_code == 429
    assert signs_in(link())
    AccessAttempt.objects.update(attempt_time=timezone.now() - timedelta(minutes=6))
    assert client.post("/sign-in", {"username": "admin", "password": PASSWORD}).status_code == 302


def test_a_form_without_its_csrf_token_is_refused(world):
    response = Client(enforce_csrf_checks=True).post("/sign-in", {"username": "admin", "password": PASSWORD})
    assert response.status_code == 403 and "That form has expired" in response.text
