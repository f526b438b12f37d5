"""What the bridge costs the real gateway: last token to answer with it and without, and each call that it waits on."""

import tempfile
import time
from pathlib import Path

from bench.common import ms, percentile
from tests.openclaw.real import Stage
from tests.rig.background import eventually

TURNS = 20
WARM_UP = 4
ROUNDS = 1  # more rounds alternate the two, which evens out a noisy machine
WAITS = {"before_prompt_build": "the delivery note", "reply_payload_sending": "the receipt"}


def last_token_to_answer(stage):
    """One turn with a tool call, so that its answer gets a receipt."""
    channel = stage.discord.new_channel()
    phrase, answer = f"Look at the notes for {channel}", f"The notes for {channel} are fine."
    stage.model.scripts[phrase] = [("read", {"path": "notes0.txt"}), answer]
    stage.discord.say(channel, phrase)
    calls = eventually(
        lambda: [c for c in stage.discord.calls(channel, "create", "edit") if answer in c["content"]], 90
    )
    time.sleep(1)
    return calls[0]["t"] - next(request["done"] for request in stage.model.log if request.get("reply") == answer)


def measure(stage):
    stage.gateway.start()
    stage.gateway.warm_up()
    for _ in range(WARM_UP):
        last_token_to_answer(stage)
    earlier = len(stage.gateway.waits())
    times = [last_token_to_answer(stage) for _ in range(TURNS)]
    stage.gateway.kill()
    return times, stage.gateway.waits()[earlier:]


def run():
    alone, bridged, waits = [], [], []
    with tempfile.TemporaryDirectory(prefix="openclaw-web-bench-") as folder, Stage(Path(folder)) as stage:
        for _ in range(ROUNDS):
            alone += measure(stage)[0]
            stage.connect()
            times, waited = measure(stage)
            bridged, waits = bridged + times, waits + waited
            stage.product.command("disconnect", "openclaw", "--yes", env=stage.gateway.env)
    with_it, without = percentile(bridged, 0.5), percentile(alone, 0.5)
    result = f"{ms(with_it)} with the bridge, {ms(without)} without"
    yield "Real gateway, last token to answer, p50", result, "at most 20 ms more"
    for hook, what in WAITS.items():
        seconds = [milliseconds / 1000 for name, milliseconds in waits if name == hook]
        result = f"{ms(percentile(seconds, 0.5))} / {ms(percentile(seconds, 0.95))}"
        yield f"The gateway's wait for {what}, p50 / p95", result, "20 ms"
