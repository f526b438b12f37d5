"""`POST /api/v1/events`, and the settings routes."""

import json
import random

import pytest

from lifecycle.models import Agent, Channel, Delivery, Event, Message, Token, Turn

SECRET = "sk-" + "q7Zp" * 12
THOUGHT = {"id": "1", "type": "thought", "turn": "t"}


def post(world, *events, via=None):
    return (via or world.ingest).post("/events", content=json.dumps({"events": events}))


def test_a_repeated_event_counts_once_within_and_across_batches(world):
    assert world.send(THOUGHT, THOUGHT) == {"accepted": 1, "duplicates": 1}
    assert world.send(THOUGHT) == {"accepted": 0, "duplicates": 1}
    assert world.send(THOUGHT, via=world.client("ingest")) == {"accepted": 1, "duplicates": 0}
    assert [turn.thoughts for turn in Turn.objects.all()] == [1, 1]


@pytest.mark.parametrize("seed", range(6))
def test_a_shuffled_and_repeated_turn_ends_as_an_orderly_one_does(world, seed):
    channel, chance = world.channel(), random.Random(seed)
    message = world.discord.say(channel, "Hi")
    events = [
        {
            "type": "message.received",
            "text": "Hi",
            "chat": {"platform": "discord", "channel": channel},
            "message": message,
        },
        {"type": "turn.started"},
        {"type": "tool.started", "call": "c", "name": "read"},
        {"type": "tool.finished", "call": "c", "ok": True},
        {"type": "reply", "text": "Done."},
        {"type": "turn.finished", "outcome": "ok"},
    ]
    for event in chance.sample([{"id": str(n), "turn": "t", **event} for n, event in enumerate(events)] * 2, 12):
        world.send(event)
        world.wait(chance.choice([0, 0, 2]))
    world.wait(3)
    assert (Turn.objects.get().state, Turn.objects.get().tool_calls) == ("responded", 1)
    assert [text.splitlines()[0] for text in world.discord.shown(channel)] == ["Done."]
    assert world.discord.reactions[message] == ["✅"]
    transcript = world.get("/transcript", via=world.ingest, platform="discord", channel=channel)["messages"]
    assert [entry["content"] for entry in transcript] == ["Hi", "Done."]


@pytest.mark.parametrize(
    ("event", "named"),
    [
        ({"type": "tool.started", "turn": "t", "call": "c"}, "events[1].name: Field required"),
        ({"type": "tool.exploded"}, "events[1].type"),
        ({}, "events[1].type"),
        ({"type": "thought", "turn": "t", "at": "yesterday"}, "events[1].at"),
        ({"type": "thought", "turn": "t", "at": "0001-01-01T00:00:00+05:00"}, "events[1].at"),
        ({"type": "thought", "turn": "t" * 300}, "events[1].turn"),
        ({"type": "reply", "text": "Hi"}, "events[1]: turn or chat is required"),
        ({"type": "reply", "text": "Hi", "chat": {"platform": "discord"}}, "events[1].chat.channel"),
        ({"type": "job.scheduled", "job": "j", "name": "J", "cron": "61 * * * *"}, "cron: Bad minute"),
        ({"type": "job.scheduled", "job": "j", "name": "J", "cron": "0 0 * * *", "tz": "Mars/Base"}, "tz:"),
        ({"type": "heartbeat", "every": float("nan")}, "events[1].every"),
    ],
)
def test_a_bad_event_is_named_and_nothing_is_stored(world, event, named):
    response = post(world, THOUGHT, {"id": "2", **event})
    assert response.status_code == 400 and named in response.json()["detail"]
    assert not Event.objects.exists()


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"", 400),
        (b"[]", 400),
        (b'{"events": ', 400),
        (b"\xff\xfe", 400),
        (b"[" * 100_000, 400),
        (json.dumps({"events": [THOUGHT] * 1001}).encode(), 413),
        (b" " * (9 << 20), 413),
    ],
    ids=range(7),
)
def test_a_bad_body_is_refused_with_its_cause(world, body, status):
    response = world.ingest.post("/events", content=body)
    assert response.status_code == status and response.json()["detail"]


def test_text_that_no_database_takes_is_kept_as_nearly_as_can_be(world):
    text = "a\0b \ud83d c 😀 \\u0000"
    assert post(world, {"id": "1", "type": "message.received", "turn": "t", "text": text}).status_code == 202
    assert Message.objects.get().text == "a\ufffdb \ufffd c 😀 \\u0000"


def test_no_secret_command_or_output_is_stored(world):
    turn = world.ask(f"Use {SECRET}")
    turn.send("tool.started", call="c", name="exec", title=f"Try {SECRET}", args={"command": "deploy hidden-host"})
    turn.send("tool.finished", call="c", ok=False, error=f"bad {SECRET}", output="RAW-OUTPUT")
    turn.send("subagent.spawned", subagent="s", task=f"With {SECRET}")
    turn.send("subagent.finished", subagent="s", ok=True, summary=f"Saw {SECRET}")
    turn.send("reply", kind="error", text=f"Refused {SECRET}")
    turn.send("turn.finished", outcome="error", error=SECRET)
    stored = str([list(model.objects.values()) for model in Turn._meta.app_config.get_models()])
    assert [word for word in (SECRET[:12], "hidden-host", "RAW-OUTPUT") if word in stored] == []


