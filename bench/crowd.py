"""100 narrated turns at once under Discord's rate limits, on a model that takes 2 s, ending ten a second."""

import time
from concurrent.futures import ThreadPoolExecutor

from bench.common import ms, percentile, running
from tests.rig.background import eventually

TURNS = 100
WORK_SECONDS = 20
SECONDS_PER_CALL = 3


def play(product, index, began):
    time.sleep(max(0, began + index / 10 - time.time()))
    turn = product.ask(agent="narrated")
    worked, answer_at = time.time(), began + index / 10 + WORK_SECONDS
    while (left := answer_at - time.time()) > 0:
        turn.tool(title=f"Read part {left:.0f}")
        time.sleep(min(SECONDS_PER_CALL, left))
    answered = time.time()
    turn.answer()
    return turn, worked, answered


def measure(product):
    product.warm_up()
    with ThreadPoolExecutor(TURNS) as pool:
        began = time.time()
        played = list(pool.map(lambda index: play(product, index, began), range(TURNS)))
    assert eventually(lambda: all(len(t.shown()) == 1 and t.reactions() == ["✅"] for t, *_ in played), 120)

    def first(turn, words):
        return next((c["t"] for c in turn.calls() if words in c["content"] and c["status"] < 300), float("inf"))

    answers = [first(turn, "All is in order") - answered for turn, _, answered in played]
    asked = [turn.narrations()[0]["t"] - worked for turn, worked, _ in played]
    narrated = [first(turn, "Checking the notes") - worked for turn, worked, _ in played]
    limited = sum(call["status"] == 429 for call in product.discord.log) / len(product.discord.log)
    return percentile(answers, 0.95), limited, percentile(asked, 0.95), percentile(narrated, 0.95)


def run():
    with running(model_delay=2) as product:
        answer, limited, asked, narrated = measure(product)
    return [
        ("100 turns at once: answer, p95", ms(answer), "500 ms"),
        ("100 turns at once: calls that got a 429", f"{limited:.2%}", "under 1%"),
        (
            "100 turns at once: first work → model asked / its words in the chat, p95",
            f"{ms(asked)} / {ms(narrated)}",
            "",
        ),
    ]
