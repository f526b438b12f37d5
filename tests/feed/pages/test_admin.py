import re
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.test import Client

from feed.models import Grant, Webhook
from lifecycle.models import Agent, Channel, Token

NO_GRANTS = {"grants-TOTAL_FORMS": 0, "grants-INITIAL_FORMS": 0}


def level(platform="", key=""):
    return f"/admin/lifecycle/channel/{Channel.objects.get(platform=platform, key=key).pk}/change/"


def secret_in(response):
    assert "no-store" in response["Cache-Control"]
    return re.search('<pre id="secret"[^>]*>(.*)</pre>', response.text)[1]


def test_a_channel_appears_by_itself_and_shows_where_each_value_comes_from(world, boss):
    world.configure("/settings", stall_seconds=60)
    turn = world.ask(receipt=False)
    assert re.search(f"Defaults.*All of Discord.*{turn.channel} receipt: off", boss.read("/admin/lifecycle/channel/"))
    boss.post(level("discord"), {"label": "Busy…"})
    words = boss.read(level("discord", turn.channel))
    assert "Inherits 60 from Defaults." in words
    assert "Inherits Busy… from All of Discord." in words
    assert "Set here, instead of on from the built-in defaults." in words


def test_a_setting_applies_to_an_open_turn_and_an_empty_field_inherits_again(world, boss):
    turn = world.ask(receipt=False)
    chat = {"activity_channel_platform": "discord", "activity_channel_channel": world.channel()}
    form = {"stall_seconds": 5, "label_none": "on", "reactions": "False", "activity_kinds": ["turn.error"], **chat}
    assert boss.post(level("discord", turn.channel), form).status_code == 302
    assert Channel.objects.get(key=turn.channel).overrides == {
        "stall_seconds": 5,
        "label": "",
        "reactions": False,
        "activity_kinds": ["turn.error"],
        "activity_channel": {"platform": "discord", "channel": chat["activity_channel_channel"]},
    }
    ticked = re.findall(r'id="id_(\w+)" checked', boss.get(level("discord", turn.channel)).text)
    assert ticked == ["label_1", "activity_kinds_0_2"]
    world.wait(7)
    assert world.state(turn) == ("timeout", "stalled")
    boss.post(level("discord", turn.channel), {})
    assert Channel.objects.get(key=turn.channel).overrides == {}


def test_a_bad_setting_is_named_and_nothing_is_saved(world, boss):
    channel = world.channel(receipt=False)
    response = boss.post(level("discord", channel), {"stall_seconds": -1, "activity_channel_channel": "5"})
    assert "greater than 0" in response.text and "Give both a platform and a channel id" in response.text
    assert Channel.objects.get(key=channel).overrides == {"receipt": False}


def test_a_channel_and_an_agent_can_be_set_up_before_they_are_seen(world, boss):
    add = "/admin/lifecycle/channel/add/"
    assert boss.post(add, {"platform": "Slack", "key": "C1", "receipt": "False"}).status_code == 302
    assert world.get("/settings/slack/C1")["receipt"] is False
    assert "already exists" in boss.post(add, {"platform": "slack", "key": "C1"}).text
    assert "needs its platform" in boss.post(add, {"key": "C2"}).text
    boss.post("/admin/lifecycle/agent/add/", {"name": "ops", "utility_model": "small", "utility_provider": "local"})
    assert world.get("/agents/ops")["utility_model"] == "small"
    assert "UTILITY_MODEL_URL_LOCAL is not set" in boss.read("/admin/lifecycle/agent/")


