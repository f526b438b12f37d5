"""Ingest and the status reads again, on a database ten times larger."""

from statistics import median

from bench.common import ms, post_all, running, timed, turn_events
from bench.ingest import workload

BASE_TURNS = 2000  # of 50 events each


def fill(product, turns):
    for _ in range(turns // 500):
        post_all(product.ingest, [event for _ in range(500) for event in turn_events(50)], 1000)


def costs(product):
    per_event = median(1 / post_all(product.ingest, workload(product, 20, in_chat=False)[:6000]) for _ in range(3))
    turn = product.ask()
    reads = turn.status, lambda: product.get("/turns"), lambda: product.get("/status")
    return [per_event * 100, *(median(timed(read) for _ in range(50)) for read in reads)]


def run():
    with running() as product:
        fill(product, BASE_TURNS)
        small = costs(product)
        fill(product, BASE_TURNS * 9)
        large = costs(product)
    names = "ingest of 100 events", "a message's status", "`/turns`", "`/status`"
    return [
        (f"100,000 → 1,000,000 events stored: {name}", f"{ms(before)} → {ms(after)}", "no growth")
        for name, before, after in zip(names, small, large, strict=True)
    ]
