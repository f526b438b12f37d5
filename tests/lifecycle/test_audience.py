"""Text reaches only those whom it was meant for."""

import json
import random

import pytest

from lifecycle.models import Channel, Delivery, Turn
from narration import channels
from narration.core.calls import Failure, PlatformError
from narration.platforms.discord import Discord
from tests.feed.people import Person
from tests.rig.agent import key
from tests.rig.discord import Fault


def chat(channel, **fields):
    return {"platform": "discord", "channel": channel, **fields}


def request(turn, channel, text="Hello", **fields):
    return {"type": "message.received", "turn": turn, "text": text, "chat": chat(channel), **fields}


def reply(turn, text, **fields):
    return {"type": "reply", "turn": turn, "text": text, **fields}


def finish(turn):
    return {"type": "turn.finished", "turn": turn, "outcome": "ok"}


def post(client, *events):
    return client.post("/events", json={"events": [{"id": key(), **event} for event in events]})


def all_seen_by(person):
    lists = [person.api.get(path).json() for path in ("/turns", "/feed", "/subagents")]
    turns = [person.api.get(f"/turns/{turn['id']}").json() for turn in lists[0]["results"]]
    pages = ["/", "/history", *(f"/turns/{turn['id']}{end}" for turn in turns for end in ("", "/conversation"))]
    return json.dumps([lists, turns, [person.browser.get(path).content.decode() for path in pages]])


def failing_lookups(monkeypatch, failure):
    async def describe(self, chat):
        raise PlatformError(failure, "Discord would not say.")

    monkeypatch.setattr(Discord, "describe", describe)


def test_a_reply_key_that_two_turns_share_crosses_no_chats(world):
    first, second = world.ask(), world.ask()
    first.send("reply.reported", text="For the first", outcome="withheld", reply="final")
    second.send("reply.reported", text="For the second", outcome="failed", rescue=True, reply="final")
    assert (first.shown(), second.shown()) == ([], ["For the second"])


def test_a_reply_key_that_two_proactive_messages_share_crosses_no_chats(world):
    first, second = world.channel(), world.channel()
    report = {"type": "reply.reported", "reply": "daily"}
    world.send({**report, "chat": chat(first), "text": "For the first", "outcome": "unknown"})
    world.send({**report, "chat": chat(second), "text": "For the second", "outcome": "failed", "rescue": True})
    assert (world.discord.shown(first), world.discord.shown(second)) == ([], ["For the second"])


def test_a_turn_key_passes_to_the_next_chat_once_its_turn_has_ended(world):
    first, second = world.channel(), world.channel()
    world.send(request("1", first), reply("1", "For the first"), finish("1"))
    world.send(request("1", second), reply("1", "For the second"), finish("1"))
    world.send(request("1", first), reply("1", "For the first again"), finish("1"))
    assert world.discord.shown(first) == ["For the first", "For the first again"]
    assert world.discord.shown(second) == ["For the second"]
    assert [*Turn.objects.values_list("state", flat=True)] == ["responded"] * 3


def test_a_request_from_another_chat_does_not_join_an_open_turn(world):
    first, second = world.channel(), world.channel()
    world.send(request("1", first), request("1", second, "My salary"), reply("1", "Yours", chat=chat(second)))
    assert "salary" not in all_seen_by(Person().grant(channel=first)) + str(world.get("/transcript", **chat(first)))
    assert Delivery.objects.get().turn.request == "My salary"


def test_while_two_chats_share_a_key_nothing_that_names_no_chat_is_shown(world):
    first, second = world.channel(), world.channel()
    world.send(request("1", first), request("1", second))
    world.send(
        {"type": "tool.started", "turn": "1", "call": "c", "name": "read", "args": {"path": "salary.csv"}},
        {"type": "subagent.spawned", "turn": "1", "subagent": "s", "task": "Look up the salary"},
        reply("1", "Your salary", conversation="c"),
        {"type": "thought", "turn": "1", "conversation": "d"},
    )
    world.wait(3)
    assert "salary" not in f"{world.discord.log}{all_seen_by(Person().grant(channel=first).grant(agent='main'))}"
    assert "did not say which" in Delivery.objects.get().reason