def test_a_token_is_shown_once_keeps_to_its_limits_and_can_be_revoked(world, boss):
    form = {"name": "bot", "scope": "ingest", "channels": "1, 2"}
    secret = secret_in(boss.post("/admin/lifecycle/token/add/", form))
    change = f"/admin/lifecycle/token/{Token.find(secret).pk}/change/"
    assert secret not in boss.get(change).text + boss.get("/admin/lifecycle/token/").text + str(boss.cookies)

    def post(channel):
        chat = {"platform": "irc", "channel": channel}
        events = [{"id": channel, "type": "message.received", "turn": channel, "text": "Hello", "chat": chat}]
        headers = {"Authorization": f"Bearer {secret}"}
        return world.ingest.post("/events", json={"events": events}, headers=headers).status_code

    assert (post("2"), post("3")) == (202, 403)
    confirmation = boss.post(change, {"channels": "1, 2", "_extra": "Revoke"}).url
    assert "cannot be undone" in boss.read(confirmation) and post("1") == 202
    boss.post(confirmation)
    assert post("1") == 401
    assert "Only an ingest token" in boss.post("/admin/lifecycle/token/add/", {**form, "scope": "read"}).text


def test_a_webhook_shows_its_secret_once_and_can_have_it_replaced(world, boss):
    form = {"url": "http://127.0.0.1/hook", "kinds": ["turn.error"]}
    secret = secret_in(boss.post("/admin/feed/webhook/add/", form))
    webhook = Webhook.objects.get(secret=secret, kinds=["turn.error"])
    change = f"/admin/feed/webhook/{webhook.pk}/change/"
    assert secret not in boss.get(change).text
    assert secret_in(boss.post(change, {**form, "_extra": "1"})) == Webhook.objects.get().secret != secret
    assert "errorlist" in boss.post(change, {"url": "not an address"}).text
    boss.post(f"/admin/feed/webhook/{webhook.pk}/delete/", {"post": "yes"})
    assert not Webhook.objects.exists()


def test_a_new_user_gets_a_link_and_sees_what_was_granted(world, boss):
    world.ask("Granted", agent="ops")
    world.ask("Hidden")
    grant = {**NO_GRANTS, "grants-TOTAL_FORMS": 1, "grants-0-agent": Agent.objects.get(name="ops").pk}
    link = secret_in(boss.post("/admin/auth/user/add/", {"username": "desk", "usable_password": "false", **grant}))
    seen = Client().post(link, follow=True).text
    assert "Granted" in seen and "Hidden" not in seen
    assert "desk ops in any channel" in boss.read("/admin/auth/user/")


def test_an_admin_cannot_lock_themselves_out_but_can_remove_another(world, boss, visitor):
    own = f"/admin/auth/user/{boss.user.pk}"
    assert boss.post(f"{own}/change/", {"username": "boss", **NO_GRANTS}).status_code == 302
    assert boss.post(f"{own}/delete/", {"post": "yes"}).status_code == 403
    boss.post(f"/admin/auth/user/{visitor(agent='narrated').user.pk}/delete/", {"post": "yes"})
    assert list(User.objects.values_list("username", "is_active", "is_superuser")) == [("boss", True, True)]


def hidden_fields(boss, path):
    return dict(re.findall(r'<input type="hidden" name="([^"]+)" value="([^"]*)"', boss.get(path).text))


def test_an_open_channel_form_keeps_what_was_changed_meanwhile(world, boss):
    channel = world.channel(receipt=False, progress=False, label="Busy")
    form = hidden_fields(boss, path := level("discord", channel)) | {"receipt": "False", "label": "Busy"}
    world.configure(f"/settings/discord/{channel}", share_text=False, receipt=None, label="")
    assert "greater than 0" in (refused := boss.post(path, {**form, "stall_seconds": -1}).text)
    assert form["_opened"] in refused
    boss.post(path, {**form, "stall_seconds": 5})  # and `progress` emptied
    assert Channel.objects.get(key=channel).overrides == {"share_text": False, "label": "", "stall_seconds": 5}


def test_other_open_forms_keep_what_was_changed_meanwhile(world, boss, visitor):
    user, (token, _) = visitor().user, Token.issue("bot", "ingest")
    paths = f"/admin/auth/user/{user.pk}/change/", f"/admin/lifecycle/token/{token.pk}/change/"
    user_form, token_form = (hidden_fields(boss, path) for path in paths)
    User.objects.filter(pk=user.pk).update(is_active=False)
    Token.objects.filter(pk=token.pk).update(channels=["1"])
    boss.post(paths[0], {**user_form, "username": "renamed", "is_active": "on"})
    boss.post(paths[1], {**token_form, "accounts": "main", "channels": ""})
    assert not User.objects.get(username="renamed").is_active
    assert Token.objects.values_list("accounts", "channels").get(pk=token.pk) == (["main"], ["1"])


