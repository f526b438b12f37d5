from datetime import UTC, datetime, timedelta

import pytest

from lifecycle.ledger import jobs
from lifecycle.models import Activity, JobRun

HOUR, DAY = 3600, 86400


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def job(world):
    (only,) = world.get("/jobs")["results"]
    return only


def states():
    return [run.state for run in JobRun.objects.reverse()]


def headlines():
    return [item.headline for item in Activity.objects.exclude(kind="job.started").order_by("pk")]


def report(world, type_, moment=None, **fields):
    world.send({"type": f"job.{type_}", "job": "j", "at": moment and moment.isoformat(), **fields})


def schedule_soon(world, **fields):
    """Schedule a job that is first due in a minute, and return that time."""
    due = world.clock.moment + timedelta(seconds=60)
    schedule(world, anchor=due.isoformat(), **fields)
    return due


def schedule(world, **fields):
    world.send({"type": "job.scheduled", "job": "j", "name": "Report", **fields})


def run(world, ok=True, **fields):
    world.send({"type": "job.started", "job": "j"}, {"type": "job.finished", "job": "j", "ok": ok, **fields})


def test_a_run_missed_across_a_clock_change_is_one_alert_then_one_recovery(world):
    world.clock.moment = at("2026-03-07T18:00")
    schedule(world, cron="0 12 * * *", tz="America/Toronto")
    world.wait((at("2026-03-08T16:04:55") - world.clock.moment).total_seconds())
    assert world.activity() == []
    world.wait(10)
    assert world.activity() == ["job.missed"]
    world.wait(3 * 86400)
    assert (job(world)["state"], job(world)["next_due"]) == ("missed", "2026-03-12T16:00:00Z")
    run(world)
    run(world)
    assert headlines() == ["Report did not start when it was due", "Report recovered", "Report finished"]


def test_announcing_a_job_again_does_not_hide_a_missed_run(world):
    for _ in range(4):
        schedule(world, every=60, grace=10)
        world.wait(20)
    assert world.activity() == ["job.missed"]


@pytest.mark.parametrize("ending", [{"type": "job.removed"}, {"type": "job.scheduled", "every": 60, "enabled": False}])
def test_a_removed_or_disabled_job_raises_no_alarm(world, ending):
    schedule(world, every=60)
    world.send({"job": "j", "name": "Report", **ending})
    world.wait(3600)
    assert world.activity() == []


def test_a_one_off_job_that_starts_a_little_early_raises_no_alarm(world):
    schedule(world, anchor=(world.clock.moment + timedelta(seconds=60)).isoformat())
    world.wait(58)
    run(world)
    world.wait(3600)
    assert (world.activity(), job(world)["next_due"]) == (["job.started", "job.finished"], None)


def test_a_run_that_outlasts_its_period_is_not_a_missed_one(world):
    schedule(world, cron="* * * * *", grace=30)
    world.send({"type": "job.started", "job": "j"})
    world.wait(600)
    world.send({"type": "job.finished", "job": "j", "ok": True})
    world.wait(20)
    assert "job.missed" not in world.activity()


def test_an_end_that_overtakes_its_start_is_one_run(world):
    world.send({"type": "job.finished", "job": "j", "ok": False}, {"type": "job.started", "job": "j"})
    assert (job(world)["state"], states()) == ("failed", ["failed"])


@pytest.mark.parametrize(
    ("reported", "delivery"),
    [
        ({"delivery": "delivered"}, "unknown"),
        ({"delivery": "failed"}, "failed"),
        ({"delivery": "delivered", "message": "1"}, "delivered"),
    ],
)
def test_work_and_delivery_are_separate_facts(world, reported, delivery):
    run(world, **reported)
    assert list(JobRun.objects.values_list("state", "delivery")) == [("ok", delivery)]


@pytest.mark.parametrize("every", [DAY, None])
@pytest.mark.parametrize("pause", [{"enabled": False}, {"type": "job.removed"}])
def test_a_missed_job_stays_missed_through_a_pause(world, pause, every):
    due = schedule_soon(world, every=every)
    world.wait(400)
    schedule(world, anchor=due.isoformat(), every=every, **pause)
    schedule(world, anchor=due.isoformat(), every=every)
    assert job(world)["state"] == "missed" and world.get("/status")["jobs"]["missed"] == 1
    assert [len(world.get("/jobs", state=state)["results"]) for state in ("missed", "ok")] == [1, 0]