def test_a_late_end_of_a_call_finds_its_start_in_the_turn_that_had_its_key(world):
    call = {"turn": "1", "call": "c"}
    world.send(request("1", world.channel()), {**call, "type": "tool.started", "name": "read"}, finish("1"))
    ended = world.clock.now().isoformat()
    world.wait(5)
    world.send(request("1", world.channel()))
    world.send({**call, "type": "tool.finished", "ok": True, "at": ended})
    first = Turn.objects.order_by("pk").first()
    assert (first.tool_calls, [*first.calls.values_list("name", "state")]) == (1, [("read", "ok")])


def test_a_late_reply_finds_the_chat_that_had_its_key(world):
    first, second = world.channel(), world.channel()
    world.send(request("1", first), finish("1"))
    written = world.clock.now().isoformat()
    world.wait(5)
    world.send(request("1", second), reply("1", "For the first", at=written))
    assert (world.discord.shown(first), world.discord.shown(second)) == (["For the first"], [])


@pytest.mark.parametrize("before", [None, {"thread": "5"}, {"account": "ops"}])
def test_an_ended_turn_is_reopened_only_from_the_very_same_chat(world, before):
    channel = world.channel()
    earlier = {**request("1", channel, "My salary"), "chat": before and chat(channel, **before)}
    world.send(earlier, reply("1", "NO_REPLY"), finish("1"))
    world.send(request("1", channel), reply("1", "For all"))
    assert world.discord.shown(channel) == ["For all"] and Delivery.objects.get().turn.request == "Hello"


@pytest.mark.parametrize("policy", ["automatic", "message_tool_only"])
def test_a_rescue_follows_the_settings_of_a_new_threads_channel(world, policy):
    world.channel(visible_replies="message_tool_only")
    thread = world.discord.new_thread(world.channel(visible_replies=policy))
    world.send(
        request("t", thread), {**reply("t", "Reasoning"), "type": "reply.reported", "outcome": "failed", "rescue": True}
    )
    world.wait(4)
    assert world.discord.shown(thread) == (["Reasoning"] if policy == "automatic" else [])


def test_a_new_thread_withholds_as_its_channel_does(world):
    thread = world.discord.new_thread(world.channel(visible_replies="message_tool_only"))
    world.send(request("t", thread), reply("t", "Private reasoning"), finish("t"))
    world.wait(3)
    assert world.discord.shown(thread) == [] and Delivery.objects.get().state == "withheld"


def test_a_new_thread_of_another_channel_gets_its_answer_at_once(world):
    world.channel(visible_replies="message_tool_only")
    thread = world.discord.new_thread(world.channel())
    world.send(request("t", thread), reply("t", "For all"), finish("t"))
    assert world.discord.shown(thread) == ["For all"]


def test_a_final_from_a_new_thread_cannot_be_steered_elsewhere_before_its_channel_is_known(world, monkeypatch):
    thread = world.discord.new_thread(world.channel(visible_replies="message_tool_only"))
    elsewhere = world.ask(visible_replies="automatic")
    with monkeypatch.context() as patch:
        failing_lookups(patch, Failure.FAULT)
        world.send(request("t", thread), reply("t", "Private reasoning", chat=elsewhere.chat), finish("t"))
        world.wait(30)
        assert "Private" not in str(elsewhere.read("transcript"))
    world.wait(10)
    assert elsewhere.shown() == [] and Delivery.objects.get().place == ("discord", thread, "")


def test_a_reply_is_not_sent_on_a_guess_when_the_lookup_is_refused(world, monkeypatch):
    thread = world.discord.new_thread(world.channel(visible_replies="message_tool_only"))
    failing_lookups(monkeypatch, Failure.REFUSED)
    world.send(request("t", thread), reply("t", "Private reasoning"), finish("t"))
    assert world.discord.shown(thread) == [] and "Discord would not say." in Delivery.objects.get().reason
    assert Turn.objects.get().state == "undelivered"


def test_a_held_reply_goes_on_even_if_the_news_of_its_lookup_is_missed(world, monkeypatch):
    world.channel(visible_replies="message_tool_only")
    monkeypatch.setattr(channels.ledger, "reconsider", lambda *_: None)
    world.send(request("t", channel := world.channel()), reply("t", "For all"))
    world.wait(3)
    assert world.discord.shown(channel) == ["For all"]


