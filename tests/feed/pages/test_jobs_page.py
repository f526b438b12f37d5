import html
import re

from lifecycle.models import SubAgent


def names(response):
    return re.findall(r'<span class="title cut">(.*?)</span>', response.text)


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


def test_every_link_from_now_opens_the_page_that_has_its_job(world, boss):
    schedule_many(world)
    world.send(*({"type": "job.finished", "job": n, "ok": n != 1} for n in (1, 35, 69)))
    links = set(re.findall(r'href="(/jobs\?[^#"]*)#(job-\d+)"', boss.get("/").text))
    assert len(links) == 3
    for address, anchor in links:
        assert f'id="{anchor}"' in boss.get(html.unescape(address)).text


def test_subagents_can_be_filtered_by_gone_quiet(world, boss):
    turn = world.ask()
    for task in ("Busy", "Silent", "Ended"):
        turn.send("subagent.spawned", subagent=task, task=task)
    turn.send("subagent.finished", subagent="Ended", ok=True)
    SubAgent.objects.exclude(key="Busy").update(quiet=True)
    words = boss.read("/subagents", state="quiet")
    assert [task for task in ("Busy", "Silent", "Ended") if task in words] == ["Silent"]
