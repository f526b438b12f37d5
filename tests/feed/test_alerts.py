import logging
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from feed import forgetting
from feed.alerts import client, pacing
from feed.alerts.models import Alert, AlertGroup, AlertTarget
from feed.webhooks import addresses
from tests.rig.discord import Fault
from tests.rig.receivers import Mailbox, Phone

BEAT = {"type": "heartbeat", "every": 1, "boot": "one"}
SETTLED = {**BEAT, "every": 80_000}


def subscribe(world, url, **options):
    created = world.admin.post("/alerts", json={"url": url, **options})
    assert created.status_code == 201, created.text
    return f"/alerts/{created.json()['id']}"


def phone_for(world, **options):
    phone = Phone()
    phone.path = subscribe(world, phone.url, **options)
    return phone


def run_job(world, ok=False):
    world.send({"type": "job.finished", "job": "Backup", "ok": ok, "summary": "The disk is full"})
    world.wait(4)


def lose_answer(world, text="A private matter", **options):
    turn = world.ask(text, **options)
    world.discord.faults.append(Fault(turn.channel, 403, times=1e9))
    turn.answer()
    return turn


def set_state(world, state):
    """Acknowledge or resolve the newest incident."""
    return world.admin.patch(f"/incidents/{world.get('/incidents')['results'][0]['id']}", json={"state": state})


def play(changes, until):
    """The minute of each message, for a cause that is "open", "acknowledged" or "over" from the minutes given."""
    start, sent, recovered_at = datetime(2030, 1, 1, tzinfo=UTC), [], None
    told = SimpleNamespace(firing_since=None, active_at=None, sent_at=None, reminders=0, is_flapping=False, due_at=None)
    state = "over"
    for minute in range(until):
        now, state = start + timedelta(minutes=minute), changes.get(minute, state)
        if changes.get(minute) == "over":
            recovered_at = now
        if minute in changes or (told.due_at and told.due_at <= now):
            standing = pacing.Standing(
                has_new=changes.get(minute) == "open",
                has_unresolved=state != "over",
                has_unacknowledged=state == "open",
                resolved_at=recovered_at,
                resolution="recovered" if recovered_at else "",
            )
            sent += [f"{minute} {message}" for message in pacing.next_messages(told, standing, now)]
    return sent


@pytest.mark.parametrize(
    ("changes", "until", "expected"),
    [
        ({0: "open", 5: "over"}, 999, ["0 opened", "5 recovered"]),
        ({0: "open"}, 2500, ["0 opened", *(f"{minute} reminder" for minute in (15, 75, 315, 1035, 2475))]),
        ({0: "open", 20: "acknowledged", 900: "over"}, 999, ["0 opened", "15 reminder", "900 recovered"]),
        ({0: "open", 2: "open", 4: "open"}, 20, ["0 opened", "15 reminder"]),
        ({0: "open", 1: "acknowledged", 60: "open"}, 70, ["0 opened", "60 opened"]),
        ({0: "open", 1: "over", 30: "open", 31: "over"}, 99, ["0 opened", "1 recovered", "30 opened", "31 recovered"]),
        (
            {minute: "over" if minute % 2 else "open" for minute in range(60)},
            999,
            ["0 opened", "1 recovered", "2 opened", "18 reminder", "69 recovered"],
        ),
    ],
)
def test_when_a_cause_is_told_of(changes, until, expected):
    assert play(changes, until) == expected


def test_an_alert_and_its_recovery_reach_json_ntfy_and_smtp(world):
    phone, ntfy = phone_for(world), Phone()
    subscribe(world, f"ntfy://127.0.0.1:{ntfy.port}/ops?mode=private")
    with Mailbox() as mailbox:
        subscribe(world, mailbox.url)
        run_job(world)
        run_job(world, ok=True)
    expected = ["Backup failed", "Resolved: Backup failed"]
    assert phone.titles() == ntfy.titles() == [mail["Subject"] for mail in mailbox.received] == expected
    assert [alert["type"] for alert in phone.received] == ["failure", "success"]
    link = f"/incidents/{world.get('/incidents')['results'][0]['id']}"
    assert link in ntfy.received[0]["message"] and link in mailbox.received[0].get_body().get_content()
    assert "github" not in str([phone.received, ntfy.received])


