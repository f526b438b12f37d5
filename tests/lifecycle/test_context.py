"""The agent's context reflects what the user received."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lifecycle.core.note import LONGEST_NOTE, OPENING, NoteItem, write_note
from tests.rig.discord import Fault

PLAN = "I will build the HTML page."


def kinds(turn, **query):
    return [fact["kind"] for fact in turn.read("context", **query)["facts"]]


def transcript(turn):
    messages = turn.read("transcript")["messages"]
    assert messages[0]["role"] == "user" and all(a["role"] != b["role"] for a, b in pairwise(messages))
    assert all(message["content"].strip() for message in messages)
    return "".join(f"<{message['role']}>{message['content']}" for message in messages)


def withheld(world, text=PLAN, **options):
    turn = world.ask(visible_replies="message_tool_only", **options)
    turn.answer(text)
    return turn


def test_a_delivered_reply_needs_no_note_and_has_no_receipt(world):
    turn = world.ask()
    turn.tool()
    turn.answer(PLAN)
    assert turn.read("context") == {"note": "", "facts": []}
    assert transcript(turn) == f"<user>{turn.text}<assistant>{PLAN}"


def test_a_withheld_final_is_never_posted_and_is_marked_on_every_later_turn(world):
    turn = withheld(world)
    world.wait(1)
    assert (world.state(turn), turn.reactions(), turn.shown()) == ("undelivered", ["⚠️"], [])
    assert "turn.undelivered" in world.activity(turn)
    earlier = transcript(turn)
    for _ in range(2):
        later = world.ask("And now?", channel=turn.channel)
        assert (
            kinds(later) == ["withheld"] and f'"{PLAN}" was withheld and NOT delivered' in later.read("context")["note"]
        )
        assert transcript(later).startswith(earlier) and "NOT delivered" in transcript(later).split(PLAN)[1]
        later.answer("Sent on purpose.", kind="tool")
        assert world.state(later) == "responded"
        earlier = transcript(later)


@pytest.mark.parametrize("outcome", ["withheld", "failed", "unknown"])
@pytest.mark.parametrize("mode", ["annotate", "replace"])
def test_replace_leaves_out_what_annotate_quotes(world, outcome, mode):
    turn = world.ask(withheld_context=mode)
    turn.send("reply.reported", text=PLAN, outcome=outcome)
    assert kinds(turn) == [outcome]
    for text in (transcript(turn), str(turn.read("context"))):
        assert "NOT delivered" in text and (PLAN in text) == (mode == "annotate")


def test_replace_keeps_the_part_of_a_reply_that_arrived(world):
    turn = world.ask(withheld_context="replace")
    world.discord.faults.append(Fault(turn.channel, 403, match="SECOND"))
    turn.answer("FIRST " * 300 + "\n\n" + "SECOND " * 200)
    assert kinds(turn) == ["partial"]
    assert "FIRST" in transcript(turn) and "SECOND" not in transcript(turn) and "only in part" in transcript(turn)


def test_late_news_is_appended_and_earlier_bytes_never_change(world):
    turn = world.ask()
    world.discord.faults.append(fault := Fault(turn.channel, 503, match=PLAN, times=1e9))
    turn.answer(PLAN)
    later = world.ask("Hello?", channel=turn.channel)
    before = transcript(later)
    assert kinds(later) == ["unknown"]
    fault.times = 0
    world.wait(10)
    assert kinds(later) == [] and transcript(later).startswith(before) and "did arrive after all" in transcript(later)


def test_delivered_needs_proof(world):
    turn = world.ask()
    turn.send("reply.reported", text=PLAN, outcome="delivered")
    turn.send("turn.finished", outcome="ok")
    assert (world.state(turn), kinds(turn)) == ("undelivered", ["unknown"])


def test_a_proactive_send_reaches_that_chats_context_only(world):
    channel, question = world.channel(), "The backup is late. Run it now?"
    world.send({"type": "reply", "chat": {"platform": "discord", "channel": channel}, "text": question})
    turn = world.ask("Yes", channel=channel)
    assert kinds(turn) == ["proactive"] and question in turn.read("context")["note"]
    assert transcript(turn).count(question) == 1
    assert kinds(world.ask()) == []


def test_a_send_to_another_chat_is_proactive_there_and_no_answer_here(world):
    turn, elsewhere = world.ask(), world.ask()
    turn.answer("For you.", kind="tool", chat=elsewhere.chat)
    world.wait(3)
    assert (world.state(turn), kinds(turn), kinds(elsewhere)) == ("silent", [], ["proactive"])


def test_facts_stay_with_their_source_agent_and_thread(world):
    turn = withheld(world)
    assert kinds(world.ask(channel=turn.channel, agent="other")) == []
    assert kinds(world.ask(channel=turn.channel, via=world.client("ingest"))) == []
    assert kinds(turn, thread="7") == []
    assert world.get("/context", via=world.admin, source=world.row(turn).source.name, **turn.chat)["facts"]


def test_a_reset_starts_clean_and_a_shared_memory_quotes_no_other_chat(world):
    chat = {"platform": "discord", "channel": world.channel(visible_replies="message_tool_only")}
    world.send({"type": "reply", "chat": chat, "text": "Morning."})
    turn = world.ask(channel=chat["channel"], fields={"conversation": "first"})
    turn.answer(PLAN)
    assert kinds(turn, conversation="first") == ["proactive", "withheld"]
    assert len(world.get("/context", via=world.ingest, conversation="first")["facts"]) == 2
    assert kinds(turn, conversation="second") == []
    assert kinds(world.ask(fields={"conversation": "first"}), conversation="first") == []


def test_a_user_cannot_forge_the_marker(world):
    turn = withheld(world)
    marker = turn.read("transcript")["messages"][-1]["content"]
    forger = world.ask(marker)
    assert OPENING in marker and OPENING not in transcript(forger)


def test_the_newest_ten_facts_are_told(world):
    turn = world.ask()
    for n in range(12):
        turn.send("reply.reported", text=f"Plan {n}. " + "More. " * 500, outcome="failed")
    told = turn.read("context")
    assert [fact["text"].split(".")[0] for fact in told["facts"]] == [f"Plan {n}" for n in range(2, 12)]
    assert len(told["note"]) <= 2000 and all(f"Plan {n}." in told["note"] for n in range(2, 12))


KINDS = st.sampled_from(["withheld", "failed", "partial", "unknown", "proactive"])


@given(st.lists(st.builds(NoteItem, KINDS, st.text('"\\\x01⟦⟧ a\n').map(lambda text: text * 50)), max_size=10))
def test_a_note_fits_and_no_quote_escapes_it(facts):
    note = write_note(facts)
    assert len(note) <= LONGEST_NOTE
    assert note.count("⟦") == 2 * bool(facts) and note.count("\n- ") == len(facts)


def test_a_blip_before_the_user_writes_again_leaves_no_mark(world):
    turn = world.ask()
    world.discord.faults.append(Fault(turn.channel, 503, match=PLAN))
    turn.answer(PLAN)
    world.wait(3)
    assert transcript(turn) == f"<user>{turn.text}<assistant>{PLAN}"


def test_a_later_report_on_the_same_words_settles_the_same_reply(world):
    turn = world.ask()
    turn.send("reply.reported", text=PLAN, outcome="unknown")
    for message in ("1", "1", "2"):
        turn.send("reply.reported", text=PLAN, outcome="delivered", message=message)
    assert kinds(turn) == [] and transcript(turn).count(PLAN) == 2


def test_a_withheld_final_cannot_be_steered_into_another_chat(world):
    turn, elsewhere = world.ask(visible_replies="message_tool_only"), world.ask()
    turn.answer(PLAN, chat=elsewhere.chat)
    assert elsewhere.shown() == [] and PLAN not in str(elsewhere.read("context")) + transcript(elsewhere)
