from datetime import UTC, datetime, timedelta

import pytest

from lifecycle.core.schedules import Schedule
from lifecycle.models import Activity, Job


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def schedule(world, **fields):
    world.send({"type": "job.scheduled", "job": "j", "name": "Report", **fields})


def run(world, ok=True, **fields):
    world.send({"type": "job.started", "job": "j"}, {"type": "job.finished", "job": "j", "ok": ok, **fields})


@pytest.mark.parametrize(
    ("plan", "after", "expected"),
    [
        (Schedule("0 12 * * *", "America/Toronto"), "2026-03-07T17:00", "2026-03-08T16:00"),
        (Schedule("0 12 * * *", "America/Toronto"), "2026-10-31T16:00", "2026-11-01T17:00"),
        (Schedule("30 1 * * *", "America/Toronto"), "2026-11-01T05:30", "2026-11-02T06:30"),
        (Schedule("15 0 12 * * *"), "2026-01-01T00:00", "2026-01-01T12:00:15"),
        (Schedule("@daily"), "2026-01-01T00:00", "2026-01-02T00:00"),
        (Schedule(every=60), "2026-01-01T00:00:10", "2026-01-01T00:01:10"),
        (Schedule(every=60, anchor=at("2025-01-01T00:00")), "2026-01-01T00:00:10", "2026-01-01T00:01"),
        (Schedule(anchor=at("2026-06-01T00:00")), "2026-01-01T00:00", "2026-06-01T00:00"),
        (Schedule(anchor=at("2025-06-01T00:00")), "2026-01-01T00:00", None),
    ],
)
def test_the_next_due_time(plan, after, expected):
    assert plan.next_after(at(after)) == (expected and at(expected))


def test_a_run_missed_across_a_clock_change_is_one_alert_then_one_recovery(world):
    world.clock.moment = at("2026-03-07T18:00")
    schedule(world, cron="0 12 * * *", tz="America/Toronto")
    world.wait((at("2026-03-08T16:04:55") - world.clock.moment).total_seconds())
    assert world.activity() == []
    world.wait(10)
    assert world.activity() == ["job.missed"]
    world.wait(3 * 86400)
    assert Job.objects.get().state == "missed" and Job.objects.get().next_due > world.clock.moment
    run(world)
    run(world)
    headlines = [item.headline for item in Activity.objects.exclude(kind="job.started").order_by("pk")]
    assert headlines == ["Report did not start when it was due", "Report recovered", "Report finished"]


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
    assert (world.activity(), Job.objects.get().next_due) == (["job.started", "job.finished"], None)


def test_a_run_that_outlasts_its_period_is_not_a_missed_one(world):
    schedule(world, cron="* * * * *", grace=30)
    world.send({"type": "job.started", "job": "j"})
    world.wait(600)
    world.send({"type": "job.finished", "job": "j", "ok": True})
    world.wait(20)
    assert "job.missed" not in world.activity()


def test_an_end_that_overtakes_its_start_is_one_run(world):
    world.send({"type": "job.finished", "job": "j", "ok": False}, {"type": "job.started", "job": "j"})
    assert (Job.objects.get().state, Job.objects.get().runs.count()) == ("failed", 1)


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
    assert list(Job.objects.get().runs.values_list("state", "delivery")) == [("ok", delivery)]
