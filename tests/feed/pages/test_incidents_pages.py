"""Incidents on Now, on their own pages, in the API and in metrics, for each kind of viewer."""

import re
from datetime import timedelta

from feed.alerts.models import AlertTarget
from lifecycle.models import Incident, Job
from tests.rig.discord import Fault
from tests.rig.receivers import Phone

ALL_CLEAR = "No incident is left"


def lose_messages(world, count):
    chat = {"platform": "discord", "channel": world.channel()}
    world.discord.faults.append(refusal := Fault(chat["channel"], 403, times=1e9))
    world.send(*({"type": "reply", "chat": chat, "text": f"Memo {number}."} for number in range(count)))
    world.wait(3 * count)
    return refusal


def button(visitor, action):
    return re.search(rf'formaction="(/incidents/\d+/{action})"', visitor.get("/").text)[1]


def test_one_cause_is_one_entry_and_every_member_can_be_reached(world, boss):
    refusal = lose_messages(world, 14)
    now = boss.get("/").text
    assert now.count('<li class="incident') == 1
    everything = boss.read(re.search(r'href="([^"]+)">See all 14', now)[1])
    assert all(f"Memo {number}." in everything for number in range(14))
    refusal.times = 0
    boss.post(button(boss, "retry"))
    world.wait(30)
    assert len(world.discord.shown(refusal.channel)) == 14 and ALL_CLEAR in boss.read("/")
    assert "Recovered" in boss.read("/incidents") and "Memo" in boss.read(f"/incidents/{Incident.objects.first().pk}")


def test_an_old_turns_failure_stays_and_a_button_spares_what_came_after_the_page(world, boss):
    long_ago = (world.clock.now() - timedelta(days=3)).isoformat()
    world.ask("Old one", fields={"at": long_ago}).send("turn.finished", outcome="error")
    boss.post(button(boss, "acknowledge"))
    world.be_down_for(3 * 86400)
    assert re.search("Acknowledged .*Old one.*Activity", boss.read("/"))
    handle = button(boss, "handle")
    world.ask("New one").send("turn.finished", outcome="error")
    boss.post(handle)
    assert [found["state"] for found in world.get("/incidents")["results"]] == ["open", "resolved"]
    metrics = world.admin.get("http://127.0.0.1/metrics").text
    assert 'openclaw_web_incidents{kind="turn.error",state="open"} 1.0' in metrics


def test_a_dead_source_lists_its_turns_and_can_be_retired_unless_it_is_back(world, boss):
    source, beat = world.client("ingest", "gateway"), {"type": "heartbeat", "every": 1, "boot": "one"}
    world.ask("Cut off", via=source)
    world.send(beat, via=source)
    world.wait(5)
    assert re.search("gateway is down.*Cut off.*Agent offline.*In progress", boss.read("/"))
    retire = button(boss, "retire")
    world.send(beat, via=source)
    assert "no longer down" in boss.post(retire, follow=True).text
    world.wait(5)
    boss.post(button(boss, "retire"))
    assert ALL_CLEAR in boss.read("/") and world.get("/status")["sources"] == []
    world.send(beat, via=source)
    assert world.get("/status")["sources"][0]["health"] == "up"
    assert [world.admin.post(f"/sources/{name}/retire").status_code for name in ("gateway", "other")] == [204, 404]


def test_a_dead_sources_entry_begins_with_its_death_and_not_with_an_earlier_stall(world, boss):
    world.ask(stall_seconds=1)
    world.wait(300)
    world.send({"type": "heartbeat", "every": 1})
    world.wait(4)
    assert f"Began {Incident.objects.get(kind='source.down').opened_at:%H:%M}" in boss.read("/incidents")


def test_the_jobs_under_a_dead_source_are_named(world, boss):
    jobs = [{"type": "job.scheduled", "job": name, "name": name, "every": 10, "grace": 1} for name in ("Mail", "Sync")]
    world.send({"type": "heartbeat", "every": 1}, *jobs)
    world.wait(15)
    entry = boss.read("/incidents")
    assert "3 incidents" in entry and "Mail" in entry and "Sync" in entry


