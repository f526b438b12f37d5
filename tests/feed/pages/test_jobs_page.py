import re
from datetime import datetime, timedelta

from lifecycle.models import JobRun, SubAgent


def names(response):
    return re.findall(r'<a class="title cut" href="/jobs/\d+">(.*?)</a>', response.text)


def schedule_many(world):
    world.send(*({"type": "job.scheduled", "job": n, "name": f"Job {n:02}", "every": 604800} for n in range(70)))


def test_jobs_in_trouble_come_first_whichever_page_their_name_is_on(world, boss):
    schedule_many(world)
    world.send(*({"type": "job.finished", "job": n, "ok": False} for n in (1, 35, 69)))
    pages = [names(boss.get("/jobs", {"page": number})) for number in (1, 2, 3)]
    assert pages[0][:4] == ["Job 01", "Job 35", "Job 69", "Job 00"]
    assert sorted(name for page in pages for name in page) == [f"Job {n:02}" for n in range(70)]
    assert "Every week" in boss.read("/jobs") and boss.read("/jobs").endswith("Next")
    assert names(boss.get("/jobs", {"page": "x", "job": "y"})) == pages[0]


def test_a_job_whose_failure_is_unresolved_stays_first_after_a_skipped_run(world, boss):
    schedule_many(world)
    for result in ({"ok": False}, {"ok": True, "skipped": True}):
        world.send({"type": "job.finished", "job": 69, **result})
    assert names(boss.get("/jobs"))[0] == "Job 69"


def test_every_link_from_now_opens_its_job(world, boss):
    schedule_many(world)
    world.send(*({"type": "job.finished", "job": n, "ok": n != 1} for n in (1, 35, 69)))
    links = sorted(set(re.findall(r'href="(/jobs/\d+)"', boss.get("/").text)))
    assert sorted(re.search(r"<h1>(.*)</h1>", boss.get(link).text)[1] for link in links) == [
        "Job 01",
        "Job 35",
        "Job 69",
    ]


def run_whose_tools_fail(world):
    script = [
        {"type": "job.started"},
        {"type": "job.step.started", "step": "s", "task": "Audit <b>all</b>"},
        {"type": "job.step.started", "step": "a", "name": "fetch", "title": "Fetch the feed", "subagent": "s"},
        {"type": "job.step.finished", "step": "a", "ok": False, "detail": "HTTP 503"},
        {"type": "usage", "model": "small", "subagent": "s", "input_tokens": 10, "output_tokens": 2, "cost": 0.25},
        {
            "type": "job.finished",
            "ok": True,
            "summary": "No news.",
            "delivery": "failed",
            "delivery_error": "No access",
        },
    ]
    world.send(*({"job": "Digest", **event} for event in script))
    run = JobRun.objects.get()
    return f"/jobs/{run.job_id}", f"/jobs/{run.job_id}/runs/{run.pk}"


def test_a_run_shows_its_steps_its_message_and_its_cost(world, boss):
    job, run = run_whose_tools_fail(world)
    for path in ("/jobs", job, run):
        assert "Tools failed" in boss.read(path) and "Succeeded" not in boss.get(path).text
    assert "No news. 1 tool call, 1 failed $0.25" in boss.read(job)
    words = boss.read(run)
    for part in ("Sub-agent: Audit <b>all</b>", "Fetch the feed", "HTTP 503", "No news. No access", "Cost $0.25"):
        assert part in words


def test_a_jobs_pages_are_for_admins(world, visitor):
    world.ask()
    reader = visitor(agent="main")
    assert [reader.get(path).status_code for path in run_whose_tools_fail(world)] == [404, 404]


def test_a_job_pages_its_runs(world, boss):
    world.send(*({"type": "job.finished", "job": "j", "ok": True, "summary": f"No. {n}."} for n in range(35)))
    path = f"/jobs/{JobRun.objects.first().job_id}"
    assert re.findall(r"No\. (\d+)", boss.read(path, **{"from": 30})) == ["4", "3", "2", "1", "0"]
    assert boss.read(path).endswith("Older")


def test_subagents_can_be_filtered_by_gone_quiet(world, boss):
    turn = world.ask()
    for task in ("Busy", "Silent", "Ended"):
        turn.send("subagent.spawned", subagent=task, task=task)
    turn.send("subagent.finished", subagent="Ended", ok=True)
    SubAgent.objects.exclude(key="Busy").update(quiet=True)
    words = boss.read("/subagents", state="quiet")
    assert [task for task in ("Busy", "Silent", "Ended") if task in words] == ["Silent"]


def seconds_counted(world, response):
    """What each running clock on a page reads."""
    starts = re.findall('datetime="([^"]*)" data-style="elapsed"', response.text)
    return [int((world.clock.now() - datetime.fromisoformat(start)).total_seconds()) for start in starts]


def test_subagents_and_runs_are_timed_on_our_clock_when_the_senders_is_ahead(world, boss):
    ahead = (world.clock.now() + timedelta(minutes=5)).isoformat()
    world.ask(fields={"at": ahead}).send("subagent.spawned", subagent="a", task="Count", at=ahead)
    world.send({"type": "job.started", "job": "j", "at": ahead})
    world.send({"type": "job.step.started", "job": "j", "step": "s", "name": "exec", "at": ahead})
    world.wait(40)
    run = JobRun.objects.get()
    paths = "/subagents", f"/jobs/{run.job_id}", f"/jobs/{run.job_id}/runs/{run.pk}"
    assert [seconds_counted(world, boss.get(path)) for path in paths] == [[40], [40], [40, 40]]


def test_a_subagent_whose_source_is_down_is_not_shown_as_running(world, boss):
    world.send({"type": "heartbeat", "every": 5})
    turn = world.ask()
    turn.send("subagent.spawned", subagent="a", task="Count")
    world.wait(60)
    assert world.state(turn) == ("timeout", "source_down")
    assert "Agent offline" in boss.read("/subagents") and not seconds_counted(world, boss.get("/subagents"))
    assert "Count Agent offline" in boss.read(f"/turns/{world.row(turn).pk}")
