from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lifecycle.core.schedules import Schedule

BERLIN, TORONTO = "Europe/Berlin", "America/Toronto"


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("plan", "after", "expected"),
    [
        (Schedule("0 12 * * *", TORONTO), "2026-03-07T17:00", "2026-03-08T16:00"),
        (Schedule("0 12 * * *", TORONTO), "2026-10-31T16:00", "2026-11-01T17:00"),
        (Schedule("30 1 * * *", TORONTO), "2026-11-01T05:30", "2026-11-02T06:30"),
        (Schedule("30 1 * * *", TORONTO), "2026-11-01T06:10", "2026-11-02T06:30"),  # asked in the repeated hour
        (Schedule("0 30 2 * * *", BERLIN), "2026-10-24T12:00", "2026-10-25T00:30"),
        (Schedule("0 30 2 * * *", BERLIN), "2026-10-25T00:30", "2026-10-26T01:30"),
        (Schedule("0 30 2 * * *", BERLIN), "2026-03-28T12:00", "2026-03-29T01:00"),
        (Schedule("15,45 30 2 * * *", BERLIN), "2026-03-29T01:00:15", "2026-03-29T01:00:45"),
        (Schedule("0 30 * * * *", BERLIN), "2026-10-25T00:30", "2026-10-25T01:30"),
        (Schedule("15 0 12 * * *"), "2026-01-01T00:00", "2026-01-01T12:00:15"),
        (Schedule("*/10 * * * * *"), "2026-01-01T00:00:50", "2026-01-01T00:01"),
        (Schedule("@daily"), "2026-01-01T00:00", "2026-01-02T00:00"),
        (Schedule(every=60), "2026-01-01T00:00:10", "2026-01-01T00:01:10"),
        (Schedule(every=60, anchor=at("2025-01-01T00:00")), "2026-01-01T00:00:10", "2026-01-01T00:01"),
        (Schedule(anchor=at("2026-06-01T00:00")), "2026-01-01T00:00", "2026-06-01T00:00"),
        (Schedule(anchor=at("2025-06-01T00:00")), "2026-01-01T00:00", None),
    ],
)
def test_the_next_due_time(plan, after, expected):
    assert plan.next_after(at(after)) == (expected and at(expected))


@given(
    st.sampled_from(["30 2 * * *", "0 1-3 * * *", "*/20 * * * *", "15 * * * *"]),
    st.sampled_from([BERLIN, TORONTO, "Australia/Lord_Howe"]),
    st.sampled_from(["2026-03-08", "2026-03-28", "2026-04-04", "2026-10-03", "2026-10-24", "2026-11-01"]),
    st.timedeltas(timedelta(0), timedelta(hours=30)),
)
def test_a_seconds_field_changes_only_the_seconds(cron, zone, day, offset):
    moment = at(day) + offset
    due = Schedule(cron, zone).next_after(moment)
    assert moment < due
    assert Schedule(f"7 {cron}", zone).next_after(moment + timedelta(seconds=7)) == due + timedelta(seconds=7)


@pytest.mark.parametrize(
    ("plan", "start", "expected"),
    [
        (Schedule("0 12 * * *"), "11:59:30", "12:00:00"),
        (Schedule("0 12 * * *"), "11:59:29", "11:59:29"),
        (Schedule("*/10 * * * * *"), "12:00:01", "12:00:01"),
        (Schedule("*/10 * * * * *"), "12:00:08", "12:00:10"),
        (Schedule(every=600), "12:00:00", "12:05:00"),
    ],
)
def test_the_due_time_that_an_early_start_is_meant_for(plan, start, expected):
    assert plan.on_time_until(at(f"2026-01-01T{start}")) == at(f"2026-01-01T{expected}")


@pytest.mark.parametrize(
    ("plan", "words"),
    [
        (Schedule(every=168 * 3600), "Every week"),
        (Schedule(every=730 * 86400), "Every 730 days"),
        (Schedule(every=86400), "Every day"),
        (Schedule(every=5400), "Every 90 minutes"),
        (Schedule(every=0.1), "Every 0.1 seconds"),
        (Schedule("@daily"), "Daily (UTC)"),
        (Schedule("0 7 * * *", BERLIN), "At 07:00 every day (Europe/Berlin)"),
        (Schedule(anchor=at("2026-06-01")), "Once"),
    ],
)
def test_a_schedule_in_words(plan, words):
    assert str(plan) == words
