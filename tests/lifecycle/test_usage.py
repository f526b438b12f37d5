import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from lifecycle import retention
from lifecycle.core import events, prices
from lifecycle.models import Channel, DailyUsage, Incident, ModelCall, RunStep

SONNET = {"model": "claude-sonnet-4-5", "input_tokens": 1000, "cache_read_tokens": 900, "output_tokens": 100}


@pytest.mark.parametrize(
    ("fields", "cost"),
    [
        ({}, 0.00207),
        ({"provider": "anthropic"}, 0.00207),
        ({"provider": "Anthropic"}, 0.00207),
        ({"provider": "custom"}, 0.00207),
        ({"provider": "openai"}, 0.00207),
        ({"model": "anthropic/claude-sonnet-4-5"}, 0.00207),
        ({"model": "proxy/anthropic/claude-sonnet-4-5"}, 0.00207),
        ({"cache_read_tokens": 0}, 0.0045),
        ({"cache_read_tokens": 0, "cache_write_tokens": 1000}, 0.00525),
        ({"input_tokens": 1_000_000, "cache_read_tokens": 0, "output_tokens": 0, "calls": 10}, 3),
        ({"cost": 0.5}, 0.5),
        ({"cost": 0}, 0),
        ({"model": "our-own-model"}, None),
        ({"model": "mistral-ocr-latest"}, None),
        ({"model": "/"}, None),
        ({"model": "deepseek-r1", "provider": "ollama"}, None),
        ({"model": "ollama/deepseek-r1"}, None),
    ],
)
def test_prices(fields, cost):
    usage = events.Usage(id="1", type="usage", turn="t", **SONNET | fields)
    assert prices.cost_of(usage, datetime(2026, 1, 1, tzinfo=UTC)) == pytest.approx(cost)


def test_the_price_list_is_loaded_before_the_first_request_needs_it():
    code = "import sys, lifecycle.core.prices; sys.exit('genai_prices.data' not in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_turn_sums_its_calls_once_each_and_says_how_many_have_no_price(world):
    turn = world.ask()
    assert turn.status()["usage"] == {"input_tokens": 0, "output_tokens": 0, "cost": None, "unpriced_calls": 0}
    turn.send("usage", **SONNET | {"model": "our-own-model"})
    assert turn.status()["usage"]["cost"] is None
    for _ in range(2):
        turn.send("usage", id="resent", subagent="s", **SONNET)
    assert turn.status()["usage"] == {"input_tokens": 2000, "output_tokens": 200, "cost": 0.00207, "unpriced_calls": 1}


def test_late_usage_does_not_revive_a_stalled_turn(world):
    turn = world.ask()
    world.wait(130)
    turn.send("usage", **SONNET)
    assert world.state(turn) == ("timeout", "stalled")


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"turn": None}, "either turn or job"),
        ({"job": "j"}, "either turn or job"),
        ({"input_tokens": 100}, "must include cache_read_tokens"),
        ({"output_tokens": -1}, "output_tokens"),
        ({"output_tokens": 10**30}, "output_tokens"),
        ({"cost": "NaN"}, "cost"),
    ],
)
def test_usage_that_does_not_add_up_is_refused(world, fields, complaint):
    response = world.ingest.post(
        "/events", json={"events": [{"id": "1", "type": "usage", "turn": "t"} | SONNET | fields]}
    )
    assert response.status_code == 400
    assert complaint in response.text


def days(*fields):
    return sorted(DailyUsage.objects.values_list(*fields, "input_tokens", "cost"), key=repr)


def test_a_day_sums_the_calls_of_one_asker(world):
    channel = world.channel()
    for sender in ("ann", "ann", "bo"):
        world.ask(channel=channel, fields={"sender": sender}).send("usage", **SONNET)
    assert days("channel", "sender") == [(channel, "ann", 2000, 0.00414), (channel, "bo", 1000, 0.00207)]


@pytest.mark.parametrize("one_batch", [False, True])
def test_usage_that_comes_before_its_request_is_the_askers_too(world, one_batch):
    used = {"type": "usage", "turn": "t", **SONNET}
    request = {"type": "message.received", "turn": "t", "text": "Hi", "sender": "ann"}
    if one_batch:
        world.send(used, request)
    else:
        world.send(used)
        assert days("agent", "sender") == [(None, "", 1000, 0.00207)]
        world.send(request)
    assert days("agent", "sender") == [("main", "ann", 1000, 0.00207)]


