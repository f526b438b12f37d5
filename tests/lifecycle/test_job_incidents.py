from datetime import timedelta
from importlib import import_module
from itertools import permutations
from random import Random

import pytest
from django.apps import apps

from lifecycle.ledger import incidents
from lifecycle.models import Activity, Incident, Job
from tests.lifecycle.incident_stories import BEAT, JOB, run_job, story


def test_a_jobs_failures_in_a_row_are_one_incident(world):
    run_job(world, ok=False), run_job(world, ok=False)
    assert Incident.objects.get().occurrences == 2
    incidents.mark_handled(Incident.objects.all(), world.clock.now())
    world.send(JOB, {"type": "job.started", "job": "backup"})
    assert story() == [("job.failed", "handled")]
    run_job(world, ok=False)
    run_job(world, ok=True, delivery="failed")
    run_job(world, ok=True)
    assert story() == [("job.failed", "handled"), ("job.failed", "recovered"), ("delivery.failed", "")]


def report_earlier_run(world, minutes, ok):
    at = world.clock.now() - timedelta(minutes=minutes)
    world.send({"type": "job.finished", "job": "backup", "ok": ok, "at": at.isoformat()})


def test_a_late_report_of_an_earlier_failure_does_not_bring_back_a_handled_incident(world):
    run_job(world, ok=False)
    incidents.mark_handled(Incident.objects.all(), world.clock.now())
    report_earlier_run(world, 60, ok=False)
    assert story() == [("job.failed", "handled")]


def test_a_failure_that_is_reported_after_we_gave_up_on_a_run_is_news(world):
    world.send({"type": "job.started", "job": "backup"})
    world.wait(2 * 3600)
    incidents.mark_handled(Incident.objects.all(), world.clock.now())
    world.send({"type": "job.finished", "job": "backup", "ok": False})
    assert story() == [("job.failed", "handled"), ("job.failed", "")]


@pytest.mark.parametrize(
    ("act", "expected"),
    [
        (incidents.mark_handled, [("job.failed", "handled"), ("job.missed", "recovered")]),
        (incidents.acknowledge, [("job.failed", "superseded"), ("job.missed", "superseded"), ("job.failed", "")]),
    ],
)
def test_a_withdrawn_miss_brings_back_the_failure_before_it_unless_that_was_handled(world, act, expected):
    world.send(JOB)
    due = world.clock.now() + timedelta(seconds=600)
    run_job(world, ok=False)
    act(Incident.objects.all(), world.clock.now())
    world.wait(700)
    world.send({"type": "job.started", "job": "backup", "at": due.isoformat()})
    assert story() == expected


def test_a_skipped_run_is_no_recovery_from_a_failure(world):
    world.send(JOB)
    run_job(world, ok=False), run_job(world, ok=True, skipped=True)
    assert story() == [("job.failed", "")]
    assert world.get("/jobs")["results"][0]["state"] == "skipped"
    assert Activity.objects.latest("pk").headline == "Backup skipped its run"
    world.wait(700)
    run_job(world, ok=True, skipped=True)
    assert story() == [("job.failed", "superseded"), ("job.missed", "recovered"), ("job.failed", "")]
    Job.objects.get().runs.exclude(state="skipped").delete()  # as retention does
    run_job(world, ok=True, skipped=True)
    assert story()[-1] == ("job.failed", "")


def test_a_skip_with_no_start_is_not_the_end_of_a_run_that_we_gave_up_on(world):
    world.send({"type": "job.started", "job": "backup"})
    world.wait(2 * 3600)
    world.send({"type": "job.finished", "job": "backup", "ok": True, "skipped": True})
    assert [run.state for run in Job.objects.get().runs.all()] == ["skipped", "failed"]
    assert story() == [("job.failed", "")]


def test_a_skipped_run_does_not_bring_back_the_failure_before_a_handled_miss(world):
    world.send(JOB)
    run_job(world, ok=False)
    world.wait(700)
    incidents.mark_handled(Incident.objects.all(), world.clock.now())
    run_job(world, ok=True, skipped=True)
    assert story() == [("job.failed", "superseded"), ("job.missed", "handled")]


def test_three_runs_get_their_own_starts_and_ends_in_any_order(world):
    times = [world.clock.now() - timedelta(minutes=9 - n) for n in range(6)]
    reports = [{"type": "job.started"}, {"type": "job.finished", "ok": True}] * 3
    dated = [{**report, "at": at.isoformat()} for report, at in zip(reports, times, strict=True)]
    for key, order in enumerate(Random(1).sample(list(permutations(dated)), 60)):
        world.send(*[{**report, "job": str(key)} for report in order])
    for job in Job.objects.all():
        assert [at for run in job.runs.reverse() for at in (run.started_at, run.finished_at)] == times


