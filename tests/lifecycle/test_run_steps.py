import random
from datetime import timedelta

import pytest

from lifecycle.models import Activity, JobRun

USAGE = {"type": "usage", "model": "any", "input_tokens": 10, "output_tokens": 1, "cost": 0.25}
STARTED, FINISHED = {"type": "job.started"}, {"type": "job.finished", "ok": True}


def call(step, ok=True, **fields):
    started = {"type": "job.step.started", "step": step, "name": "read", "args": {"path": f"/x/{step}.txt"}, **fields}
    return [started, {"type": "job.step.finished", "step": step, "ok": ok}]


def send(world, *script):
    world.send(*({"job": "j", **event} for event in script))


def runs(world):
    listed = reversed(world.get("/jobs")["results"][0]["runs"])
    return [(run["tool_calls"], run["failed_tool_calls"], run["usage"]["cost"]) for run in listed]


@pytest.mark.parametrize("seed", range(8))
def test_steps_and_usage_find_their_run_in_any_order(world, seed):
    script = [STARTED, *call("a"), *call("b", False), USAGE, FINISHED, STARTED, *call("c"), USAGE, USAGE, FINISHED]
    start = world.clock.moment - timedelta(minutes=1)
    dated = [{**event, "at": (start + timedelta(seconds=n)).isoformat()} for n, event in enumerate(script)]
    bounds = [event for event in dated if event["type"] in ("job.started", "job.finished")]
    dice = random.Random(seed)
    mixed = dice.sample(dated, len(dated))
    in_order = iter(bounds)
    send(world, *(next(in_order) if event in bounds else event for event in mixed))
    assert runs(world) == [(2, 1, 0.25), (1, 0, 0.5)]
    assert list(JobRun.objects.first().steps.values_list("line", flat=True)) == ["Read c.txt"]


def test_a_job_that_reports_only_its_ends(world):
    for _ in range(2):
        send(world, USAGE, FINISHED, USAGE)
        world.sleep(60)
    assert runs(world) == [(0, 0, 0.5), (0, 0, 0.5)]


def test_a_sub_agent_that_outlives_its_run_stays_with_it(world):
    send(world, STARTED, {"type": "job.step.started", "step": "s", "task": "Audit"}, FINISHED, STARTED)
    send(world, *call("a", subagent="s"), USAGE | {"subagent": "s"})
    assert runs(world) == [(1, 0, 0.25), (0, 0, None)]


def test_a_step_key_that_is_used_again_leaves_the_earlier_step_alone(world):
    helper = {"type": "job.step.started", "step": "s", "task": "Audit"}
    for ok in (False, True):
        send(world, STARTED, helper, *call("1", ok, subagent="s"), *call("1", ok), USAGE | {"subagent": "s"}, FINISHED)
    assert runs(world) == [(2, 2, 0.25), (2, 0, 0.25)]
    for run in JobRun.objects.all():
        key = run.steps.get(kind="subagent").key
        assert run.steps.filter(subagent=key).count() == run.model_calls.filter(subagent=key).count() == 1


def test_the_feed_says_when_every_tool_failed(world):
    send(world, STARTED, *call("a", False), *call("b", False), FINISHED)
    send(world, STARTED, *call("c", False), *call("d"), FINISHED)
    headlines = Activity.objects.filter(kind="job.finished").order_by("pk").values_list("headline", flat=True)
    assert list(headlines) == ["j finished with every tool call failing", "j finished"]


def test_a_commands_text_is_not_kept(world):
    send(world, STARTED, *call("a", name="exec", args={"command": "cat salaries"}))
    assert JobRun.objects.get().steps.get().line == "Run a command"