@pytest.mark.parametrize("every", [60, 7 * DAY, None])
def test_a_run_that_hangs_fails_and_its_late_end_corrects_that(world, every):
    schedule_soon(world, every=every)
    world.wait(60)
    report(world, "started")
    world.wait(HOUR + 290)
    assert states() == ["running"]
    world.wait(20)
    assert (states(), headlines()) == (["failed"], ["Report did not finish"])
    assert job(world)["runs"][0]["summary"] == "It had not reported its end after 1h 5m."
    world.wait(HOUR)
    assert ("missed" in states()) == (every == 60)
    report(world, "finished", ok=True)
    assert states() == ["ok"]


def test_a_job_that_takes_hours_is_given_hours(world):
    for _ in range(2):
        report(world, "started")
        world.wait(3 * HOUR)
        report(world, "finished", ok=True)
    assert headlines() == ["j did not finish", "j finished", "j finished"]


def test_a_hung_run_fails_behind_a_later_one_without_changing_the_jobs_state(world):
    report(world, "started")
    world.wait(60)
    run(world)
    world.wait(2 * HOUR)
    assert (states(), job(world)["state"]) == (["failed", "ok"], "ok")


def test_the_run_of_a_removed_job_ends_without_an_alarm(world):
    report(world, "started")
    report(world, "removed")
    world.wait(2 * HOUR)
    assert (states(), headlines()) == (["failed"], [])


@pytest.mark.parametrize("offset", [-5, 0, 290])
@pytest.mark.parametrize("order", [("started", "finished"), ("finished", "started"), ("finished",)])
@pytest.mark.parametrize("every", [DAY, None])
def test_a_run_that_was_on_time_but_is_reported_late_withdraws_its_miss(world, every, order, offset):
    start = schedule_soon(world, every=every) + timedelta(seconds=offset)
    world.wait(HOUR)
    assert states() == ["missed"]
    for type_ in order:
        report(world, type_, start + timedelta(seconds=2 * (type_ == "finished")), ok=True)
    assert (states(), headlines()[1:]) == (["ok"], ["Report finished"])


def test_a_run_that_really_was_late_keeps_its_miss(world):
    due = schedule_soon(world, every=DAY)
    world.wait(HOUR)
    report(world, "finished", due + timedelta(seconds=400), ok=True)
    assert (states(), headlines()[1:]) == (["missed", "ok"], ["Report recovered"])


def test_a_late_report_hides_no_other_miss(world):
    due = schedule_soon(world, every=HOUR)
    world.wait(3 * HOUR + 120)  # three are missed, and the fourth is within its grace
    report(world, "started", due + timedelta(hours=1))
    report(world, "finished", due + timedelta(hours=1, seconds=5), ok=True)
    world.wait(300)
    assert (states(), job(world)["state"]) == (["missed", "ok", "missed", "missed"], "missed")


@pytest.mark.parametrize("fields", [{"cron": "* * * * *"}, {"every": 60}])
def test_forty_misses_are_forty_runs_and_one_alert(world, fields):
    world.clock.moment = at("2026-05-01T12:00")
    schedule(world, **fields)
    world.wait(40 * 60 + 310)
    assert (states(), world.activity()) == (["missed"] * 40, ["job.missed"])


def test_only_the_latest_misses_in_a_row_are_kept(world, monkeypatch):
    monkeypatch.setattr(jobs, "MISSES_KEPT", 5)
    schedule(world, every=0.1, grace=1)
    run(world)
    world.wait(DAY)
    assert (states(), world.activity().count("job.missed")) == (["ok"] + ["missed"] * 5, 1)


@pytest.mark.parametrize("skew", [-600, -20, 20, 600])
@pytest.mark.parametrize("fields", [{"cron": "* * * * *"}, {"every": 60}])
def test_a_skewed_clock_raises_no_alarm(world, fields, skew):
    world.clock.moment = at("2026-05-01T12:00") - timedelta(seconds=skew)
    schedule(world, grace=30, **fields)
    for _ in range(4):
        for type_ in ("started", "finished"):
            report(world, type_, world.clock.now() + timedelta(seconds=skew), ok=True)
        world.wait(60)
    assert states() == ["ok"] * 4


