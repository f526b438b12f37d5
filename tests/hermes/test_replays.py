"""Records that the plugin made on the real gateway, played through its translator into the product."""

import json
from pathlib import Path

import pytest

from lifecycle.models import Delivery, JobRun, Message, SubAgent, ToolCall, Turn
from lifecycle.sources.hermes.plugin.translator import UNASKED, Translator

RECORDINGS = Path(__file__).parent / "recordings"


def recorded(name, **changes):
    """Each keyword is a kind of record, with the fields to change in it, or None to leave it out."""
    records = map(json.loads, (RECORDINGS / f"{name}.jsonl").read_text().splitlines())
    return [(kind, fields | changes.get(kind, {})) for kind, fields in records if changes.get(kind, {}) is not None]


def around_last_run(name, **changes):
    """The records before the last run of the main agent, and those from it on."""
    records = recorded(name, **changes)
    last = max(index for index, (kind, _) in enumerate(records) if kind == "run")
    return records[:last], records[last:]


def asking(records, **request):
    """These records, with changes to the request that the first one has."""
    (kind, fields), *rest = records
    return [(kind, fields | {"request": fields["request"] | request}), *rest]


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
        ("file_refused", [("undelivered", "failed")]),
        ("file_dropped", [("undelivered", "failed")]),
        ("file_queued", [("undelivered", "failed"), ("processing", "")]),
        ("halted", [("error", "failed")]),
        ("speech_queued", [("undelivered", "failed"), ("responded", "")]),
        ("only_files", [("responded", "")]),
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


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("refused", "Shall I delete the archive?"),
        ("file_refused", "(attachment: notes.txt)"),
        ("file_dropped", "(attachment: report.pdf)"),
    ],
)
def test_what_was_lost_is_one_item_of_the_note(world, play, name, text):
    records = recorded(name)
    play(records)
    channel = records[0][1]["request"]["chat"]["channel"]
    chat = {"platform": "telegram", "channel": channel, "conversation": Turn.objects.get().conversation}
    assert world.get("/context", via=play.via, agent="hermes", **chat)["facts"] == [{"kind": "failed", "text": text}]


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
    assert play(around_last_run("subagent")[0]) == [("processing", "")]
    assert SubAgent.objects.get().state == "completed"


def test_a_result_that_no_turn_waits_for_is_not_quoted(play):
    play(around_last_run("subagent")[1])
    assert Turn.objects.get().request == UNASKED


def test_saying_that_work_has_begun_is_no_answer_if_the_rest_is_stopped(play):
    begun, (run, *_, handled) = around_last_run("subagent", handled={"outcome": "success"})
    assert play([*begun, run, ("handled", handled[1] | {"outcome": "cancelled"})]) == [("cancelled", "")]


@pytest.mark.parametrize(("outcome", "state"), [("delivered", "responded"), ("failed", "error")])
def test_a_result_that_hermes_joins_to_a_waiting_message_ends_its_own_turn(play, outcome, state):
    begun, rest = around_last_run("subagent")
    joined = f"And the weather?\n{rest[0][1]['request']['text']}"
    rest = [(kind, fields | {"outcome": outcome} if kind == "send" else fields) for kind, fields in rest]
    assert play([*begun, *asking(rest, text=joined, message="2", internal=False)])[0][0] == state
    assert Message.objects.get(key="2").text == "And the weather?"


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Well?\n[IMPORTANT: Background process 7 completed (exit code 0).\nOutput:\nquokka]", "Well?"),
        ("[Continuing toward your standing goal]\nGoal: quokka", UNASKED),
        ("[IMPORTANT: read this]", "[IMPORTANT: read this]"),
    ],
)
def test_hermes_s_own_prompts_are_no_part_of_a_request(play, text, kept):
    play(asking(recorded("main_job"), text=text))
    assert Turn.objects.get().request == kept


def test_a_further_run_for_no_new_message_does_not_make_good_a_refusal(play):
    """As when a `/steer` came too late for the first."""
    *refused, _ = recorded("refused")
    first = refused[0][1]
    further = asking(recorded("main_job", run={"handling": first["handling"]}), **first["request"])
    further = [
        (kind, fields | {"handling": first["handling"]} if "handling" in fields else fields) for kind, fields in further
    ]
    assert play([*refused, *further]) == [("undelivered", "failed"), ("responded", "")]
    assert Message.objects.filter(key=first["request"]["message"]).count() == 1