def test_a_dead_source_is_one_alert_and_flapping_adds_one_more(world):
    phone, source = phone_for(world, kinds=["source.down", "turn.timeout"]), world.client("ingest", "gateway")
    world.ask(via=source), world.ask(via=source)
    for _ in range(4):
        world.send(BEAT, via=source)
        world.wait(7)
        world.send(SETTLED, via=source)
        world.wait(3)
    assert phone.titles() == ["gateway is down", "gateway is back", "gateway is down"]
    assert "2 requests" in phone.received[0]["message"] and "keeps coming back" in phone.received[2]["message"]


def test_a_flapping_source_that_is_retired_is_not_said_to_be_back(world):
    phone, source = phone_for(world), world.client("ingest", "gateway")
    for _ in range(3):
        world.send(BEAT, via=source)
        world.wait(7)
    world.admin.post("/sources/gateway/retire")
    world.wait(700)
    assert phone.titles()[-1] == "gateway is down"


def test_a_flapping_source_does_not_repeat_its_turns_alerts_each_time(world):
    phone = phone_for(world)
    world.ask(approval_seconds=1).send("waiting", on="approval")
    for _ in range(5):
        world.send(SETTLED)
        world.wait(5)
        world.send(BEAT)
        world.wait(7)
    assert sum("approval" in title for title in phone.titles()) == 2


def test_the_jobs_that_a_dead_source_misses_add_no_alerts(world):
    phone, source = phone_for(world), world.client("ingest", "gateway")
    jobs = [{"type": "job.scheduled", "job": f"{every}", "name": "Poll", "every": every} for every in (900, 1800)]
    world.send(BEAT, *jobs, via=source)
    world.wait(7)
    set_state(world, "acknowledged")
    world.wait(2400)
    assert len(world.get("/incidents", kind="job.missed")["results"]) == 2
    assert phone.titles() == ["gateway is down"]


def test_a_source_is_down_since_it_fell_silent_and_not_since_a_turn_stalled(world):
    phone = phone_for(world, kinds=["source.down", "turn.timeout"])
    world.ask(stall_seconds=1)
    world.wait(300)
    world.send(BEAT)
    world.wait(7)
    (down,) = world.get("/incidents", kind="source.down")["results"]
    assert phone.received[-1]["message"].startswith(f"Since {down['opened_at'][11:16]} UTC")


def test_a_loop_is_told_though_the_slowness_before_it_was_acknowledged(world):
    phone, turn = phone_for(world), world.ask(timeout_seconds=2, loop_calls=2)
    world.wait(3)
    set_state(world, "acknowledged")
    turn.tool(args={"path": "a"}), turn.tool(args={"path": "a"})
    world.wait(5)
    assert phone.titles() == ["The agent keeps repeating the same step and may be stuck"]


def test_a_job_that_begins_to_lose_messages_again_is_told_again(world):
    phone = phone_for(world)
    for delivery, alerts in (("failed", 1), ("failed", 1), ("delivered", 1), ("failed", 2)):
        world.send({"type": "job.finished", "job": "Backup", "ok": True, "delivery": delivery, "message": "1"})
        world.wait(5)
        assert len(phone.received) == alerts
        set_state(world, "acknowledged")
        world.be_down_for(3600)


@pytest.mark.parametrize("bad", [{"ok": False}, {"ok": True, "delivery": "failed"}])
def test_a_job_that_was_failing_before_the_target_is_told_of_when_it_fails_again(world, bad):
    failure = {"type": "job.finished", "job": "Backup", **bad}
    world.send(failure), world.send(failure)
    phone = phone_for(world)
    world.send({"type": "job.started", "job": "Backup"})
    world.wait(5)
    assert phone.titles() == []
    for _ in range(2):
        world.send(failure)
        world.wait(5)
        assert len(phone.received) == 1


def test_approvals_that_are_asked_together_are_one_alert_and_a_later_one_is_another(world):
    phone, turn = phone_for(world), world.ask(approval_seconds=5)
    for keys, alerts in (("abc", 1), ("d", 2)):
        for key in keys:
            turn.send("subagent.spawned", subagent=key, task="Dig")
            turn.send("waiting", on="approval", subagent=key)
        world.wait(12)
        assert len(phone.received) == alerts