@pytest.mark.parametrize("setting", ["command_text", "progress", "notify_subagents"])
def test_a_new_thread_shows_nothing_that_its_channel_hides(world, monkeypatch, setting):
    world.configure("/settings", **{setting: True})
    thread = world.discord.new_thread(world.channel(**{setting: False}))
    with monkeypatch.context() as patch:
        failing_lookups(patch, Failure.FAULT)
        turn = world.ask(channel=thread)
        turn.tool("exec", args={"command": "deploy hidden-host"})
        turn.send("subagent.finished", subagent="s", ok=True, summary="Its findings")
        world.wait(5)
    world.wait(10)
    hidden = {"command_text": "hidden-host", "progress": "Clawing", "notify_subagents": "findings"}[setting]
    assert hidden not in str(turn.calls())


def test_a_new_threads_first_turn_follows_its_channels_stall_time(world):
    turn = world.ask(channel=world.discord.new_thread(world.channel(stall_seconds=5)))
    world.wait(6)
    assert world.state(turn) == ("timeout", "stalled")


def test_a_limited_token_may_use_its_channels_threads_and_no_others(world):
    own, other = world.channel(), world.channel()
    limited = world.client("ingest", channels=[own])
    thread, barred = world.discord.new_thread(own), world.discord.new_thread(other)
    assert post(limited, request("a", thread), reply("a", "Yes")).status_code == 202
    assert limited.get("/context", params=chat(thread)).status_code == 200
    for place in (chat(barred), chat(other), chat(own, thread=other), chat(own, thread=barred)):
        assert post(limited, {"type": "reply", "text": "No", "chat": place}).status_code == 403
        assert limited.get("/context", params=place).status_code == 403
    world.wait(1)
    assert [world.discord.shown(channel) for channel in (thread, barred, other)] == [["Yes"], [], []]


@pytest.mark.parametrize(("failure", "status"), [(Failure.FAULT, 503), (Failure.REFUSED, 403)])
def test_a_limited_token_is_let_in_on_no_guess(world, monkeypatch, caplog, failure, status):
    own = world.channel()
    failing_lookups(monkeypatch, failure)
    response = post(world.client("ingest", channels=[own]), request("t", world.discord.new_thread(own)))
    assert response.status_code == status and not Turn.objects.exists()
    caplog.clear()  # Django logs a 503 as an error


def test_a_limited_token_cannot_reach_a_barred_turn_through_a_hook(world):
    turn = world.ask(via=world.client("ingest", "shared"))
    limited = world.client("ingest", "shared", channels=[world.channel()])
    hook = {"session_id": "s", "prompt_id": turn.key, "prompt": "Its prompt", "error": "Its words"}
    for name in ("UserPromptSubmit", "StopFailure"):
        assert limited.post("/claude-code/hooks", json={**hook, "hook_event_name": name}).status_code == 403
    world.wait(5)
    assert turn.shown() == [] and world.state(turn) == "processing"


def test_a_limited_token_cannot_leave_words_for_a_turn_that_opens_in_a_barred_chat(world):
    barred = world.channel()
    world.send(reply("t", "Planted"), via=world.client("ingest", "shared", channels=[world.channel()]))
    world.send(request("t", barred), reply("t", "Real"), via=world.client("ingest", "shared"))
    world.wait(200)
    assert world.discord.shown(barred) == ["Real"]


@pytest.mark.parametrize("placed", [False, True])
def test_a_reply_that_comes_before_its_request_is_its_own_agents(world, placed):
    channel, main, hr = world.channel(), Person().grant(agent="main"), Person().grant(agent="hr")
    world.send(reply("t", "Your salary", agent="hr", chat=chat(channel) if placed else None), finish("t"))
    assert "salary" not in all_seen_by(main) + str(world.get("/transcript", **chat(channel)))
    assert "salary" in all_seen_by(hr)
    world.send(request("t", channel, agent="hr"))
    assert "salary" not in all_seen_by(main) and world.discord.shown(channel) == ["Your salary"]


def test_a_turn_that_ends_before_its_request_belongs_to_no_agent(world):
    world.send({"type": "turn.finished", "turn": "t", "outcome": "error", "error": "The payroll is locked"})
    assert "payroll" not in all_seen_by(Person().grant(agent="main"))
    assert world.get("/turns")["results"][0]["agent"] is None


