"""What one embedded process costs."""

import time
from statistics import median

from bench.common import cpu_seconds, running, timed

IDLE_SECONDS = 30


def run():
    with running() as product:
        starts = []
        for _ in range(5):
            product.process.kill()
            starts.append(timed(product.start))
        product.warm_up()
        product.send({"type": "heartbeat", "every": 3600})  # which connects the listener
        time.sleep(15)
        before = cpu_seconds(product.process)
        time.sleep(IDLE_SECONDS)
        idle, memory = (cpu_seconds(product.process) - before) / IDLE_SECONDS, product.process.rss_mb()
        stop = timed(lambda: (product.process.root.terminate(), product.process.root.wait()))
    return [
        ("Embedded: memory after a narrated turn", f"{memory} MB", "200 MB"),
        ("Embedded: idle CPU", f"{idle:.1%}", "3%"),
        ("Embedded: start to ready", f"{median(starts):.1f} s", "3 s"),
        ("Embedded: SIGTERM to exit", f"{stop:.1f} s", "5 s"),
    ]
