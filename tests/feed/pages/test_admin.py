import re

from django.contrib.auth.models import User
from django.test import Client

from feed.models import Webhook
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
    boss.post(change, {"_extra": "Revoke"})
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
