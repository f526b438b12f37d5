from datetime import timedelta

import pytest


def progress(world, turn, via=None, **query):
    return world.get("/progress", via=via or world.ingest, **turn.chat | query)


def test_it_says_what_is_running_and_for_how_long(world):
    turn = world.ask("Compare the hosts")
    turn.send("subagent.spawned", subagent="s", task="Price each host")
    world.sleep(40)
    turn.send("tool.started", call="c", name="fetch", title="Fetch the price list")
    world.sleep(35)
    found = progress(world, turn)
    assert found["text"].split("\n") == [
        f"“{turn.text}”: asked 1m 15s ago, 1 tool call so far.",
        "Running for 35s: Fetch the price list",
        "Sub-agents: 0 of 1 done",
        "↳ Price each host",
    ]
    assert found["turns"][0]["subagents"] == [{"task": "Price each host", "state": "running", "quiet": False}]
    turn.send("subagent.finished", subagent="s", ok=True)
    turn.answer()
    assert progress(world, turn) == {"text": "Nothing is running in this chat.", "turns": []}


def test_it_tells_of_no_other_chat_thread_bot_or_source(world):
    chat = {"platform": "telegram", "channel": "7"}
    for number, other in enumerate([{"channel": "8"}, {"thread": "1"}, {"platform": "slack"}, {"account": "b"}, {}]):
        world.send({"type": "message.received", "turn": str(number), "text": "Hi", "chat": chat | other})

    def keys(via=world.ingest, **query):
        return [turn["key"] for turn in world.get("/progress", via=via, **chat, **query)["turns"]]

    assert (keys(), keys(account="default"), keys(account="b"), keys(thread="1")) == (["3", "4"], ["4"], ["3"], ["1"])
    assert keys(world.client("ingest")) == []


def test_a_limited_token_reads_only_its_own_chats(world):
    gateway, chat = world.client("ingest", "gateway"), {"platform": "telegram", "channel": "7"}
    world.send({"type": "message.received", "turn": "t", "text": "Hi", "chat": chat}, via=gateway)
    assert world.client("ingest", "gateway", channels=["8"]).get("/progress", params=chat).status_code == 403
    other_bot = world.client("ingest", "gateway", accounts=["b"])
    assert world.get("/progress", via=other_bot, **chat)["turns"] == []
    assert other_bot.get("/progress", params=chat | {"account": "default"}).status_code == 403


@pytest.mark.parametrize("query", [{}, {"platform": "discord"}, {"platform": "discord", "channel": ""}])
def test_it_needs_a_chat(world, query):
    assert world.ingest.get("/progress", params=query).status_code == 400


def test_a_chat_without_drafts_is_not_shown_the_steps(world):
    turn = world.ask(progress=False)
    turn.tool(title="Read the payroll")
    turn.send("subagent.spawned", subagent="s", task="Audit the payroll")
    assert "payroll" not in str(progress(world, turn))


def test_a_long_queue_is_counted(world):
    channel = world.channel()
    turns = [world.ask(channel=channel) for _ in range(7)]
    assert progress(world, turns[0])["text"].endswith("\n\nAnd 2 more requests.")


@pytest.mark.parametrize(("command_text", "line"), [(False, "Clear the cache"), (True, "Clear the cache: rm -r cache")])
@pytest.mark.parametrize("subagent", ["", "s"])
def test_an_approval_says_what_is_asked_and_when_it_expires(world, command_text, line, subagent):
    turn, expiry = world.ask(command_text=command_text), world.clock.moment + timedelta(minutes=30)
    if subagent:
        turn.send("subagent.spawned", subagent=subagent, task="Tidy up")
    call = {"title": "Clear the cache", "args": {"command": "rm -r cache"}}
    turn.send("tool.started", call="c", name="exec", subagent=subagent, **call)
    turn.send("waiting", on="approval", subagent=subagent, expires_at=expiry.isoformat())
    world.wait(3)
    said = f"Waiting for a person's approval.\nTo approve: {line}\nThe request expires at {expiry:%H:%M} UTC."
    assert said in turn.shown()[0]
    assert said in progress(world, turn)["text"]


def test_among_several_calls_only_a_named_one_is_said_to_need_approval(world):
    turn = world.ask()
    for name in ("a", "b"):
        turn.send("tool.started", call=name, name="exec", title=f"Step {name}")
    turn.send("waiting", on="approval")
    assert "To approve" not in progress(world, turn)["text"]
    turn.send("waiting", on="approval", call="b")
    assert progress(world, turn)["text"].endswith("approval.\nTo approve: Step b")
    turn.send("waiting", on="approval", call="a")
    assert progress(world, turn)["text"].endswith("approval.\nTo approve: Step b")
    turn.send("wait.ended", call="b")
    assert progress(world, turn)["text"].endswith("approval.\nTo approve: Step a")


def test_an_overdue_turn_still_says_what_needs_approval(world):
    turn = world.ask(timeout_seconds=10)
    turn.send("tool.started", call="a", name="exec", title="Step a")
    world.wait(15)
    turn.send("waiting", on="approval", call="a")
    world.wait(5)
    said = "Waiting for a person's approval.\nTo approve: Step a"
    assert world.state(turn) == ("timeout", "overdue")
    assert said in turn.shown()[0] and progress(world, turn)["text"].endswith(said)


def test_the_drafts_age_costs_no_edit(world):
    turn = world.ask()
    turn.tool(title="First")
    for _ in range(5):
        world.wait(30)
        turn.send("turn.alive")
    assert (turn.shown(), turn.calls("edit")) == (["Clawing…\n• First"], [])
    turn.tool(title="Second")
    for _ in range(5):
        world.wait(30)
        turn.send("turn.alive")
    assert (turn.shown(), len(turn.calls("edit"))) == (["Clawing…\n• First\n• Second\nWorking for over 2m"], 1)