def test_between_none_and_a_value_the_one_just_chosen_wins(world, boss):
    channel = world.channel(label="Busy", activity_kinds=["turn.error"])
    both = {"label": "Busy", "label_none": "on", "activity_kinds": ["turn.error"], "activity_kinds_none": "on"}
    for expected in ({"label": "", "activity_kinds": []}, {"label": "Busy", "activity_kinds": ["turn.error"]}):
        boss.post(level("discord", channel), both)
        assert Channel.objects.get(key=channel).overrides == expected


@pytest.mark.parametrize(
    ("table", "form"), [(Token, {"name": "bot", "scope": "read"}), (Webhook, {"url": "http://127.0.0.1/hook"})]
)
def test_reloading_a_secrets_page_makes_no_second_one(world, boss, table, form):
    path, before = f"/admin/{table._meta.app_label}/{table._meta.model_name}/add/", table.objects.count()
    submission = hidden_fields(boss, path) | form
    assert secret_in(boss.post(path, submission))
    assert "already saved" in boss.post(path, submission, follow=True).text
    assert table.objects.count() == before + 1
    assert secret_in(boss.post(path, hidden_fields(boss, path) | form)), "a form that is opened again is a new one"


def test_reloading_replaces_no_secret_and_repeats_no_grant(world, boss, visitor):
    webhook = Webhook.objects.create(url="http://127.0.0.1/hook", enabled=False)
    form = hidden_fields(boss, path := f"/admin/feed/webhook/{webhook.pk}/change/") | {"url": webhook.url, "_extra": 1}
    secret = secret_in(boss.post(path, form))
    boss.post(path, form)
    assert Webhook.objects.get().secret == secret

    form = hidden_fields(boss, path := f"/admin/auth/user/{visitor().user.pk}/change/")
    form |= {"username": "reader", "is_active": "on", "grants-0-agent": Agent.objects.get().pk, "_extra": 1}
    link = secret_in(boss.post(path, form))
    boss.post(path, form)
    assert Grant.objects.count() == 1 and Client().post(link, follow=True).wsgi_request.user.username == "reader"


def test_a_new_channel_needs_an_id_and_a_known_platform(world, boss):
    add = "/admin/lifecycle/channel/add/"
    assert "required" in boss.post(add, {"platform": "slack", "receipt": "False"}).text
    assert "one of: discord" in boss.post(add, {"platform": "discrod", "key": "1"}).text
    assert not Channel.objects.exclude(platform="").exists()
    assert "All of Slack" in boss.read("/admin/lifecycle/channel/")


def test_a_misspelt_platform_can_be_deleted_but_not_a_thread_or_a_real_platform(world, boss):
    for platform, key, parent in (("discrod", "", ""), ("discord", "1", ""), ("discord", "2", "1")):
        Channel.objects.create(platform=platform, key=key, parent=parent)
    assert "2 (thread)" in boss.read("/admin/lifecycle/channel/")
    for platform, key, status in (("discrod", "", 302), ("discord", "", 403), ("discord", "2", 403), ("", "", 403)):
        assert boss.post(level(platform, key).replace("change", "delete"), {"post": "yes"}).status_code == status
    assert "Discrod" not in boss.get("/admin/lifecycle/channel/").text.partition('id="changelist"')[2]


