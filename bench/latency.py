"""From posting an event to the call reaching Discord, and the context call on a long conversation."""

import time

from bench.common import ms, percentile, post_all, running, timed
from tests.rig.agent import key
from tests.rig.background import eventually

TURNS = 40


def until_call(product, channel, kind, event):
    began = time.time()
    product.send(event)
    waited = eventually(lambda: product.discord.calls(channel, kind))[0]["t"] - began
    time.sleep(0.5)
    return waited


def to_discord(product):
    reactions, answers = [], []
    for _ in range(TURNS):
        channel, turn = product.channel(), key()
        asked = {"chat": {"platform": "discord", "channel": channel}, "message": product.discord.say(channel, "Hi")}
        received = {"type": "message.received", "turn": turn, "text": "Hi", **asked}
        reactions.append(until_call(product, channel, "reaction", received))
        answers.append(until_call(product, channel, "create", {"type": "reply", "turn": turn, "text": "Hello"}))
    return reactions, answers


def context(product):
    """10,000 messages, in which one reply in fifty was withheld."""
    chat, events = {"platform": "irc", "channel": "long"}, []
    for n in range(5000):
        outcome = "delivered" if n % 50 else "withheld"
        events += [
            {"id": f"q{n}", "type": "message.received", "turn": f"t{n}", "text": "And now?", "chat": chat},
            {"id": f"a{n}", "type": "reply.reported", "turn": f"t{n}", "text": "So.", "outcome": outcome, "message": n},
            {"id": f"f{n}", "type": "turn.finished", "turn": f"t{n}", "outcome": "ok"},
        ]
    post_all(product.ingest, events, 300)
    time.sleep(3)
    return [
        [timed(lambda path=path: product.get(path, via=product.ingest, **chat)) for _ in range(times)]
        for path, times in (("/context", 200), ("/transcript", 10))
    ]


def run():
    with running() as product:
        product.warm_up()
        samples = *to_discord(product), *context(product)
    names = (
        ("Event posted → first reaction", "35 ms"),
        ("Event posted → answer", "35 ms"),
        ("`/context`, 10,000 messages", "10 ms"),
        ("`/transcript`, 10,000 messages", ""),
    )
    return [
        (f"{name}, p50 / p95", f"{ms(percentile(times, 0.5))} / {ms(percentile(times, 0.95))}", goal)
        for (name, goal), times in zip(names, samples, strict=True)
    ]
