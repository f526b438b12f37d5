"""Reactions, the draft and the receipt, as a Discord user sees them."""

import re

import pytest

from tests.rig.discord import DIRECT, USER, Fault


def test_the_draft_is_narrated_then_replaced_by_an_answer_with_a_receipt(world):
    turn = world.ask(agent="narrated")
    assert turn.reactions() == ["⏳"]
    turn.send("thought")
    turn.send("thought")
    for i in range(5):
        turn.tool(title=f"Read part {i}")
    world.wait(1)
    assert turn.shown() == []
    world.wait(11)
    (draft,) = turn.shown()
    assert draft.startswith("Clawing…\nChecking the notes") and "Read part" not in draft
    turn.answer()
    world.wait(1)
    assert re.fullmatch(r"All is in order\.\n-# 🧠 2 thoughts · 🛠️ 5 tool calls · ⏱️ 12s", *turn.shown())
    assert [call["kind"] for call in turn.calls("create", "delete")] == ["create", "create", "delete"]
    assert (world.state(turn), turn.reactions()) == ("responded", ["✅"])


def drafts(turn):
    return [call["content"] for call in turn.calls("create", "edit")]


def test_a_quick_reply_gets_reactions_and_nothing_else(world):
    turn = world.ask()
    world.wait(5)
    turn.answer("Yes.")
    world.wait(5)
    assert (drafts(turn), turn.reactions()) == (["Yes."], ["✅"])
    assert [call["status"] for call in turn.calls() if call["status"] >= 400] == []


@pytest.mark.parametrize("agent", ["main", "narrated"])
def test_twenty_tool_calls_take_at_most_seven_edits(world, agent):
    turn = world.ask(agent=agent)
    for i in range(20):
        turn.tool(title=f"Check part {i}", ok=i != 9)
        world.wait(2)
    assert 3 <= len(turn.calls("edit")) <= 7


def test_tool_lines_collapse_repeats_and_leave_out_polls(world):
    turn = world.ask()
    for _ in range(3):
        turn.tool(args={"path": "my_notes.txt"})
        turn.tool("process", args={"action": "poll"})
    turn.tool("exec", ok=False, title="Tell **@everyone** [here](https://example.com)")
    world.wait(2)
    assert turn.shown() == [
        "Clawing…\n• Read my_notes.txt ×3\n• Tell \\*\\*@\u200beveryone\\*\\* [here]\\(https://example.com) (failed)"
    ]


def test_a_draft_notifies_nobody_and_an_answer_pings_only_users(world):
    turn = world.ask()
    turn.tool()
    world.wait(2)
    turn.tool(title="More")
    world.wait(6)
    turn.answer("@everyone <@1>")
    draft, edit, answer = (call["body"] for call in turn.calls("create", "edit"))
    assert draft["flags"] == 4 | 4096 and draft["allowed_mentions"]["parse"] == edit["allowed_mentions"]["parse"] == []
    assert answer["allowed_mentions"] == {"parse": ["users"]} and answer["content"].startswith("@everyone <@1>\n")


@pytest.mark.parametrize("off", ["progress", "reactions", "receipt"])
def test_each_part_is_switched_off_on_its_own(world, off):
    turn = world.ask(**{off: False})
    turn.tool()
    world.wait(2)
    seen = {"progress": bool(turn.shown()), "reactions": bool(turn.reactions())}
    turn.answer()
    assert {**seen, "receipt": "1 tool call" in turn.shown()[-1]} == {name: name != off for name in [*seen, "receipt"]}


@pytest.mark.parametrize(("chosen", "refusals", "shown"), [("🎉", 0, ["🎉"]), ("", 0, []), ("party:1", 9, ["✅"])])
def test_the_done_reaction_can_be_chosen_and_a_refused_one_falls_back(world, chosen, refusals, shown):
    turn = world.ask(done_reaction=chosen)
    world.discord.faults.append(Fault(turn.channel, 400, "reaction", match=chosen, times=refusals))
    turn.answer()
    world.wait(2)
    assert turn.reactions() == shown and len(turn.shown()) == 1


def test_a_message_that_joins_a_turn_gets_its_reactions_too(world):
    turn = world.ask()
    second = world.discord.say(turn.channel, "And the logs")
    turn.send("message.received", text="And the logs", chat=turn.chat, message=second)
    world.wait(1)
    assert world.discord.reactions[second] == ["⏳"]
    turn.answer()
    world.wait(2)
    assert world.discord.reactions[second] == turn.reactions() == ["✅"]