def test_a_skipped_run_ends_a_series_of_misses(world):
    world.send(JOB)
    world.wait(700)
    run_job(world, ok=True, skipped=True)
    world.wait(700)
    assert story() == [("job.missed", "recovered"), ("job.missed", "")]
    assert Incident.objects.latest("pk").occurrences == 1


def test_each_of_two_overlapping_runs_can_open_an_incident(world):
    world.send(*[{"type": "job.started", "job": "backup"}] * 2)
    for _ in range(2):
        incidents.mark_handled(Incident.objects.all(), world.clock.now())
        world.send({"type": "job.finished", "job": "backup", "ok": False})
    assert story() == [("job.failed", "handled"), ("job.failed", "")]


def test_an_upgrade_keeps_a_handled_failure_handled_and_still_reports_the_run_that_was_going(world):
    run_job(world, ok=False)
    incidents.mark_handled(Incident.objects.all(), world.clock.now())
    world.send({"type": "job.started", "job": "backup"})
    Job.objects.get().runs.update(has_incident=False)
    import_module("lifecycle.migrations.0024_skipped_runs").mark_known_runs(apps, None)
    world.send({**JOB, "every": 86400})
    assert story() == [("job.failed", "handled")]
    world.wait(2 * 3600)
    assert story() == [("job.failed", "handled"), ("job.failed", "")]


@pytest.mark.parametrize(("was_killed", "states"), [(False, ["failed", "ok"]), (True, ["ok", "failed", "failed"])])
def test_the_late_success_of_a_slow_run_is_no_recovery_from_a_later_failure(world, was_killed, states):
    world.send({**BEAT, "every": 86400}, {"type": "job.started", "job": "backup"})
    world.send({**BEAT, "every": 86400, "boot": "two" if was_killed else "one"})
    world.wait(2 * 3600)
    run_job(world, ok=False)
    world.send({"type": "job.finished", "job": "backup", "ok": True})
    assert [run.state for run in Job.objects.get().runs.all()] == states
    assert story() == [("job.failed", "recovered" if was_killed else "")]


@pytest.mark.parametrize("second_is_ok", [True, False])
def test_two_runs_give_the_same_states_and_incident_in_any_order(world, second_is_ok):
    reports = [
        {"type": "job.started"},
        {"type": "job.finished", "ok": not second_is_ok},
        {"type": "job.started"},
        {"type": "job.finished", "ok": second_is_ok},
    ]
    dated = [
        {**each, "at": (world.clock.now() - timedelta(minutes=9 - n)).isoformat()} for n, each in enumerate(reports)
    ]
    for key, order in enumerate(permutations(dated)):
        world.send(*[{**report, "job": str(key)} for report in order])
    for job in Job.objects.all():
        assert [run.state for run in job.runs.all()] == (["ok", "failed"] if second_is_ok else ["failed", "ok"])
        assert incidents.unresolved(job=job).exists() != second_is_ok


def test_the_late_end_of_a_run_that_we_gave_up_on_gives_its_incident_the_cause(world):
    world.send({"type": "job.started", "job": "backup"})
    world.wait(2 * 3600)
    world.send({"type": "job.finished", "job": "backup", "ok": False, "summary": "Disk full"})
    assert (Incident.objects.get().detail, Incident.objects.get().occurrences) == ("Disk full", 1)


def test_late_reports_correct_the_count_of_failures_and_announce_no_recovery(world):
    run_job(world, ok=False)
    report_earlier_run(world, 60, ok=False)
    assert Incident.objects.get().occurrences == 2
    report_earlier_run(world, 30, ok=True)
    assert (story(), Incident.objects.get().occurrences) == ([("job.failed", "")], 1)
    assert Activity.objects.latest("pk").headline == "backup finished"


@pytest.mark.parametrize(
    ("event", "resolution"),
    [
        ({"type": "job.started", "job": "backup"}, "recovered"),
        ({"type": "job.removed", "job": "backup"}, "handled"),
        ({**JOB, "enabled": False}, "handled"),
    ],
)
def test_a_missed_job_ends_when_it_starts_or_is_no_longer_expected(world, event, resolution):
    world.send(JOB)
    world.wait(640)
    world.send(event)
    assert story() == [("job.missed", resolution)]