def test_usage_follows_a_turn_whose_asker_or_agent_is_corrected(world):
    request, used = {"type": "message.received", "turn": "t", "text": "Hi"}, {"type": "usage", "turn": "t", **SONNET}
    world.send(request | {"sender": "bo"}, used)
    world.send(request | {"sender": "ann", "at": (world.clock.moment - timedelta(seconds=5)).isoformat()}, used)
    assert days("agent", "sender") == [("main", "ann", 2000, 0.00414)]
    world.send({"type": "turn.started", "turn": "t", "agent": "ops"})
    assert days("agent", "sender") == [("ops", "ann", 2000, 0.00414)]


def test_a_utility_model_on_this_machine_is_not_given_a_hosted_models_price(world):
    world.configure("/agents/local", utility_model="deepseek-r1:8b")
    world.ask(agent="local").tool()
    world.wait(3)
    assert days("model") == [("deepseek-r1:8b", 100, None)]


def test_narration_counts_towards_the_day_and_not_the_agents_usage(world):
    turn = world.ask(agent="narrated")
    turn.tool(title="Open the file")
    world.wait(3)
    assert days("model", "is_narration") == [("utility", True, 100 * len(turn.narrations()), None)]
    assert turn.status()["usage"]["input_tokens"] == 0


def test_old_usage_is_deleted(world):
    world.send(
        {"type": "usage", "job": "j", **SONNET}, {"type": "job.step.finished", "job": "j", "step": "1", "ok": True}
    )
    while retention.prune_some(world.clock.now() + timedelta(days=32), timedelta(days=30)):
        pass
    assert [model.objects.count() for model in (DailyUsage, ModelCall, RunStep)] == [0, 0, 0]


def incidents():
    return list(Incident.objects.filter(kind="spend.high").order_by("pk").values_list("headline", flat=True))


def spend(turn, dollars):
    turn.send("usage", **SONNET, cost=dollars)


def test_a_turn_past_its_budget_opens_one_incident_and_goes_on(world):
    turn = world.ask(turn_budget=1)
    spend(turn, 1)
    assert incidents() == []
    for _ in range(2):
        spend(turn, 0.5)
        Incident.objects.update(resolved_at=world.clock.now())
    assert incidents() == ["A turn has cost more than its budget of $1.00."]
    assert world.state(turn) == "processing"


def test_a_jobs_run_has_the_budget_of_a_turn(world):
    world.configure("/settings", turn_budget=1)
    world.send({"type": "job.started", "job": "j"}, {"type": "usage", "job": "j", "cost": 2, **SONNET})
    assert incidents() == ["A run of j has cost more than the budget of $1.00."]


def test_a_daily_budget_covers_what_is_under_its_level_and_starts_again_each_day(world):
    world.clock.moment = world.clock.moment.replace(hour=1) + timedelta(days=1)
    world.configure("/settings", daily_budget=5)
    capped = world.channel(daily_budget=1)
    spend(world.ask(), 3)
    spend(world.ask(channel=capped), 0.75)
    assert incidents() == []
    spend(world.ask(channel=capped), 0.75)
    assert ["daily budget of $1.00" in text for text in incidents()] == [True]
    for _ in range(2):
        spend(world.ask(), 1)
    assert ["daily budget of $5.00" in text for text in incidents()] == [False, True]
    world.sleep(86400)
    spend(world.ask(), 4)
    assert len(incidents()) == 2
    spend(world.ask(), 4)
    assert len(incidents()) == 3


@pytest.mark.parametrize(
    ("chat", "row", "where"),
    [
        ({"platform": "irc"}, {}, "Ann"),
        ({"platform": "irc", "direct": True}, {}, "a direct chat on Irc"),
        ({"platform": "discord"}, {"parent": "9"}, "a thread on Discord"),
    ],
)
def test_a_daily_budget_names_no_direct_chat_or_thread(world, chat, row, where):
    world.configure(f"/settings/{chat['platform']}/7", daily_budget=1)
    Channel.objects.filter(key="7").update(**row)
    request = {"type": "message.received", "turn": "t", "text": "Hi", "chat": chat | {"channel": "7", "name": "Ann"}}
    world.send(request, {"type": "usage", "turn": "t", "cost": 2, **SONNET})
    assert [headline.partition(" passed")[0] for headline in incidents()] == [f"Spending in {where}"]


def test_metrics_give_the_days_usage_and_no_cost_for_an_unpriced_model(world):
    turn = world.ask()
    spend(turn, 0.5)
    turn.send("usage", **SONNET | {"model": "our-own"})
    text = world.admin.get("http://127.0.0.1/metrics").text
    costs = [line for line in text.split("\n") if line.startswith("openclaw_web_cost_today_dollars")]
    assert costs == ['openclaw_web_cost_today_dollars{agent="main",model="claude-sonnet-4-5",use="agent"} 0.5']
    assert 'openclaw_web_unpriced_calls_today{agent="main",model="our-own",use="agent"} 1.0' in text