def test_a_loop_that_turns_into_an_error_is_followed_to_its_end(world):
    phone, turn = phone_for(world), world.ask(loop_calls=2)
    turn.tool(args={"path": "a"}), turn.tool(args={"path": "a"})
    world.wait(5)
    world.ask().send("turn.finished", outcome="error")
    turn.send("turn.finished", outcome="error")
    world.wait(5)
    turn.send("turn.started")
    turn.tool(args={"path": "b"})
    world.wait(5)
    assert phone.titles()[1:] == ["The agent stopped with an error", "Resolved: The agent stopped with an error"]


def test_a_missed_job_that_then_fails_is_followed_to_its_end(world):
    phone = phone_for(world, kinds=["job.missed"])
    world.send({"type": "job.scheduled", "job": "Backup", "name": "Backup", "every": 600, "grace": 10})
    world.wait(660)
    run_job(world), run_job(world, ok=True)
    assert phone.titles() == ["Backup did not start when it was due", "Resolved: Backup failed"]


def test_a_lost_message_that_becomes_a_lost_answer_is_followed_to_its_end(world):
    phone, turn = phone_for(world, kinds=["delivery.failed"]), world.ask()
    turn.send("reply.reported", text="Here.", reply="r", outcome="failed")
    world.wait(5)
    turn.send("turn.finished", outcome="ok")
    world.wait(5)
    turn.send("reply.reported", text="Here.", reply="r", outcome="delivered", message="1")
    world.wait(5)
    assert [alert["type"] for alert in phone.received] == ["failure", "success"]


def test_a_kind_that_is_taken_off_a_target_sends_no_more_reminders(world):
    phone = phone_for(world)
    run_job(world)
    world.configure(phone.path, kinds=["source.down"])
    world.be_down_for(16 * 60)
    world.wait(5)
    assert phone.titles() == ["Backup failed"]


def test_by_default_only_what_needs_a_person_and_nothing_old(world):
    run_job(world)
    phone = phone_for(world)
    world.ask(stall_seconds=1)
    world.ask().send("turn.finished", outcome="error")
    looping = world.ask(loop_calls=2)
    looping.tool(args={"path": "a"}), looping.tool(args={"path": "a"})
    world.wait(6)
    assert phone.titles() == ["The agent keeps repeating the same step and may be stuck"]


def test_lost_answers_with_one_cause_are_one_alert_that_quotes_only_what_it_may(world):
    phones = {quotes: phone_for(world, quotes=quotes) for quotes in ("none", "shared", "all")}
    lose_answer(world, "In the open")
    lose_answer(world, "Not shared", share_text=False)
    world.wait(5)
    quoted = {}
    for quotes, phone in phones.items():
        (alert,) = phone.received
        assert "2 incidents" in alert["message"]
        quoted[quotes] = [text for text in ("In the open", "Not shared") if text in str(alert)]
    assert quoted == {"none": [], "shared": ["In the open"], "all": ["In the open", "Not shared"]}
    assert not Alert.objects.exclude(body="")
    for words in ("#room", "Missing Permissions"):
        assert words in str(phones["all"].received) and words not in str(phones["none"].received)


def test_a_lost_notice_of_ours_is_no_alert_by_default(world):
    phone, turn = phone_for(world), world.ask()
    world.discord.faults.append(Fault(turn.channel, 403, times=1e9))
    turn.send("turn.finished", outcome="error")
    world.wait(10)
    assert world.get("/incidents", kind="delivery.failed")["results"] and phone.titles() == []


def test_an_alert_that_waits_does_not_quote_someone_who_was_forgotten(world):
    phone = phone_for(world, quotes="all")
    phone.status = 503
    lose_answer(world, fields={"sender": "7"})
    world.wait(4)
    forgetting.forget(forgetting.Person("discord", "7"))
    phone.status = 200
    world.wait(6)
    assert len(phone.received) == 1 and "private matter" not in str(phone.received)


def test_an_alert_that_waits_does_not_quote_once_its_target_may_not(world):
    phone = phone_for(world, quotes="all")
    phone.status = 503
    lose_answer(world)
    world.wait(4)
    world.configure(phone.path, quotes="none")
    phone.status = 200
    world.wait(6)
    assert len(phone.received) == 1 and "private matter" not in str(phone.received)


