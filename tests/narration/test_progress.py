"""Reactions, the draft and the receipt, as a Discord user sees them."""

import re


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