def test_a_file_is_not_called_lost_where_sends_cannot_be_seen(play):
    assert play(recorded("file_dropped", run={"is_watched": False})) == [("undelivered", "unknown")]
    assert Delivery.objects.count() == 1


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"files": None}, "failed"),
        ({"files": {"message": None}}, "unknown"),
        ({"only_files": {"paths": ["~/notes.txt", "https://example.com/unsent.png"]}}, "unknown"),
        ({"only_files": None}, "unknown"),
        ({"run_exit": None}, "unknown"),
        ({"run": {"is_watched": False}}, "unknown"),
    ],
)
def test_files_stand_for_the_answer_only_if_they_are_all_of_it_and_arrived(play, changes, reason):
    assert play(recorded("only_files", **changes)) == [("undelivered", reason)]


def test_a_send_that_wraps_a_failed_one_does_not_make_it_good(play):
    """As when Telegram refuses a photo, and then the same file as a document."""
    *refused, (_, failure), handled = recorded("file_refused")
    success = failure | {"files": dict.fromkeys(failure["files"], "delivered")}
    assert play([*refused, ("files", failure), ("files", success), handled]) == [("undelivered", "failed")]


def test_a_question_to_the_user_is_a_wait_and_no_stall(world, play):
    run, *rest = recorded("main_job", tool_start={"name": "clarify"})
    asked, answered = [record for record in rest if record[0] in ("tool_start", "tool_end")][:2]
    play([run, asked])
    world.wait(1000)
    assert play([]) == [("waiting", "approval")]
    assert play([answered]) == [("processing", "")]


def test_a_failed_script_s_output_stays_in_hermes(play):
    play(recorded("cron", job_end={"ok": False, "error": "Script exited with code 1\nstdout:\nquokka"}))
    assert JobRun.objects.get().summary == "Script exited with code 1"


def test_a_cron_run_has_its_delivery(play):
    assert play(recorded("cron")) == []
    run = JobRun.objects.get()
    assert (run.job.name, run.state, run.delivery) == ("Digest", "ok", "delivered")
    assert Delivery.objects.get().proactive


@pytest.mark.parametrize(("text", "delivery"), [("delivered", "failed"), ("failed", "unknown")])
def test_a_cron_run_s_unsent_file_is_lost_unless_hermes_tried_another_way(play, text, delivery):
    for kind, fields in recorded("cron", job_send={"outcome": text}):
        if kind == "job_send":
            play([("job_files", {"job": fields["job"], "files": {"/report.pdf": "failed"}, "is_sent": False})])
        play([(kind, fields)])
    assert JobRun.objects.get().delivery == delivery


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
        ({"run_exit": None}, ("undelivered", "unknown")),
        ({"run_end": {"completed": False}}, ("error", "failed")),
        ({"answer": {"text": "[SILENT]"}, "response": {"text": ""}, "send": None}, ("processing", "finishing")),
    ],
)
def test_only_an_answer_that_arrived_counts(play, changes, state):
    assert play(recorded("main_job", **changes)) == [state]


@pytest.mark.parametrize(
    ("reason", "state"),
    [
        ("guardrail_halt", ("error", "failed")),
        ("empty_response_exhausted", ("error", "failed")),
        ("partial_stream_recovery", ("error", "failed")),
        ("local_processing_error", ("error", "failed")),
        ("error_near_max_iterations", ("error", "failed")),
        ("fallback_prior_turn_content", ("undelivered", "unknown")),
        ("a_reason_of_a_later_hermes", ("undelivered", "unknown")),
    ],
)
def test_a_text_counts_only_if_the_model_ended_the_run_with_it(play, reason, state):
    assert play(recorded("main_job", run_exit={"reason": reason})) == [state]


def test_the_model_may_use_hermes_s_words(play):
    said = {"text": "⚠️ No reply: that is what it said."}
    assert play(recorded("main_job", answer=said, response=said, send=said)) == [("responded", "")]


@pytest.mark.parametrize(("reason", "has_receipt"), [("text_response", True), ("guardrail_halt", False), ("", False)])
def test_only_the_model_s_answer_gets_a_receipt(reason, has_receipt):
    translator = Translator(lambda *_, **__: None, "hermes")
    *records, (_, handled) = recorded("main_job", run_exit={"reason": reason})
    for record in records:
        translator.take(*record)
    assert bool(translator.turn_with_receipt(handled["handling"])) == has_receipt


def test_a_sub_agent_that_hermes_halts_has_failed(play):
    play(recorded("subagent", run_exit={"reason": "guardrail_halt"}))
    assert SubAgent.objects.get().state == "failed"


def test_a_cron_run_that_hermes_halts_has_failed(play):
    play(recorded("cron", run_exit={"reason": "guardrail_halt"}))
    run = JobRun.objects.get()
    assert (run.state, run.summary) == ("failed", "Hermes's tool guardrails halted the run.")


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