def test_reminders_stop_at_an_acknowledgement_and_handling_is_no_recovery(world):
    phone = phone_for(world)
    run_job(world)
    world.be_down_for(16 * 60)
    assert set_state(world, "acknowledged").json()["state"] == "acknowledged"
    world.be_down_for(2 * 3600)
    set_state(world, "resolved")
    world.wait(5)
    assert phone.titles() == ["Backup failed", "Still open: Backup failed"]
    assert set_state(world, "acknowledged").status_code == 409


def test_a_loss_just_after_the_last_was_handled_is_told_at_once(world):
    phone = phone_for(world)
    lose_answer(world)
    world.wait(5)
    set_state(world, "resolved")
    lose_answer(world)
    world.wait(5)
    assert phone.titles() == ["The answer could not be delivered"] * 2


def test_a_job_can_wait_for_several_failures(world):
    phone = phone_for(world)
    run_job(world, ok=True)
    job = f"/jobs/{world.get('/jobs')['results'][0]['id']}"
    assert world.admin.patch(job, json={"alert_after": 0}).status_code == 400
    assert world.admin.patch(job, json={"alert_after": 2}).json()["alert_after"] == 2
    for ok in (False, True, False):
        run_job(world, ok)
    assert phone.titles() == []
    run_job(world)
    assert phone.titles() == ["Backup failed"]


def test_a_recovery_is_sent_though_late_reports_have_lowered_the_count_of_failures(world):
    phone = phone_for(world)
    run_job(world)
    world.configure(f"/jobs/{world.get('/jobs')['results'][0]['id']}", alert_after=2)
    between = world.clock.now().isoformat()
    run_job(world)
    world.send({"type": "job.finished", "job": world.get("/jobs")["results"][0]["key"], "ok": True, "at": between})
    run_job(world, ok=True)
    world.wait(700)
    assert phone.titles()[-1] == "Resolved: Backup failed"


def test_alerts_outlast_an_outage_and_a_restart_and_keep_their_order(world, caplog):
    caplog.set_level(logging.DEBUG)
    phone = phone_for(world)
    phone.status = 503
    run_job(world)
    run_job(world, ok=True)
    assert "503" in world.get(phone.path)["last_error"]
    phone.status = 200
    world.be_down_for(3600)
    world.wait(3)
    assert phone.titles() == ["Backup failed", "Resolved: Backup failed"]
    assert world.get(phone.path)["last_error"] == ""
    assert "s3cret" not in caplog.text + str([world.get("/alerts"), world.get(phone.path)])


def test_a_target_that_is_down_gathers_no_reminders_and_an_alert_is_given_up_after_a_day(world):
    phone = phone_for(world)
    phone.status = 503
    run_job(world)
    world.wait(2 * 3600)
    assert Alert.objects.count() == 1
    set_state(world, "acknowledged")
    world.be_down_for(86400)
    world.wait(3)
    assert list(Alert.objects.values_list("due_at", "sent_at", "body")) == [(None, None, "")]


def test_turning_a_target_off_drops_what_waits_for_it(world):
    phone = phone_for(world)
    phone.status = 503
    run_job(world)
    world.configure(phone.path, enabled=False, url=world.get(phone.path)["url"])
    phone.status = 200
    world.configure(phone.path, enabled=True)
    world.wait(60)
    assert phone.titles() == [] and AlertTarget.objects.get().url == phone.url


def test_a_cause_is_remembered_while_it_lasts_and_no_longer(world):
    phone = phone_for(world, kinds=["job.failed", "turn.timeout"])
    run_job(world)
    set_state(world, "acknowledged")
    turn = world.ask(stall_seconds=1)
    world.wait(5)
    set_state(world, "acknowledged")
    world.wait(5)
    world.send(BEAT)  # its death gives the stall another cause
    world.wait(7)
    turn.send("turn.finished", outcome="cancelled")
    world.send(SETTLED)
    world.wait(4500)
    assert AlertGroup.objects.count() == 1
    run_job(world, ok=True)
    assert phone.titles()[-1] == "Resolved: Backup failed"


