"""After `forget`, no byte of a backup holds the person's words."""

import io
import re
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command
from django.db import connection

from feed.alerts.models import Alert
from feed.models import PendingErasure, Webhook, WebhookCall
from lifecycle.models import Channel, DailyUsage, Delivery, Incident, TranslatorState, Turn
from tests.feed.people import Person
from tests.feed.test_alerts import phone_for
from tests.feed.test_search import asked, found
from tests.openclaw.playback import Playback, recorded
from tests.openclaw.test_translate import received
from tests.rig.agent import key
from tests.rig.discord import DIRECT, Fault

HER = {"sender": "7007007", "sender_name": "Wombat Example"}
HIM = {"sender": "8", "sender_name": "Bob"}
HER_CHAT = {"platform": "discord", "channel": "user:7007007", "direct": True, "name": "Wombat"}
USED = {"type": "usage", "model": "m", "input_tokens": 1, "output_tokens": 1, "cost": 2}
TRACES = re.compile(rb"quokka.{0,12}|wombat|7007007", re.IGNORECASE | re.DOTALL)


@pytest.fixture
def traces(tmp_path):
    def in_a_backup():
        call_command("backup", file := tmp_path / key(), stdout=io.StringIO())
        return TRACES.findall(file.read_bytes())

    return in_a_backup


def forget(*args):
    call_command("forget", *(args or ("Discord", HER["sender"], "--yes")), stdout=(out := io.StringIO()))
    return out.getvalue()


def work(turn):
    turn.tool(title="Look up quokka-tool", ok=False, error="quokka-error")
    turn.send("subagent.spawned", subagent="a", task="quokka-task")
    turn.send("subagent.finished", subagent="a", ok=False, summary="quokka-summary")
    turn.send("usage", model="m", input_tokens=1, output_tokens=1)


def test_requests_replies_and_every_quotation_go_and_other_people_stay(world, traces, monkeypatch):
    monkeypatch.setattr("feed.webhooks.caller.caller.run", lambda: None)
    Webhook.objects.create(url="http://127.0.0.1:1/calls", private_text=True)
    posts = world.channel()
    world.configure("/settings", activity_channel={"platform": "discord", "channel": posts}, notify_subagents=True)
    other = world.ask("Keep this", fields=HIM)
    other.answer("Kept.")
    for ending in ({"outcome": "ok"}, {"outcome": "error", "error": "quokka-ending"}):
        turn = world.ask("My salary is quokka-request", agent="narrated", fields=HER)
        work(turn)
        world.wait(6)
        turn.send("reply", text="Noted: quokka-reply")
        turn.send("turn.finished", **ending)
    world.wait(10)
    assert "quokka" in str(world.discord.shown(posts)) and WebhookCall.objects.filter(body__contains="quokka")

    assert "2 requests in 2 turns" in forget()

    assert traces() == []
    assert found(world) == found(world, q="keep kept bob") == [other.key]
    assert sum(world.get("/status")["turns"].values()) == 1
    if connection.vendor == "sqlite":
        database = Path(connection.settings_dict["NAME"])
        assert [TRACES.findall(file.read_bytes()) for file in database.parent.glob(f"{database.name}*")] == [[]] * 3


@pytest.mark.parametrize("is_first", [True, False])
def test_a_shared_turn_keeps_the_other_persons_request(world, traces, is_first):
    requests = [("quokka-request", HER), ("Keep this", HIM)][:: 1 if is_first else -1]
    turn = world.ask(requests[0][0], fields=requests[0][1])
    turn.send("reply", kind="tool", text="quokka-early" if is_first else "Early reply")
    turn.send("message.received", text=requests[1][0], chat=turn.chat, **requests[1][1])
    work(turn)
    turn.send("reply.reported", text="quokka-reply", outcome="failed", error="quokka-refusal")
    turn.send("turn.finished", outcome="ok")
    world.wait(10)

    forget()

    assert traces() == [] and found(world, q="quokka") == []
    [kept] = world.get("/turns", q="keep this")["results"]
    assert (kept["request"][:9], kept["sender_name"], kept["state"]) == ("Keep this", "Bob", "undelivered")
    assert bool(found(world, q="early")) != is_first
    assert not Delivery.objects.get(phase="failed").can_retry
    assert Person(admin=True).browser.get(f"/turns/{kept['id']}").status_code == 200


def test_a_running_turn_is_still_answered_and_then_erased(world, traces):
    turn = world.ask("quokka-request", fields=HER, receipt=False)
    work(turn)
    world.wait(8)
    assert "1 turn is still running" in forget()
    assert traces() == []
    turn.answer("quokka-reply")
    world.wait(90)
    assert (turn.shown(), turn.reactions()) == (["quokka-reply"], ["✅"])
    assert traces() == [] and not Turn.objects.exists() and not PendingErasure.objects.exists()


def answer(turn):
    return {"type": "reply", "turn": turn, "text": "quokka-reply"}, {
        "type": "turn.finished",
        "turn": turn,
        "outcome": "ok",
    }


@pytest.mark.parametrize("is_running", [False, True])
def test_their_direct_chat_goes_with_its_id_and_all_that_was_sent_there(world, traces, is_running):
    world.send(asked("quokka-request", "t", chat=HER_CHAT, **HER), USED | {"turn": "t"})
    world.send(asked("quokka-wake-up", "no sender", chat=HER_CHAT), *answer("no sender"))
    world.send({"type": "reply", "chat": HER_CHAT, "text": "quokka-reminder", "conversation": "direct:7007007"})
    if is_running:
        forget()
    world.send(USED | {"turn": "t"}, *answer("t"))
    world.wait(90)
    if not is_running:
        forget()
    assert traces() == []
    assert sum(DailyUsage.objects.values_list("cost", flat=True)) == 4


