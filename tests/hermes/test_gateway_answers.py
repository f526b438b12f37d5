"""What counts as an answer on the real Hermes gateway: whose text it is, and the files that belong to it."""

import pytest

from tests.hermes.stage import READ, Cut
from tests.rig.background import eventually
from tests.rig.discord import Fault

pytestmark = pytest.mark.hermes

GUARDRAILS = {"tool_loop_guardrails": {"hard_stop_enabled": True, "hard_stop_after": {"same_tool_failure": 2}}}
LOOP = ("read_file", {"path": "gone.txt"}), ("read_file", {"path": "lost.txt"}), "The model never gets this far."
SPEAK = ("text_to_speech", {"text": "Good morning", "output_path": "~/speech.mp3"})


def ending(stage, channel):
    def ended():
        return [
            turn["state"] for turn in stage.turns(channel) if turn["state"] in ("responded", "undelivered", "error")
        ]

    return eventually(ended, 90)


def test_a_run_that_the_guardrails_halt_is_no_answer(stage):
    with stage.configured(**GUARDRAILS), stage.recording("halted"):
        channel, message = stage.ask("Go round in circles", *LOOP)
        assert ending(stage, channel) == ["error"]
    stage.reacts(message, "⚠️")
    assert "I stopped retrying read_file" in str(stage.discord.shown(channel))


def test_a_sub_agent_that_the_guardrails_halt_has_failed(stage):
    stage.model.scripts["Search in vain"] = LOOP
    with stage.configured(**GUARDRAILS):
        _, message = stage.ask("Hand it over", ("delegate_task", {"goal": "Search in vain"}), "I have begun.")
        stage.model.scripts["ASYNC DELEGATION"] = ["It found nothing."]
        stage.reacts(message, "✅")
    assert [child["state"] for child in stage.product.get("/subagents")["results"]] == ["failed"]


def test_a_cron_run_that_the_guardrails_halt_has_failed(stage):
    stage.model.scripts["Loop on schedule"] = LOOP
    target = f"discord:{stage.discord.new_channel()}"
    with stage.configured(**GUARDRAILS):
        stage.gateway.command("cron", "create", "* * * * *", "Loop on schedule", "--deliver", target)
        [job] = eventually(lambda: stage.product.get("/jobs")["results"], 60)
        runs = eventually(
            lambda: [run for run in stage.product.get(f"/jobs/{job['id']}/runs")["results"] if run["delivery"]], 200
        )
        stage.gateway.command("cron", "remove", job["key"])
    assert runs[0]["state"] == "failed"


def test_a_warning_under_an_empty_answer_does_not_make_it_one(stage):
    patch = ("patch", {"mode": "replace", "path": "gone.txt", "old_string": "a", "new_string": "b"})
    channel, _ = stage.ask("Patch it and say nothing", patch, "")
    assert ending(stage, channel) == ["error"]
    assert "File-mutation verifier" in str(stage.discord.shown(channel))


def test_an_answer_that_the_gateway_takes_for_an_error_did_not_arrive(stage):
    channel, _ = stage.ask("Explain the status", "HTTP 404 means that a page is missing.")
    assert ending(stage, channel) == ["error"]
    assert "page is missing" not in str(stage.discord.shown(channel))


def test_earlier_words_that_hermes_reuses_may_be_no_answer(stage):
    plan = ("Let me make a plan first.", "todo", {})
    with stage.configured(display={"interim_assistant_messages": False}):
        channel, _ = stage.ask("Plan it and say nothing", [plan, ""])
        assert stage.missing(channel) == [("unknown", "Let me make a plan first.")]
    assert "Let me make a plan first." in str(stage.discord.shown(channel))


@pytest.mark.parametrize(
    ("case", "replies", "shown"),
    [
        ("error", [500, "It is in order."], "It is in order."),
        ("empty", ["", "It is in order."], "It is in order."),
        ("cut", [Cut("It is in or"), "der."], "It is in order."),
        ("thought", ["<think>Is it?</think>It is in order."], "It is in order."),
        ("quotation", ["⚠️ No reply: that is what it said."], "⚠️ No reply: that is what it said."),
    ],
)
def test_the_model_s_own_answer_counts_however_it_came(stage, case, replies, shown):
    channel, message = stage.ask(f"Answer in the end ({case})", READ, replies)
    stage.reacts(message, "✅", timeout=60)
    assert shown in str(stage.discord.shown(channel))


def test_a_fallback_model_s_answer_counts(stage):
    stage.model.narrate["Ask the spare"] = "The spare model answers."
    spare = {"provider": "custom", "model": "spare", "base_url": stage.model.url, "api_key": "unused"}
    with stage.configured(fallback_providers=[spare]):
        channel, message = stage.ask("Ask the spare", 500)
        stage.reacts(message, "✅", timeout=60)
    assert stage.model.requests("Ask the spare", "spare")
    assert "The spare model answers." in str(stage.discord.shown(channel))


def test_speech_is_lost_when_a_queued_message_follows_a_streamed_answer(stage):
    with stage.streaming(), stage.recording("speech_queued"):
        channel = stage.queue_behind("Say it and go on", SPEAK, "I have said it.", chat=stage.discord)
        assert stage.missing(channel) == [("failed", "(attachment: speech.mp3)")]
        assert eventually(lambda: ending(stage, channel) == ["undelivered", "responded"], 60)
    assert "(a file)" not in stage.discord.shown(channel)


def test_speech_that_follows_a_streamed_answer_is_no_loss(stage):
    with stage.streaming():
        channel, message = stage.ask("Say it aloud", SPEAK, "I have said it.")
        stage.reacts(message, "✅", timeout=60)
    assert "(a file)" in stage.discord.shown(channel)


@pytest.mark.parametrize("answer", ["MEDIA:~/notes.txt", "MEDIA:~/chart.png", "~/notes.txt"])
@pytest.mark.parametrize(("platform", "emoji"), [("discord", "✅"), ("telegram", "👍")])
def test_an_answer_that_is_only_a_file_counts(stage, platform, emoji, answer):
    chat = getattr(stage, platform)
    channel, message = stage.ask(f"Send it bare ({platform}, {answer})", answer, chat=chat)
    assert stage.missing(channel) == []
    stage.reacts(message, emoji, chat=chat, timeout=30)
    assert chat.shown(channel) == ["(a file)"]


def test_a_streamed_answer_that_is_only_files_counts(stage):
    with stage.streaming(), stage.recording("only_files"):
        channel, message = stage.ask("Stream two files", "MEDIA:~/notes.txt\nMEDIA:~/chart.png")
        assert stage.missing(channel) == []
    stage.reacts(message, "✅", timeout=30)
    assert stage.discord.shown(channel).count("(a file)") == 2


def test_an_answer_that_is_only_files_needs_each_of_them(stage):
    group = stage.telegram.new_channel()
    stage.telegram.faults.append(Fault(group, 400, kind="sendDocument", times=99))
    stage.ask("Send two bare", "MEDIA:~/notes.txt\nMEDIA:~/chart.png", chat=stage.telegram, channel=group)
    assert stage.missing(group) == [("failed", "(attachment: notes.txt)")]
