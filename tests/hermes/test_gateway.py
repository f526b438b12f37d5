"""The real Hermes gateway, connected by `connect hermes`."""

import pytest

from tests.hermes.stage import READ, shell
from tests.rig.background import eventually
from tests.rig.discord import USER, Fault
from tests.rig.telegram import DIRECT

pytestmark = pytest.mark.hermes


def test_the_main_job(stage):
    with stage.recording("main_job"):
        steps = shell("sleep 8; echo done", "First the build."), READ, shell("ls ./no-such-directory")
        channel, message = stage.ask("Check the notes", *steps, "The notes are in order.")
        stage.reacts(message, "⏳")
        assert eventually(lambda: "Checking the notes" in str(stage.discord.shown(channel)), 60)
        stage.reacts(message, "✅")
    assert eventually(lambda: len(stage.discord.shown(channel)) == 1), stage.discord.shown(channel)
    assert stage.discord.shown(channel)[0].startswith("The notes are in order.\n-# 🧠 1 thought · 🛠️ 3 tool calls · ⏱️ ")
    assert len(stage.discord.calls(channel, "create")) == 2, "only our draft and Hermes's answer"
    assert "👀" not in str(stage.discord.calls(channel))
    [turn] = stage.turns(channel)
    assert (turn["usage"]["input_tokens"], turn["usage"]["output_tokens"], turn["sender"]) == (400, 80, USER["id"])
    assert f"ok Hermes: {stage.gateway.home} is connected" in " ".join(stage.product.run("doctor").stdout.split())


def test_a_refused_answer_is_marked_in_the_next_prompt_once(stage):
    telegram = {"chat": stage.telegram, "channel": DIRECT}
    stage.telegram.faults.append(Fault(DIRECT, 400, match="delete the archive", times=99))
    with stage.recording("refused"):
        _, message = stage.ask("What do you propose?", "Shall I delete the archive?", **telegram)
        stage.reacts(message, "😱", chat=stage.telegram)
    _, message = stage.ask("Yes, do that", READ, "I have read the notes", **telegram)
    assert '"Shall I delete the archive?" failed to send and was NOT delivered' in stage.prompt_for("Yes, do that")[-1]
    stage.reacts(message, "👍", chat=stage.telegram)
    assert any(text.startswith("I have read the notes\n_🛠️ 1 tool call") for text in stage.telegram.shown(DIRECT))

    stage.restart()
    _, message = stage.ask("Anything else?", "No", **telegram)
    assert "".join(stage.prompt_for("Anything else?")).count("NOT delivered") == 1
    stage.reacts(message, "👍", chat=stage.telegram)


def test_an_answer_that_arrives_as_plain_text_after_a_refusal_counts(stage):
    channel = stage.discord.new_channel()
    stage.discord.faults.append(Fault(channel, 400, match="second try"))
    stage.reacts(stage.ask("Refuse it once", "This is the second try.", channel=channel)[1], "✅", timeout=30)
    assert stage.discord.shown(channel) == ["(Response formatting failed, plain text:)\n\nThis is the second try."]


def test_an_answer_whose_acknowledgement_is_lost_is_unconfirmed(stage):
    channel = stage.discord.new_channel()
    stage.discord.faults.append(Fault(channel, "drop", match="did arrive", times=99))
    stage.ask("Lose the acknowledgement", "This did arrive.", channel=channel)
    assert stage.missing(channel) == [("unknown", "This did arrive.")]
    assert "This did arrive." in stage.discord.shown(channel)


@pytest.mark.parametrize(("answer", "state"), [("[SILENT]", "silent"), ("", "error")])
def test_saying_nothing_is_no_answer(stage, answer, state):
    channel, _ = stage.ask(f"Say nothing ({state})", answer)
    assert eventually(lambda: [turn["state"] for turn in stage.turns(channel)] == [state], 90), stage.turns(channel)
    assert "✅" not in str(stage.discord.calls(channel))


def test_a_model_failure_is_no_answer(stage):
    with stage.recording("model_failure"):
        channel, message = stage.ask("Try the broken model", READ, 500)
        stage.reacts(message, "⚠️")
    assert [turn["state"] for turn in stage.turns(channel)] == ["error"]
    assert "✅" not in str(stage.discord.calls(channel))