def test_a_direct_chat_keeps_the_settings_that_an_admin_gave_it(world):
    world.configure(f"/settings/discord/{HER_CHAT['channel']}", progress=False)
    world.send(asked("Hello", "t", chat=HER_CHAT, **HER), *answer("t"))
    world.wait(5)
    forget()
    kept = Channel.objects.get(key=HER_CHAT["channel"])
    assert (kept.name, kept.overrides) == ("", {"progress": False})


def test_a_lost_message_to_someone_who_never_wrote_goes_with_its_unsent_alert(world, traces, monkeypatch):
    monkeypatch.setattr("feed.webhooks.caller.caller.run", lambda: None)
    Webhook.objects.create(url="http://127.0.0.1:1/calls", private_text=True)
    phone_for(world, quotes="all").status = 503
    chat = HER_CHAT | {"platform": "telegram", "channel": HER["sender"]}
    world.send({"type": "reply.reported", "chat": chat, "text": "quokka-news", "outcome": "failed", "error": "quokka"})
    world.wait(10)
    assert Alert.objects.filter(body__contains="Wombat") and WebhookCall.objects.filter(body__contains="quokka")
    forget("telegram", HER["sender"], "--yes")
    assert traces() == []


def test_an_unasked_message_that_is_being_retried_arrives_and_is_then_erased(world, traces):
    world.discord.faults.append(Fault(DIRECT, 500, times=1e9))
    world.send({"type": "reply", "chat": HER_CHAT, "text": (text := f"quokka-{key()}")})
    forget()
    assert text not in world.discord.shown(DIRECT)
    world.discord.faults.clear()
    world.wait(90)
    assert text in world.discord.shown(DIRECT) and traces() == []


def test_resent_and_late_events_bring_nothing_back(world, traces):
    chat = {"platform": "discord", "channel": world.channel(receipt=False)}
    reply, end = answer("t")
    batch = [
        asked("quokka-request", "t", chat=chat, id="1", **HER),
        reply | {"id": "2", "chat": chat},
        end | {"id": "3"},
    ]
    world.send(*batch)
    world.wait(5)
    forget()
    assert world.send(*batch) == {"accepted": 0, "duplicates": 3}
    world.send({"type": "subagent.finished", "turn": "t", "subagent": "s", "ok": True, "summary": "quokka-late"})
    world.wait(200)
    assert traces() == [] and not Turn.objects.exists() and not Incident.objects.exists()

    world.send({"type": "reply", "turn": "t", "chat": chat, "text": "A follow-up"})
    world.send(asked("A new request", "t", chat=chat, **HER))
    world.send({"type": "reply", "turn": "t", "text": "A new answer"})
    assert world.discord.shown(chat["channel"]) == ["quokka-reply", "A follow-up", "A new answer"]


def test_a_message_that_the_translator_still_holds_goes_too(world, traces):
    Playback(world).play([received("1", "quokka-chatter", fingerprint="f", unmentioned="room_event", **HER)])
    assert traces()
    forget()
    assert traces() == [] and TranslatorState.objects.filter(key__startswith="session")


def test_nothing_goes_without_consent_or_on_another_platform(world, monkeypatch):
    world.ask("Keep this", fields=HER)
    world.ask("Keep this too")
    monkeypatch.setattr("builtins.input", lambda prompt: "")
    for args in (("discord", HER["sender"]), ("discord", " ", "--yes")):
        with pytest.raises(CommandError):
            forget(*args)
    assert "No request" in forget("slack", HER["sender"], "--yes")
    assert len(found(world, q="keep")) == 2


def test_an_admin_forgets_from_history_after_a_confirmation(world, traces):
    world.ask("quokka-request", fields=HER).answer()
    world.wait(5)
    admin, person = Person(admin=True).browser, {"platform": "discord", "sender": HER["sender"]}
    assert "/admin/forget/?platform=discord&amp;sender=7007007" in admin.get("/history", person).text
    assert "1 request in 1 turn" in admin.get("/admin/forget/", person).text
    assert Person().grant(agent="main").browser.post("/admin/forget/", person, follow=True).status_code == 403
    assert traces()
    assert "Erased" in admin.post("/admin/forget/", person, follow=True).text
    assert traces() == []


def test_deleting_a_channel_says_that_its_messages_stay(world):
    channel = Channel.objects.get(key=world.ask().channel)
    assert "Its messages stay" in Person(admin=True).browser.get(f"/admin/lifecycle/channel/{channel.pk}/delete/").text


def test_history_offers_to_forget_nobody_when_two_people_have_the_id(world):
    world.send(*(asked("Hi", name, chat={"platform": name, "channel": "c"}, **HER) for name in ("irc", "telegram")))
    admin = Person(admin=True).browser
    assert "/admin/forget/" not in admin.get("/history", {"sender": HER["sender"]}).text
    assert "/admin/forget/?platform=irc" in admin.get("/history", {"sender": HER["sender"], "channel": "irc/c"}).text


@pytest.mark.parametrize("name", ["direct", "telegram-direct"])
def test_what_the_bridge_remembers_of_a_direct_chat_goes(world, name):
    request = next(record for record in recorded(name) if record["hook"] == "received")
    bridge = Playback(world).play(name)
    forget(request["platform"], request["sender"], "--yes")
    remembered = str([*TranslatorState.objects.values_list("key", "value")])
    assert request["sender"] not in remembered and DIRECT not in remembered
    again = [record | {"boot": "next"} for record in recorded(name)]
    assert bridge.play(again).turns() == ["responded"], "they can write again"
