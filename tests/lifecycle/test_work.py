"""Enqueueing tasks, and periodic checks."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from celery import beat, current_app

from lifecycle import clock
from lifecycle.work import queue, schedule
from narration.tasks import deliver, reconcile

START = datetime(2030, 1, 1, tzinfo=UTC)


def at(seconds):
    return START + timedelta(seconds=seconds)


@pytest.mark.parametrize(
    ("asked", "published"),
    [
        pytest.param([(0, 0), (0, 0)], [None], id="twice before the broker has it"),
        pytest.param([(0, 2), (1, 3)], [2], id="an earlier run is still to come"),
        pytest.param([(0, 3), (1, 2)], [3, 2], id="the run to come is too late"),
        pytest.param([(0, 3), (0, 1), (2, 3)], [3, 1], id="a later run is remembered after an earlier one"),
        pytest.param([(0, 2), (2, 3)], [2, 3], id="the earlier run may have begun"),
        pytest.param([(0, 2), (1, 1)], [2, None], id="a run to come does not stand in for one now"),
        pytest.param([(0, 2), (-3600, -3599)], [2, -3599], id="the clock was set back"),
        pytest.param([(0, 60)], [], id="too far off"),
    ],
)
def test_which_calls_reach_the_broker(monkeypatch, asked, published):
    monkeypatch.setattr(queue, "outbox", queue.Outbox())
    for now, due in asked:
        monkeypatch.setattr(clock, "now", lambda now=now: at(now))
        queue.enqueue(deliver, at=at(due))
    calls = iter(lambda: queue.outbox.take(timeout=0), None)
    assert [call.eta and (call.eta - START).total_seconds() for call in calls] == published


def test_other_tasks_and_arguments_are_not_merged(monkeypatch):
    monkeypatch.setattr(queue, "outbox", queue.Outbox())
    for call in [(deliver,), (reconcile,), (deliver, 1), (deliver, 1)]:
        queue.enqueue(*call, after=5)
    assert len(list(iter(lambda: queue.outbox.take(timeout=0), None))) == 3


def test_a_check_runs_at_its_interval_even_when_the_clock_is_set_back(monkeypatch):
    monkeypatch.setattr(schedule, "registered", [])
    everywhere, in_web = [], []
    schedule.periodic(every=2)(everywhere.append)
    schedule.periodic(every=2, web_only=True)(in_web.append)
    for seconds in (0, 1, 2, -3600, -3599, -3598, -3599):
        schedule.run_due(at(seconds), web=False)
    assert (everywhere, in_web) == ([at(0), at(2), at(-3600), at(-3598), at(-3599)], [])


def test_beat_sends_a_task_at_once_and_then_by_a_clock_that_cannot_be_set(monkeypatch):
    seconds = 5000
    monkeypatch.setattr(schedule, "time", SimpleNamespace(monotonic=lambda: seconds))
    monkeypatch.setitem(current_app.conf, "beat_schedule", {})
    schedule.schedule(deliver, every=60)
    entry = beat.Scheduler(current_app).schedule[deliver.name]
    assert entry.is_due().is_due
    entry = next(entry)
    seconds += 59
    assert not entry.is_due().is_due
    seconds += 1
    assert entry.is_due().is_due


def test_answers_and_the_watchdog_go_on_after_the_clock_is_set_back(world):
    world.ask().answer()
    world.wait(2)
    world.clock.moment -= timedelta(hours=1)
    answered, silent = world.ask(), world.ask(stall_seconds=10)
    answered.answer()
    world.wait(15)
    assert (answered.reactions(), world.row(silent).state) == (["✅"], "timeout")