@pytest.mark.parametrize("own_message", [False, True])
def test_an_error_keeps_the_draft_and_tells_the_asker_once(world, own_message):
    turn = world.ask()
    turn.tool()
    world.wait(2)
    turn.send("turn.finished", outcome="error", error="The provider is overloaded")
    if own_message:
        turn.send("reply", kind="error", text="Sorry, I am overloaded")
    world.wait(60)
    draft, notice = turn.shown()
    assert draft == "Stopped before it finished.\n• Read" and "overloaded" in notice and turn.reactions() == ["⚠️"]


def test_a_thread_inherits_its_channels_settings_even_when_we_are_not_told_which(world):
    thread = world.discord.new_thread(world.channel(label="Digging…"))
    turn = world.ask(channel=thread)
    turn.tool()
    world.wait(2)
    assert turn.shown()[0].startswith("Digging…")


@pytest.mark.parametrize("names_parent", [True, False])
def test_the_message_that_began_a_thread_is_reacted_to_in_the_parent(world, names_parent):
    parent = world.channel()
    thread = world.discord.new_thread(parent, starter=world.discord.say(parent, "Hi"))
    chat = {"platform": "discord", **({"channel": parent, "thread": thread} if names_parent else {"channel": thread})}
    world.send(
        {"type": "message.received", "turn": "t", "text": "Hi", "chat": chat, "message": thread},
        {"type": "reply", "turn": "t", "text": "Hello"},
        {"type": "turn.finished", "turn": "t", "outcome": "ok"},
    )
    world.wait(1)
    assert (world.discord.shown(thread), world.discord.reactions[thread]) == (["Hello"], ["✅"])


def test_a_direct_chat_is_found_by_its_user(world):
    chat = {"platform": "discord", "channel": f"user:{USER['id']}", "direct": True}
    turn = world.ask(channel=DIRECT, fields={"chat": chat})
    turn.answer("Hello")
    world.wait(1)
    assert (turn.shown(), turn.reactions()) == (["Hello"], ["✅"])


def test_each_account_speaks_with_its_own_token_or_not_at_all(world, monkeypatch):
    monkeypatch.setenv("DISCORD_BOT_TOKEN_OPS_BOT", "ops.bot.token")
    tokens = {}
    for account in ("ops-bot", "unknown"):
        channel = world.channel()
        turn = world.ask(
            channel=channel, fields={"chat": {"platform": "discord", "channel": channel, "account": account}}
        )
        turn.answer()
        tokens[account] = {call["token"] for call in turn.calls()}
    assert tokens == {"ops-bot": {"ops.bot.token"}, "unknown": set()}
    assert "Set DISCORD_BOT_TOKEN_UNKNOWN" in world.row(turn).deliveries.get().reason


def test_a_long_run_of_repeats_is_counted_and_hides_nothing(world):
    turn = world.ask()
    for title in ["Open the log", *["Read on"] * 20]:
        turn.tool(title=title)
    world.wait(2)
    assert turn.shown() == ["Clawing…\n• Open the log\n• Read on ×20"]


def test_a_call_that_ends_after_the_answer_brings_no_new_draft(world):
    turn = world.ask()
    turn.send("tool.started", call="c", name="read")
    world.wait(2)
    turn.send("reply", text="Done.")
    turn.send("tool.finished", call="c", ok=True)
    world.wait(2)
    assert len(turn.calls("create")) == 2 and len(turn.shown()) == 1


def test_an_error_reply_that_comes_after_our_notice_is_not_a_second_message(world):
    turn = world.ask()
    turn.send("turn.finished", outcome="error", error="Overloaded")
    world.wait(3)
    turn.send("reply", kind="error", text="I am overloaded")
    assert len(turn.shown()) == 1


def test_two_agents_behind_one_bot_share_a_reaction_until_both_are_done(world):
    turn = world.ask()
    other = {"type": "message.received", "text": "Hi", "chat": turn.chat, "message": turn.message, "agent": "other"}
    for event in (other, {"type": "turn.finished", "outcome": "cancelled"}):
        world.send({"turn": "other", **event})
        world.wait(1)
    assert turn.reactions() == ["⏳"]
    turn.answer()
    world.wait(1)
    assert turn.reactions() == ["✅"]


@pytest.mark.parametrize(("agent", "cause"), [("main", "502 Bad Gateway"), ("ops", "The reply was another agent's.")])
def test_a_turns_cause_does_not_quote_the_error_of_another_agents_reply(world, agent, cause):
    turn = world.ask()
    turn.send("reply.reported", text="Done.", agent=agent, outcome="failed", error="502 Bad Gateway")
    turn.send("turn.finished", outcome="ok")
    assert world.get(f"/turns/{world.row(turn).pk}")["cause"] == cause
