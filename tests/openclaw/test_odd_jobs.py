"""Jobs whose schedules are beyond what events can say."""

import pytest

from lifecycle.models import Job

DAY_MS = 86_400_000


def list_jobs(world, *jobs, seq=1):
    record = {"hook": "jobs", "seq": seq, "at": round(world.clock.time() * 1000), "jobs": jobs}
    world.ingest.post("/openclaw/records", json={"boot": "b", "records": [record]}).raise_for_status()
    return set(Job.objects.filter(removed=False).values_list("key", flat=True))


@pytest.mark.parametrize(
    "odd",
    [
        *({"every_ms": every} for every in (730 * DAY_MS, 1e17, 1e300, 1, 1000.5, -5)),
        *({"cron": "0 * * * *", "stagger_ms": stagger} for stagger in (1e17, 1e300, -1e17)),
        {"cron": "0 * * * *", "tz": "Mars/Base"},
        {"cron": "0 * * * *", "next_run": 31_000_000_000_000},
    ],
    ids=str,
)
def test_an_odd_schedule_is_bounded_and_the_job_is_watched(world, odd):
    next_run = round(world.clock.time() * 1000) + DAY_MS
    jobs = {"id": "before"}, {"id": "odd", "next_run": next_run, **odd}, {"id": "after"}
    assert list_jobs(world, *jobs) == {"before", "odd", "after"}
    assert Job.objects.get(key="odd").next_due


@pytest.mark.parametrize(
    ("odd", "field"),
    [
        ({"next_run": 1e17}, "next_run"),
        ({"next_run": 5}, "anchor"),
        ({"every_ms": "x"}, "every_ms"),
        ({"id": ""}, "job"),
    ],
)
def test_a_job_that_makes_no_sense_is_skipped_by_name_and_costs_no_other(world, caplog, odd, field):
    odd = {"id": "odd", **odd}
    assert list_jobs(world, {"id": "before"}, odd, {"id": "after"}) == {"before", "after"}
    assert f"job {odd['id']!r}: {field}: " in caplog.text
    assert list_jobs(world, {"id": "other"}, seq=2) == {"other"}