def test_a_backlog_after_our_outage_raises_no_alarm(world):
    due = schedule_soon(world, every=600)
    world.be_down_for(HOUR)
    schedule(world, anchor=due.isoformat(), every=600)
    for number in range(6):
        world.wait(1)
        report(world, "finished", due + timedelta(seconds=600 * number + 5), ok=True)
    world.wait(60)
    assert states() == ["ok"] * 6 and "job.missed" not in world.activity()


def boot(world, name):
    world.send({"type": "heartbeat", "every": DAY, "boot": name})


@pytest.mark.parametrize(
    ("second_boot", "ends", "expected"), [("b", False, "failed"), ("b", True, "ok"), ("a", False, "running")]
)
def test_a_restart_fails_a_run_unless_its_end_was_on_the_way(world, second_boot, ends, expected):
    boot(world, "a")
    report(world, "started")
    boot(world, second_boot)
    world.wait(1)
    if ends:
        report(world, "finished", ok=True)
    world.wait(10)
    assert states() == [expected] and world.activity().count("job.failed") == (expected == "failed")
    assert ("restarted" in job(world)["runs"][0]["summary"]) == (expected == "failed")


def test_a_restart_spares_later_runs_and_other_sources(world):
    world.send({"type": "job.started", "job": "other"}, via=world.client("ingest"))
    boot(world, "a")
    boot(world, "b")
    report(world, "started")
    world.wait(60)
    assert states() == ["running", "running"]


@pytest.mark.parametrize(("every", "status"), [(730 * DAY, 202), (1e17, 400), (0.01, 400)])
def test_a_period_of_years_is_taken_and_an_absurd_one_is_refused(world, every, status):
    event = {"id": "1", "type": "job.scheduled", "job": "j", "name": "Report", "every": every}
    response = world.ingest.post("/events", json={"events": [event]})
    assert response.status_code == status and ("every" in response.text) == (status == 400)


def test_an_end_that_overtakes_its_start_is_not_left_with_the_run_before(world):
    def event(type_, ago, **fields):
        return {"type": type_, "job": "j", "at": (world.clock.now() - timedelta(seconds=ago)).isoformat(), **fields}

    world.send(event("job.started", 100), event("job.finished", 10, ok=True, summary="second"))
    world.send(event("job.started", 20), event("job.finished", 90, ok=True, summary="first"))
    [job] = world.get("/jobs")["results"]
    assert [(run["state"], run["summary"]) for run in job["runs"]] == [("ok", "second"), ("ok", "first")]


@pytest.mark.parametrize(
    ("batch", "expected"),
    [
        ("a run b", "failed"),
        ("run a b", "failed"),
        ("a b run", "running"),
        ("b run b", "running"),
        ("run b", "running"),
    ],
)
def test_a_batch_that_spans_a_restart_fails_only_the_earlier_processes_runs(world, batch, expected):
    events = {name: {"type": "heartbeat", "every": DAY, "boot": name} for name in "ab"}
    events["run"] = {"type": "job.started", "job": "j"}
    boot(world, "a")
    world.send(*(events[name] for name in batch.split()))
    world.wait(10)
    assert states() == [expected]


def test_a_late_heartbeat_fails_no_run_of_the_new_process(world):
    boot(world, "a")
    report(world, "started", world.clock.now())
    late = {"type": "heartbeat", "every": DAY, "boot": "b", "at": world.clock.now().isoformat()}
    report(world, "started", world.clock.now())
    world.send(late)
    world.wait(10)
    assert states() == ["failed", "running"]


@pytest.mark.parametrize(
    ("change", "misses"),
    [
        ({"enabled": False}, 1),
        ({"type": "job.removed"}, 1),
        ({"cron": "0 9 * * *"}, 1),
        ({"cron": "0 */2 * * *"}, 2),
        ({}, 3),
    ],
)
def test_a_change_that_is_reported_late_withdraws_the_misses_that_were_no_longer_due(world, change, misses):
    world.clock.moment = at("2026-05-01T12:30")
    schedule(world, cron="0 * * * *")
    world.wait(3 * HOUR)
    schedule(world, **{"cron": "0 * * * *", "at": "2026-05-01T13:30:00Z", **change})
    assert states() == ["missed"] * misses