def test_trouble_that_came_and_went_while_the_workers_were_dead_is_still_told(world):
    phone = phone_for(world)
    world.working = False
    run_job(world)
    run_job(world, ok=True)
    world.be_down_for(1)
    world.wait(6)
    assert phone.titles() == ["Backup failed", "Resolved: Backup failed"]


def test_a_test_gives_the_real_result(world):
    phone, elsewhere = phone_for(world), Phone()
    assert world.admin.post(f"{phone.path}/test").json()["ok"] and len(phone.received) == 1
    phone.status, phone.headers = 307, {"Location": f"http://127.0.0.1:{elsewhere.port}/"}
    failed = world.admin.post(f"{phone.path}/test")
    assert (failed.status_code, "307" in failed.json()["detail"], elsewhere.received) == (424, True, [])
    assert world.client("read").post(f"{phone.path}/test").status_code == 403


def test_a_result_never_quotes_the_url():
    phone = Phone()
    phone.status = 403
    error = client.send(f"ntfy://127.0.0.1:{phone.port}/s3cret-topic?mode=private", "Title", "Body")
    assert "403" in error and "s3cret" not in error


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"url": "nonsense://s3cret"}, "url"),
        ({"url": "s3cret"}, "url"),
        ({"url": "json://127.0.0.1/s3cret\njson://127.0.0.1/"}, "url"),
        ({"kinds": ["turn.started"]}, "kinds"),
        ({"time_zone": "Mars/Olympus"}, "time_zone"),
    ],
)
def test_bad_input_is_named_and_not_quoted(world, fields, named):
    refused = world.admin.post("/alerts", json={"url": "json://127.0.0.1/", **fields})
    assert refused.status_code == 400 and named in refused.json()["detail"] and "s3cret" not in refused.text


def test_a_barred_address_is_refused_when_saved_and_when_a_name_leads_to_it(monkeypatch):
    phone = Phone()
    monkeypatch.setattr(addresses, "is_link_local", lambda host: host in ("127.0.0.1", "::1"))
    for host in ("127.0.0.1", "2130706433"):
        with pytest.raises(ValueError, match="link-local"):
            client.checked_url(f"json://{host}:{phone.port}/")
    by_name = client.checked_url(f"json://localhost:{phone.port}/")
    assert "link-local" in client.send(by_name, "Title", "Body") and phone.received == []


def test_the_digest_comes_at_its_hour(world):
    phone = phone_for(world, kinds=["spend.high"], digest="daily", time_zone="Asia/Tokyo", quotes="shared")
    due_at = AlertTarget.objects.get().digest_due_at
    assert (due_at.hour, due_at.minute) == (23, 0)
    world.be_down_for(max(0, (due_at - world.clock.now()).total_seconds() - 20))
    answered = world.ask()
    answered.send("usage", model="any", input_tokens=1, output_tokens=1, cost=1.5)
    answered.answer()
    lose_answer(world, "Where is the report", fields={"sender_name": "Ada"})
    world.wait(30)
    (digest,) = phone.received
    for words in ("2 requests (1 answered)", "$1.50", "1 × turn undelivered", "Ada asked “Where is the report"):
        assert words in digest["message"]
    assert AlertTarget.objects.get().digest_due_at == due_at + timedelta(days=1)


def test_the_digest_counts_those_whom_a_dead_source_owes_an_answer(world):
    phone = phone_for(world, kinds=["spend.high"], digest="daily")
    world.be_down_for(max(0, (AlertTarget.objects.get().digest_due_at - world.clock.now()).total_seconds() - 20))
    world.ask()
    world.send(BEAT)
    world.wait(30)
    assert "Still owed an answer: 1 request.\n- The agent went offline" in phone.received[0]["message"]


def test_a_late_digest_covers_the_day_that_it_was_due_for(world):
    phone = phone_for(world, kinds=["spend.high"], digest="daily")
    world.ask().answer()
    world.be_down_for(2 * 86400)
    world.wait(5)
    (digest,) = phone.received
    assert "1 request (1 answered)" in digest["message"]


def test_starting_does_not_load_apprise(tmp_path):
    code = (
        "import sys; from openclaw_web import startup; startup.load_django(); import openclaw_web.urls;"
        "assert 'feed.api.alerts' in sys.modules and 'apprise' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], env={"OPENCLAW_WEB_HOME": str(tmp_path)}, check=True)