def test_a_turn_stays_open_until_its_sub_agent_has_reported(stage):
    stage.model.scripts["Audit the notes"] = shell("sleep 6; echo done"), READ, "The audit found nothing."
    with stage.recording("subagent"):
        channel, message = stage.ask("Delegate it", ("delegate_task", {"goal": "Audit the notes"}), "I have begun.")
        stage.model.scripts["ASYNC DELEGATION"] = ["The audit is clean."]
        stage.reacts(message, "✅")
    assert "The audit is clean." in str(stage.discord.shown(channel))
    [turn] = stage.turns(channel)
    [child] = stage.product.get("/subagents")["results"]
    assert (child["task"], child["state"], turn["tool_calls"]) == ("Audit the notes", "completed", 3)


def test_a_follow_up_takes_over_from_the_request_that_it_interrupts(stage):
    with stage.recording("follow_up"):
        channel, first = stage.ask("Start the slow build", shell("sleep 60; echo done"), "Built.")
        assert eventually(lambda: [turn for turn in stage.turns(channel) if turn["tool_calls"]], 60)
        _, second = stage.ask("Never mind that", "Understood.", channel=channel)
        stage.reacts(second, "✅")
    assert [turn["state"] for turn in stage.turns(channel)] == ["cancelled", "responded"]
    assert "✅" not in stage.discord.reactions[first]


def test_a_retried_request_is_watched_like_any_other(stage):
    channel, message = stage.ask("Say it twice", "Here it is again.")
    stage.reacts(message, "✅")
    stage.reacts(stage.discord.say(channel, "/retry"), "✅", timeout=60)
    assert [turn["request"] for turn in stage.turns(channel)] == ["Say it twice", "/retry"]


def test_an_attachment_that_is_refused_leaves_the_answer_undelivered(stage):
    group = stage.telegram.new_channel()
    stage.telegram.faults.append(Fault(group, 400, kind="sendDocument", times=99))
    with stage.recording("file_refused"):
        _, message = stage.ask("Send the notes", "Here they are\nMEDIA:~/notes.txt", chat=stage.telegram, channel=group)
        stage.reacts(message, "😱", chat=stage.telegram, timeout=60)
    assert stage.missing(group) == [("failed", "(attachment: notes.txt)")]


def test_an_attachment_that_hermes_drops_is_marked_in_the_next_prompt(stage):
    answer = "Both are attached\nMEDIA:~/notes.txt\nMEDIA:~/report.pdf"
    with stage.recording("file_dropped"):
        group, message = stage.ask("Send both files", answer, chat=stage.telegram)
        stage.reacts(message, "😱", chat=stage.telegram, timeout=30)
    assert stage.telegram.shown(group) == ["Both are attached", "(a file)"]
    _, message = stage.ask("Is that all?", "No", chat=stage.telegram, channel=group)
    assert '"(attachment: report.pdf)" failed to send and was NOT delivered' in stage.prompt_for("Is that all?")[-1]
    stage.reacts(message, "👍", chat=stage.telegram)


@pytest.mark.parametrize(
    ("case", "words", "state", "name"),
    [
        ("forbidden", "MEDIA:~/.ssh/keys.txt", "failed", "keys.txt"),
        ("unknown type", "MEDIA:~/gone.py", "failed", "gone.py"),
        ("relative", "MEDIA:notes.txt", "failed", "notes.txt"),
        ("bold", "**MEDIA:~/notes.txt**", "failed", "notes.txt"),
        ("sentence", "It is in MEDIA:~/notes.txt.", "unknown", "notes.txt"),
        ("backticks", "`MEDIA:~/notes.txt`", "unknown", "notes.txt"),
        ("untagged", "See ~/.ssh/keys.txt", "unknown", "keys.txt"),
    ],
)
def test_each_way_that_hermes_drops_a_file(stage, case, words, state, name):
    group, _ = stage.ask(f"Drop a file ({case})", f"Here is what you asked for\n{words}", chat=stage.telegram)
    assert stage.missing(group) == [(state, f"(attachment: {name})")]
    assert "(a file)" not in stage.telegram.shown(group)


@pytest.mark.parametrize(
    ("case", "words", "files"),
    [
        ("tags", "MEDIA:~/link.txt\nMEDIA:~/build.log\nMEDIA:~/chart.png", 3),
        ("untagged", "See ~/notes.txt", 1),
        ("mentions", "I will write ~/gone.pdf\nSOCIAL MEDIA: example.com", 0),
        ("examples", "```\nMEDIA:~/notes.txt\nMEDIA:~/gone.py\n```\nOr `MEDIA:~/gone.pdf`\n> MEDIA:~/gone.pdf", 0),
    ],
)
def test_a_file_that_arrives_or_is_only_mentioned_is_no_loss(stage, case, words, files):
    group, message = stage.ask(f"Lose nothing ({case})", f"Here is what you asked for\n{words}", chat=stage.telegram)
    stage.reacts(message, "👍", chat=stage.telegram, timeout=30)
    assert stage.telegram.shown(group).count("(a file)") == files


