from lifecycle.models import Incident
from tests.narration.places import on
from tests.rig.agent import key


def story():
    return list(Incident.objects.order_by("kind").values_list("kind", "resolution"))


def test_a_refused_token_is_the_cause_of_what_it_loses_until_it_is_replaced(world, monkeypatch):
    monkeypatch.setenv("DISCORD_BOT_TOKEN", token := f"rig.bot.{key()}")
    world.discord.revoked.add(token)
    world.ask().answer()
    world.wait(12)
    assert story() == [("bot.refused", ""), ("turn.undelivered", "")]
    assert Incident.objects.values("cause").distinct().count() == 1
    monkeypatch.setenv("DISCORD_BOT_TOKEN", f"rig.bot.{key()}")
    world.wait(6)
    assert story() == [("bot.refused", "recovered"), ("turn.undelivered", "")]


def test_a_model_that_keeps_failing_is_an_incident_until_it_answers(world):
    for reply, expected in (("Reading.", []), (401, []), (401, [""]), ("Reading.", ["recovered"])):
        turn = world.ask(agent="narrated")
        world.model.narrate[turn.text] = reply
        turn.tool()
        world.wait(1)
        turn.answer()
        assert story() == [("narration.failing", resolution) for resolution in expected]


@on("slack", "telegram", "mattermost")
def test_a_warning_mentions_its_target_and_nobody_that_it_quotes(place):
    mention, room = "<!subteam^S01>" if place.name == "slack" else "@on_call", place.server.new_channel()
    chat = {"platform": place.name, "channel": room}
    place.world.configure("/settings", activity_channel=chat, activity_mention=mention)
    place.world.send({"type": "job.finished", "job": "Backup", "ok": False, "summary": "Ask @bob or <@U02>"})
    place.world.wait(3)
    (call,) = place.server.calls(room, "create")
    sent = call["body"].get("text") or call["body"]["message"]
    assert sent.startswith(f"{mention}\n") and not call["body"].get("disable_notification")
    assert ("<@U02>" if place.name == "slack" else "@bob") not in sent
