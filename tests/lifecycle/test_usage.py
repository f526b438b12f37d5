import subprocess
import sys
from datetime import UTC, datetime

import pytest

from lifecycle.core import events, prices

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


def test_the_price_list_is_not_loaded_until_it_is_needed():
    code = "import sys, lifecycle.core.prices; sys.exit('genai_prices' in sys.modules)"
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