def test_each_kind_of_file_arrives_on_discord(stage):
    tags = [f"MEDIA:~/{name}" for name in ("notes.txt", "chart.png", "talk.mp3", "film.mp4")]
    channel, message = stage.ask("Send one of each", "\n".join(["Here is one of each", *tags]))
    stage.reacts(message, "✅", timeout=30)
    assert stage.discord.shown(channel).count("(a file)") == len(tags)


def test_an_image_that_is_sent_alone_after_its_batch_failed_has_arrived(stage):
    group = stage.telegram.new_channel()
    stage.telegram.faults.append(Fault(group, 400, kind="sendMediaGroup"))
    _, message = stage.ask("Draw the chart", "Here it is\nMEDIA:~/chart.png", chat=stage.telegram, channel=group)
    stage.reacts(message, "👍", chat=stage.telegram, timeout=30)
    assert [call["status"] for call in stage.telegram.calls(group, "sendMediaGroup", "sendPhoto")] == [400, 200]


def test_an_image_that_is_left_out_of_its_batch_is_unconfirmed(stage):
    """Hermes does not fetch from a private address, such as the stand-in's."""
    channel, _ = stage.ask("Show the plot", f"Here is the plot\n![plot]({stage.discord.url}/plot.png?key=1)")
    assert stage.missing(channel) == [("unknown", "(attachment: plot.png)")]
    assert stage.discord.shown(channel) == ["Here is the plot"]


def test_hermes_sends_no_file_with_an_answer_that_a_queued_message_follows(stage):
    with stage.recording("file_queued"):
        group = stage.queue_behind("Fetch the notes", "Here they are\nMEDIA:~/notes.txt", chat=stage.telegram)
        assert stage.missing(group) == [("failed", "(attachment: notes.txt)")]
    assert not stage.telegram.calls(group, "sendDocument")


def test_a_streamed_answer_s_dropped_file_has_failed(stage):
    with stage.streaming():
        channel, _ = stage.ask("Stream the report", "Here is the report.\nMEDIA:~/report.pdf")
        assert ("failed", "(attachment: report.pdf)") in stage.missing(channel)


def test_an_approval_is_a_wait(stage):
    with stage.recording("approval"):
        channel, message = stage.ask("Clear the scratch folder", shell("rm -rf ./scratch"), "I left it alone.")
        assert eventually(lambda: [turn for turn in stage.turns(channel) if turn["reason"] == "approval"], 60)
        stage.discord.say(channel, "/deny")
        stage.reacts(message, "✅")
    assert len(stage.turns(channel)) == 1


def test_a_telegram_topic_gets_its_own_draft(stage):
    group = stage.telegram.new_channel()
    topic = stage.telegram.new_thread(group)
    stage.model.scripts["Look in the topic"] = shell("sleep 8; echo done"), "It is here"
    stage.reacts(stage.telegram.say(group, "Look in the topic", topic), "👍", chat=stage.telegram)
    assert len(stage.telegram.calls(group, "create")) >= 2
    assert {post.thread for post in stage.telegram.posts(group)} == {topic}


def test_a_streamed_answer_counts_once_it_is_whole(stage):
    with stage.streaming(), stage.recording("streamed"):
        channel, message = stage.ask("Stream it", "Here it comes.")
        stage.reacts(message, "✅", timeout=60)
    assert "Here it comes." in stage.discord.shown(channel)


def test_hermes_answers_while_the_service_is_down(stage):
    stage.product.kill()
    try:
        channel, message = stage.ask("Answer alone", READ, "I managed.")
        assert eventually(lambda: stage.discord.shown(channel), 60) == ["I managed."]
    finally:
        stage.product.start()
    stage.reacts(message, "✅")