def test_a_failure_in_another_chat_is_hidden_from_those_without_it(world):
    turn, elsewhere = world.ask(), world.channel()
    world.discord.faults.append(Fault(elsewhere, 403))
    turn.send("reply", kind="tool", text="For the others", chat=chat(elsewhere))
    seen = all_seen_by(Person().grant(channel=turn.channel))
    assert turn.text in seen and not any(
        word in seen for word in ("Missing Permissions", "For the others", "proactive message")
    )
    assert "Missing Permissions" in all_seen_by(Person().grant(channel=turn.channel).grant(channel=elsewhere))


def test_a_chat_that_the_platform_calls_direct_is_stored_as_direct(world):
    world.send(request("t", "user:5"))
    world.wait(1)
    assert Channel.objects.get(key="user:5").direct


def script_for(room, dice):
    """One side's events. Every text has the side's mark, and every key but an event's id is the other side's too."""
    mark, turn, here = room["mark"], room["turn"], chat(room["channel"])
    named = {"agent": room["agent"], "chat": here} if room["must_name"] or dice.random() < 0.3 else {}
    report = {"type": "reply.reported", "turn": turn, "reply": "final", "error": f"{mark} error", **named}
    choices = [
        reply(turn, f"{mark} answer", **named),
        reply(turn, f"{mark} aside", kind="tool", **named),
        {**report, "text": f"{mark} lost", "outcome": "failed", "rescue": True},
        {**report, "text": f"{mark} kept back", "outcome": "withheld"},
        {**report, "text": f"{mark} news", "outcome": "unknown", "rescue": True, "turn": None, "chat": here}
        | {"agent": room["agent"]},
        {"type": "tool.started", "turn": turn, "call": "c", "name": "read", "title": f"{mark} step"},
        {"type": "subagent.spawned", "turn": turn, "subagent": "s", "task": f"{mark} task"},
        {"type": "turn.finished", "turn": turn, "outcome": "error", "error": f"{mark} crash"},
    ]
    asked = request(turn, room["channel"], f"{mark} request", agent=room["agent"], message="1", conversation="c")
    return [(room["via"], event) for event in [asked, *dice.sample(choices, dice.randint(2, len(choices)))]]


@pytest.mark.parametrize("seed", range(12))
def test_no_text_crosses_between_two_chats_agents_or_sources_in_any_order(world, seed):
    dice = random.Random(seed)
    one_source, one_agent = dice.random() < 0.5, dice.random() < 0.3
    rooms = []
    for mark in ("LEFT", "RIGHT"):
        parent = world.channel(visible_replies=dice.choice(["automatic", "message_tool_only"]), notify_subagents=True)
        rooms.append(
            {
                "mark": mark,
                "parent": parent,
                "channel": dice.choice([parent, world.discord.new_thread(parent)]),
                "agent": "main" if one_agent or mark == "LEFT" else "hr",
                "turn": mark if one_source else "t",
                "via": world.client("ingest", "one" if one_source else mark, channels=[parent] * dice.randint(0, 1)),
                "must_name": dice.random() < 0.3,
            }
        )
    script = [step for room in rooms for step in script_for(room, dice)]
    dice.shuffle(script)
    readers = [Person().grant(channel=room["parent"]) for room in rooms]
    if not one_agent:
        for reader, room in zip(readers, rooms, strict=True):
            reader.grant(agent=room["agent"])

    def check():
        for reader, room, other in zip(readers, rooms, rooms[::-1], strict=True):
            where = {"agent": room["agent"], "conversation": "c", **chat(room["channel"])}
            told = [world.get(path, via=room["via"], **where) for path in ("/context", "/transcript")]
            assert f"{other['mark']} " not in f"{world.discord.calls(room['channel'])}{told}{all_seen_by(reader)}"

    for number, (via, event) in enumerate(script):
        world.send(event, via=via)
        if number == len(script) // 2:
            check()
    world.wait(5)
    check()
    world.check_totals()
    assert all(f"{room['mark']} request" in all_seen_by(reader) for reader, room in zip(readers, rooms, strict=True))
