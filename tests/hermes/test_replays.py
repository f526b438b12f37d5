"""Records that the plugin made on the real gateway, played through its translator into the product."""

import json
from pathlib import Path

import pytest

from lifecycle.models import Delivery, JobRun, SubAgent, ToolCall, Turn
from lifecycle.sources.hermes.plugin.translator import UNASKED, Translator
from tests.rig.telegram import DIRECT

RECORDINGS = Path(__file__).parent / "recordings"


def recorded(name, **changes):
    """Each keyword is a kind of record, with the fields to change in it, or None to leave it out."""
    records = map(json.loads, (RECORDINGS / f"{name}.jsonl").read_text().splitlines())
    return [(kind, fields | changes.get(kind, {})) for kind, fields in records if changes.get(kind, {}) is not None]


@pytest.fixture
def play(world):
    via = world.client("ingest", "hermes")

    def send(type_, **fields):
        world.wait(0.01)
        world.send({"type": type_, **fields}, via=via)

    def play(records):
        for kind, fields in records:
            translator.take(kind, fields)
        return [(turn.state, turn.reason) for turn in Turn.objects.order_by("pk")]

    translator, play.via = Translator(send, "hermes"), via
    return play


@pytest.mark.parametrize(
    ("name", "states"),
    [
        ("main_job", [("responded", "")]),
        ("refused", [("undelivered", "failed")]),
        ("model_failure", [("error", "failed")]),
        ("subagent", [("responded", "")]),
        ("follow_up", [("cancelled", ""), ("responded", "")]),
        ("approval", [("responded", "")]),
        ("streamed", [("responded", "")]),
        ("killed", [("processing", "")]),
        ("unwatched", [("undelivered", "unknown")]),
    ],
)
def test_each_recording_ends_as_it_did(play, name, states):
    assert play(recorded(name)) == states


def test_a_command_that_exits_with_an_error_has_failed(play):
    play(recorded("main_job"))
    assert [call.state for call in ToolCall.objects.order_by("pk")] == ["ok", "ok", "failed"]


def test_a_denied_command_is_recorded_as_denied(play):
    play(recorded("approval"))
    assert ToolCall.objects.get().state == "denied"


def test_a_refused_answer_is_one_item_of_the_note(world, play):
    play(recorded("refused"))
    chat = {"platform": "telegram", "channel": DIRECT, "conversation": Turn.objects.get().conversation}
    facts = world.get("/context", via=play.via, agent="hermes", **chat)["facts"]
    assert facts == [{"kind": "failed", "text": "Shall I delete the archive?"}]


@pytest.mark.parametrize(
    ("later", "state"),
    [
        ("Delivery failed. Please try again", ("undelivered", "failed")),
        ("(Response formatting failed, plain text:)\n\ntry again", ("responded", "")),
    ],
)
def test_a_later_send_makes_good_a_refusal_only_if_it_is_the_answer(play, later, state):
    said = {"text": "try again"}
    *refused, (_, notice), handled = recorded("refused", answer=said, response=said, send=said)
    assert play([*refused, ("send", notice | {"text": later}), handled]) == [state]


def test_a_turn_waits_for_the_result_of_its_sub_agent(play):
    records = recorded("subagent")
    resumed = max(index for index, (kind, _) in enumerate(records) if kind == "run")
    assert play(records[:resumed]) == [("processing", "")]
    assert SubAgent.objects.get().state == "completed"


def test_a_result_that_no_turn_waits_for_is_not_quoted(play):
    records = recorded("subagent")
    play(records[max(index for index, (kind, _) in enumerate(records) if kind == "run") :])
    assert Turn.objects.get().request == UNASKED


def test_a_cron_run_has_its_delivery(play):
    assert play(recorded("cron")) == []
    run = JobRun.objects.get()
    assert (run.job.name, run.state, run.delivery) == ("Digest", "ok", "delivered")
    assert Delivery.objects.get().proactive


def test_a_cron_message_that_was_refused_is_not_delivered(play):
    play(recorded("cron", job_send={"outcome": "failed", "message": None}, job_end={"delivery_error": "Forbidden"}))
    assert (JobRun.objects.get().delivery, Delivery.objects.count()) == ("failed", 0)


@pytest.mark.parametrize(
    ("changes", "state"),
    [
        ({"send": None}, ("undelivered", "unknown")),
        ({"send": {"is_answer": False, "text": "⏳ Still working"}}, ("undelivered", "unknown")),
        ({"send": {"text": "⚠️ Could not deliver the attachment."}}, ("undelivered", "unknown")),
        ({"send": {"outcome": "unknown", "message": None}}, ("undelivered", "unknown")),
        ({"response": {"text": "Sorry, I encountered an unexpected error."}}, ("error", "failed")),
        ({"answer": {"text": "(empty)"}, "response": {"text": "It returned an empty response."}}, ("error", "failed")),
        ({"run_end": {"completed": False}}, ("error", "failed")),
        ({"answer": {"text": "[SILENT]"}, "response": {"text": ""}, "send": None}, ("processing", "finishing")),
    ],
)
def test_only_an_answer_that_arrived_counts(play, changes, state):
    assert play(recorded("main_job", **changes)) == [state]


def test_a_run_that_was_never_seen_to_begin_reports_nothing(play):
    assert play(recorded("main_job", run=None)) == []


def test_the_receipt_is_for_a_turn_of_this_source_in_a_chat_that_we_serve(world, play, monkeypatch):
    play(recorded("main_job"))
    turn = Turn.objects.get()

    def receipt(via):
        return world.get("/hermes/receipt", via=via, turn=turn.key)["receipt"]

    assert receipt(play.via) == ""
    monkeypatch.setenv("DISCORD_BOT_TOKEN_HERMES", "hermes.bot.token")
    assert receipt(play.via).startswith("-# 🧠 1 thought · 🛠️ 3 tool calls · ⏱️ ")
    assert receipt(world.ingest) == receipt(world.client("ingest", "hermes", accounts=["other"])) == ""
    world.configure("/settings", receipt=False)
    assert receipt(play.via) == ""