def test_nothing_is_shown_for_a_stranger(stage):
    """Hermes passes this one on to its plugins before it turns the sender away."""
    stage.gateway.kill()
    env = stage.gateway.home / ".env"
    allowed = env.read_text()
    env.write_text(allowed.replace(f"TELEGRAM_ALLOWED_USERS={DIRECT}\n", ""))
    try:
        stage.gateway.start()
        turns, message = len(stage.turns(DIRECT)), stage.telegram.say(DIRECT, "Let me in")
        assert eventually(lambda: "Unauthorized user" in stage.gateway.logged(), 60)
        stage.reacts(stage.ask("A later request", "Done.")[1], "✅")
        assert (len(stage.turns(DIRECT)), stage.telegram.reactions.get(message)) == (turns, None)
    finally:
        env.write_text(allowed)


def test_a_cron_run_is_recorded_and_its_message_noted(stage):
    stage.model.scripts["Write the digest"] = READ, "Nothing is new today."
    channel = stage.discord.new_channel()

    def runs():
        jobs = stage.product.get("/jobs")["results"]
        return [run for job in jobs for run in stage.product.get(f"/jobs/{job['id']}/runs")["results"]]

    with stage.recording("cron"):
        stage.gateway.command(
            "cron", "create", "* * * * *", "Write the digest", "--name", "Digest", "--deliver", f"discord:{channel}"
        )
        assert eventually(lambda: [run for run in runs() if run["delivery"]], 200), runs()
    [job] = stage.product.get("/jobs")["results"]
    stage.gateway.command("cron", "remove", job["key"])
    assert (job["name"], runs()[-1]["state"], runs()[-1]["delivery"]) == ("Digest", "ok", "delivered")
    _, message = stage.ask("What did you just send?", "The digest.", channel=channel)
    assert "You sent this on your own" in stage.prompt_for("What did you just send?")[-1]
    stage.reacts(message, "✅")


def test_a_cron_run_is_delivered_only_with_its_file(stage):
    files = {"Sent": "notes.txt", "Dropped": "report.pdf", "Refused": "build.log"}

    def jobs():
        return [job for job in stage.product.get("/jobs")["results"] if job["name"] in files]

    def deliveries():
        runs = {job["name"]: stage.product.get(f"/jobs/{job['id']}/runs")["results"] for job in jobs()}
        return {name: run["delivery"] for name in runs for run in runs[name] if run["delivery"]}

    for name, file in files.items():
        group, prompt = stage.telegram.new_channel(), f"Post the file ({name})"
        stage.model.scripts[prompt] = [f"Here it is\nMEDIA:~/{file}"]
        if name == "Refused":
            stage.telegram.faults.append(Fault(group, 400, kind="sendDocument", times=99))
        stage.gateway.command("cron", "create", "* * * * *", prompt, "--name", name, "--deliver", f"telegram:{group}")
    eventually(lambda: len(deliveries()) == len(files), 200)
    found = deliveries()
    for job in jobs():
        stage.gateway.command("cron", "remove", job["key"])
    assert found == {"Sent": "delivered", "Dropped": "failed", "Refused": "failed"}


def test_a_killed_gateway_is_noticed(stage):
    with stage.recording("killed"):
        channel, message = stage.ask("Run the long job", shell("sleep 100; echo done"), "It ran.")
        assert eventually(lambda: [turn for turn in stage.turns(channel) if turn["tool_calls"]], 60)
        stage.gateway.kill()
    assert eventually(lambda: stage.turns(channel)[0]["reason"] == "source_down", 30)
    assert eventually(lambda: stage.discord.reactions[message] not in (["⏳"], []), 20)
    assert "✅" not in stage.discord.reactions[message]
    stage.model.scripts["Run the long job"] = ["It was cut short."]


def test_an_answer_in_a_new_thread_marks_the_message_that_began_it(stage):
    stage.restart(DISCORD_AUTO_THREAD="true")
    _, message = stage.ask("Open a thread", READ, "Here it is.")
    stage.reacts(message, "✅")
    assert "Here it is." in str(stage.discord.shown(message))


def test_sends_that_cannot_be_watched_are_unconfirmed(stage):
    stage.restart(RIG_LATER_HERMES="1")
    with stage.recording("unwatched"):
        channel, message = stage.ask("Answer unseen", READ, "This arrives.")
        stage.reacts(message, "⚠️")
    assert eventually(lambda: "This arrives." in stage.discord.shown(channel))
    assert [(turn["state"], turn["reason"]) for turn in stage.turns(channel)] == [("undelivered", "unknown")]
    assert "does not let the plugin see its sends on discord" in " ".join(stage.product.run("doctor").stdout.split())