def test_a_lost_message_of_a_removed_job_has_no_dead_link(world, boss):
    lost = {"type": "job.finished", "job": "Backup", "ok": True, "delivery": "failed", "delivery_error": "No channel"}
    world.send(lost, {"type": "job.removed", "job": "Backup"})
    assert "No channel" in boss.read("/incidents")
    assert all(boss.read(link) for link in re.findall(r'href="(/jobs/[^"]+)"', boss.get("/incidents").text))


def test_a_user_sees_only_what_was_granted_and_can_change_nothing(world, visitor):
    secret, shared = world.ask("Hidden request"), world.ask("Granted request")
    world.discord.faults.append(Fault(shared.channel, 403, match="Forwarded", times=1e9))
    secret.send("reply", kind="tool", text="Forwarded words", chat=shared.chat)
    for turn in (secret, shared):
        turn.send("turn.finished", outcome="error", error=f"Error in {turn.text}")
    world.send({"type": "job.finished", "job": "Hidden job", "ok": False})
    world.wait(2)
    reader = visitor(channel=shared.channel)
    listed = reader.get("/api/v1/incidents").json()["results"]
    assert sorted((found["kind"], found["turn"]) for found in listed) == [
        ("delivery.failed", None),
        ("turn.error", shared.status()["id"]),
    ]
    assert reader.get("/api/v1/incidents", {"turn": secret.status()["id"]}).json()["results"] == []
    for path in ("/", "/incidents", *(f"/incidents/{found['id']}" for found in listed)):
        page = reader.read(path)
        assert "Hidden" not in page and "2 incidents" not in page and "Mark handled" not in page
    for hidden in Incident.objects.exclude(pk__in=[found["id"] for found in listed]):
        assert {reader.get(f"{root}/incidents/{hidden.pk}").status_code for root in ("", "/api/v1")} == {404}
    path = f"/incidents/{listed[0]['id']}"
    assert reader.post(f"{path}/handle").status_code == 403
    assert world.client("read").patch(path, json={"state": "resolved"}).status_code == 403


def test_the_admin_site_tests_a_target_and_never_shows_its_url(world, boss):
    phone, add = Phone(), "/admin/feed/alerttarget/add/"
    form = {"quotes": "none", "digest": "never", "digest_hour": 8, "time_zone": "UTC", "enabled": "on"}
    refused = boss.post(add, {**form, "address": "nonsense://s3cret"}).text
    assert "Apprise URL" in refused and "errorlist" in refused and "s3cret" not in refused
    saved = boss.post(add, {**form, "address": phone.url, "_extra": "1"}, follow=True).text
    assert "took the test message" in saved and len(phone.received) == 1
    phone.status, change = 401, f"/admin/feed/alerttarget/{AlertTarget.objects.get().pk}/change/"
    failed = boss.post(change, {**form, "_extra": "1"}, follow=True).text
    assert "the test failed" in failed and "401" in failed and AlertTarget.objects.get().url == phone.url
    assert "s3cret" not in saved + failed + boss.get("/admin/feed/alerttarget/").text


def test_the_admin_site_sets_a_jobs_threshold(world, boss):
    world.send({"type": "job.finished", "job": "Backup", "ok": True})
    boss.post(f"/admin/lifecycle/job/{Job.objects.get().pk}/change/", {"alert_after": 3})
    assert re.search(r"Backup \S+ Alert after 3 failures", boss.read("/admin/lifecycle/job/"))


def test_a_failed_job_leads_to_its_run(world, boss):
    world.send({"type": "job.finished", "job": "Backup", "ok": False, "summary": "The disk is full"})
    assert "The disk is full" in boss.read(re.search(r'href="([^"]+/runs/\d+)">Open the run', boss.get("/").text)[1])


def test_a_stall_that_is_marked_handled_is_still_counted_and_can_be_found(world, boss):
    turn = world.ask()
    world.wait(130)
    boss.post(button(boss, "handle"))
    words = boss.read("/")
    assert "Stuck 1" in words and "Nothing is stuck" not in words
    assert 'href="/history?state=timeout"' in boss.get("/").text and turn.text in boss.read("/history", state="timeout")