def test_tokens_are_hashed_scoped_and_revocable(world):
    secret = world.ingest.headers["Authorization"].removeprefix("Bearer ")
    assert secret not in str(list(Token.objects.values()))
    assert post(world, THOUGHT, via=world.client("read")).status_code == 403
    assert world.ingest.get("/settings").status_code == 403
    assert world.client("read").patch("/settings", json={}).status_code == 403
    Token.objects.filter(scope="ingest").update(revoked_at=world.clock.now())
    assert post(world, THOUGHT).status_code == 401


def test_a_limited_token_stays_in_its_channels_and_accounts(world):
    mine, theirs = world.channel(), world.ask(via=world.client("ingest", "shared"))
    limited = world.client("ingest", "shared", channels=[mine], accounts=["default"])

    def status(**fields):
        return post(world, {"id": str(fields), "type": "reply", "text": "Hi", **fields}, via=limited).status_code

    assert status(chat={"platform": "discord", "channel": mine}) == 202
    assert status(chat={"platform": "discord", "channel": mine, "account": "ops"}) == 403
    assert status(chat=theirs.chat) == status(turn=theirs.key) == 403
    assert limited.get("/transcript", params=theirs.chat).status_code == 403


def test_a_turn_without_a_chat_is_answered_on_the_dashboard_alone(world):
    world.send(
        {"type": "message.received", "turn": "t", "text": "Hi"},
        {"type": "reply", "turn": "t", "text": "Hello"},
        {"type": "turn.finished", "turn": "t", "outcome": "ok"},
    )
    assert (Turn.objects.get().state, Delivery.objects.get().text, world.discord.log) == ("responded", "Hello", [])


def test_a_reply_that_never_learns_its_chat_fails_but_is_sent_if_it_does(world):
    world.send({"type": "reply", "turn": "t", "text": "Hello"}, {"type": "turn.finished", "turn": "t", "outcome": "ok"})
    world.wait(130)
    assert (Turn.objects.get().state, Delivery.objects.get().state) == ("undelivered", "failed")
    chat = {"platform": "discord", "channel": world.channel()}
    world.send({"type": "message.received", "turn": "t", "text": "Hi", "chat": chat})
    assert (Turn.objects.get().state, world.discord.shown(chat["channel"])) == ("responded", ["Hello"])


def test_channels_and_agents_appear_by_themselves(world):
    turn = world.ask(agent="helper")
    world.wait(1)
    assert Channel.objects.get(key=turn.channel).name == f"#room-{turn.channel[-3:]}"
    assert Agent.objects.filter(name="helper").exists()


def test_settings_are_inherited_until_overridden_and_null_inherits_again(world):
    world.configure("/settings", label="Busy…", receipt=False)
    world.configure("/settings/discord", label="Hm…")
    world.configure("/settings/discord/1", label="", stall_seconds=5)
    own = world.get("/settings/discord/1")
    assert (own["label"], own["receipt"], own["stall_seconds"]) == ("", False, 5)
    assert world.get("/settings/slack/1")["label"] == "Busy…"
    world.configure("/settings/discord/1", label=None)
    assert world.get("/settings/discord/1")["label"] == "Hm…"


@pytest.mark.parametrize("change", [{"recipt": True}, {"recipt": None}, {"stall_seconds": 0}, {"visible_replies": "x"}])
def test_a_bad_setting_is_named_and_changes_nothing(world, change):
    response = world.admin.patch("/settings", json={"label": "New", **change})
    assert response.status_code == 400 and next(iter(change)) in response.text
    assert world.get("/settings")["label"] == "Clawing…"


def test_a_repeated_heartbeat_is_ignored_like_any_other_event(world):
    old = {"id": "1", "type": "heartbeat", "every": 60, "boot": "a"}
    world.send(old, {"type": "heartbeat", "every": 60, "boot": "b"})
    turn = world.ask()
    assert world.send(old) == {"accepted": 0, "duplicates": 1} and world.state(turn) == "processing"


def test_nulls_and_a_sender_object_are_taken_as_meant(world):
    chat = {"platform": "irc", "channel": 7, "thread": None, "direct": None}
    world.send(
        {"type": "message.received", "turn": "t", "text": "Hi", "chat": chat, "sender": {"id": 1, "name": "asker"}},
        {"type": "reply.reported", "turn": "t", "text": "Hello", "outcome": "failed", "kind": None, "rescue": None},
    )
    assert list(Message.objects.values_list("sender", "sender_name")) == [("1", "asker")]
    assert Delivery.objects.get().kind == "final"


def test_events_that_overtake_their_message_leak_nothing_into_its_chat(world):
    world.configure("/settings", command_text=True)
    here, there = ({"platform": "discord", "channel": world.channel(command_text=False)} for _ in range(2))
    world.send(
        {"type": "tool.started", "turn": "t", "call": "c", "name": "exec", "args": {"command": "deploy hidden-host"}},
        {"type": "reply", "turn": "t", "kind": "tool", "text": "For you.", "chat": there},
    )
    world.send({"type": "message.received", "turn": "t", "text": "Hi", "chat": here})
    world.wait(2)
    assert world.discord.shown(here["channel"]) == ["Clawing…\n• Run a command"]
    assert world.get("/context", via=world.ingest, **there)["facts"] == [{"kind": "proactive", "text": "For you."}]