def test_the_user_form_searches_for_channels_instead_of_listing_them(world, boss, visitor):
    Channel.objects.bulk_create(Channel(platform="slack", key=f"C{n}", name=f"#room-{n}") for n in range(100))
    words = boss.read(f"/admin/auth/user/{visitor(channel='C7').user.pk}/change/")
    assert re.findall(r"#room-\d+", words.replace("in #room-7", "")) == ["#room-7"]
    query = {"term": "room-42", "app_label": "feed", "model_name": "grant", "field_name": "channel"}
    (found,) = boss.get("/admin/autocomplete/", query).json()["results"]
    assert found["text"] == "#room-42 · Slack C42"
    assert "Any " not in boss.read("/admin/auth/user/add/")


def test_user_pages_show_no_hash_and_no_ldap(world, boss):
    user = User.objects.create_user("desk", password="a long enough phrase")
    for path in (f"{user.pk}/change/", f"{user.pk}/password/", "add/"):
        assert not re.search("LDAP|hash|algorithm|pbkdf2", boss.get(f"/admin/auth/user/{path}").text), path
    boss.post(f"/admin/auth/user/{user.pk}/change/", {"username": "desk", "is_active": "on", **NO_GRANTS})
    assert User.objects.get(username="desk").password == user.password


def test_the_provider_help_is_whole(world, boss):
    assert "UTILITY_MODEL_URL_<PROVIDER>" in boss.read("/admin/lifecycle/agent/add/")


def test_a_refused_webhook_call_shows_why_when_and_its_next_try(world, boss):
    webhook, now = Webhook.objects.create(url="http://127.0.0.1/hook"), world.clock.now()
    tried, due = now - timedelta(minutes=5), now + timedelta(hours=2)
    call = webhook.calls.create(item=1, kind="turn.error", created_at=now, due_at=due)
    call.attempts.create(at=tried, status=400, detail="<b>text</b> is missing", milliseconds=1)
    words = boss.read(f"/admin/feed/webhook/{webhook.pk}/change/")
    assert f"Next try: {due:%H:%M} UTC" in words and f"{tried:%H:%M} UTC HTTP 400: <b>text</b> is missing" in words


def test_a_typed_name_outlasts_events_until_it_is_emptied(world, boss):
    def name_after_event(reported):
        chat = {"platform": "irc", "channel": "1", "name": reported}
        world.send({"type": "message.received", "turn": reported, "text": "Hello", "chat": chat})
        return Channel.objects.get(key="1").name

    assert name_after_event("#first") == "#first"
    for typed, reported, expected in (("#first", "#a", "#a"), ("Support", "#b", "Support"), ("", "#c", "#c")):
        boss.post(level("irc", "1"), {"name": typed})
        assert name_after_event(reported) == expected


def test_a_models_refusal_shows_beside_its_agent_until_it_answers(world, boss):
    for reply, expected in ((401, "Failed: Error code: 401"), ("Reading the notes.", "Answered")):
        turn = world.ask(agent="narrated")
        world.model.narrate[turn.text] = reply
        turn.tool()
        world.wait(1)
        assert expected in boss.read("/admin/lifecycle/agent/")


def test_channels_of_one_name_are_told_apart_on_their_forms_and_in_grants(world, boss, visitor):
    for key in "12":
        Channel.objects.create(platform="slack", key=key, name="#general")
    visitor(channel="2")
    form = level("slack", "2")
    for path in (form, form.replace("change", "delete"), "/admin/auth/user/"):
        assert "#general · Slack 2" in boss.read(path), path


def test_an_open_user_form_does_not_undo_a_change_to_a_grant(world, boss, visitor):
    wide, narrow = (Channel.objects.create(platform="slack", key=key) for key in ("", "1"))
    user = visitor().user
    grant, path = Grant.objects.create(user=user, channel=wide), f"/admin/auth/user/{user.pk}/change/"
    form = hidden_fields(boss, path) | {"username": "renamed", "is_active": "on", "grants-0-channel": wide.pk}
    Grant.objects.update(channel=narrow)
    assert boss.post(path, form).status_code == 302
    assert Grant.objects.get().channel == narrow
    grant.delete()
    assert "One of these grants was deleted meanwhile" in boss.post(path, form | {"username": "again"}).text
    assert not Grant.objects.exists()
