from datetime import timedelta
from pathlib import Path

import pytest
from django.contrib.auth.models import User
from django.db import connection

from feed.models import Grant
from lifecycle import retention, storage
from lifecycle.models import Activity, Channel, Delivery, Event, JobRun, Turn


def prune(world, days):
    now, batches = world.clock.now() + timedelta(days=days), 0
    while retention.prune_some(now, timedelta(days=30)):
        batches += 1
    return batches


def test_old_history_goes_and_recent_history_stays(world):
    world.ask().answer()
    world.send(*({"type": "job.finished", "job": "j", "ok": ok} for ok in (True, False)))
    world.wait(1)
    assert prune(world, 29) == 0
    prune(world, 31)
    assert [model.objects.count() for model in (Turn, Event, Delivery, Activity)] == [0] * 4
    assert JobRun.objects.get().state == "failed", "a job's latest run is its state"


def test_an_open_turn_and_a_pending_delivery_are_kept(world):
    world.working = False
    waiting, stopped = world.ask(), world.ask()
    stopped.send("reply", text="Half an answer")
    stopped.send("turn.finished", outcome="error")
    world.send({"type": "reply", "chat": waiting.chat, "text": "Unsent"})
    world.wait(3)
    prune(world, 31)
    assert (
        Turn.objects.count() == 2 and Delivery.objects.filter(body__text__in=["Unsent", "Half an answer"]).count() == 2
    )


def test_a_fact_outlives_its_turn_until_newer_ones_push_it_out(world):
    turn = world.ask(visible_replies="message_tool_only")
    for n in range(12):
        turn.answer(f"Plan {n}")
    before = turn.read("context")
    prune(world, 31)
    assert (Turn.objects.count(), Delivery.objects.count(), turn.read("context")) == (0, 10, before)


def test_a_long_turn_is_pruned_in_small_batches(world, monkeypatch):
    monkeypatch.setattr(retention, "ROWS_AT_ONCE", 10)
    turn = world.ask()
    world.send(*[{"type": "thought", "turn": turn.key}] * 50)
    turn.answer()
    assert prune(world, 31) > 5 and not Event.objects.exists()


@pytest.mark.skipif(connection.vendor != "sqlite", reason="Postgres vacuums by itself")
def test_the_file_shrinks_once_history_is_gone(world):
    def megabytes():
        path = Path(connection.settings_dict["NAME"])
        return sum(file.stat().st_size for file in path.parent.glob(f"{path.name}*")) >> 20

    storage.allow_shrinking()
    for _ in range(10):
        turn = world.ask()
        world.send(*[{"type": "tool.finished", "turn": turn.key, "call": "c", "ok": False, "error": "x " * 500}] * 999)
        turn.answer()
    assert megabytes() > 10
    world.be_down_for(31 * 86400)
    world.wait(30)
    assert not Event.objects.exists() and megabytes() < 3


def test_a_threads_name_goes_with_its_last_turn(world):
    parent = world.channel()
    threads = {name: world.discord.new_channel() for name in ("old", "configured", "granted", "open")}
    for name, thread in threads.items():
        world.discord.threads[thread] = parent
        turn = world.ask(channel=thread, fields={"chat": {"platform": "discord", "channel": thread, "name": name}})
        if name != "open":
            turn.answer()
    world.ask(channel=parent, fields={"chat": {"platform": "discord", "channel": parent, "name": "channel"}}).answer()
    world.configure(f"/settings/discord/{threads['configured']}", label="Thinking")
    Grant.objects.create(user=User.objects.create_user("reader"), channel=Channel.objects.get(name="granted"))
    world.wait(3)
    names = Channel.objects.exclude(key="").values_list("name", flat=True)
    prune(world, 29)
    assert "old" in names.all()
    prune(world, 31)
    assert set(names.all()) == {"channel", "configured", "granted", "open"}
