"""Starts and stops the threads that every process has beside its main job."""

import gc
import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import NoReturn

from celery.worker import state

from feed.demo import isolation
from lifecycle.background import nudges, sweeps
from narration import dispatch, listener, rounds
from openclaw_web.celery import app

DRAIN_SECONDS = 3

_stopping = threading.Event()


def start(*, serving: bool, working: bool) -> None:
    gc.freeze()  # what is loaded by now stays for good, and need not be looked at in every collection
    gc.set_threshold(20_000)
    sys.setswitchinterval(0.001)  # every query gives up the GIL, and by default waits up to 5 ms to get it back
    _spawn("nudges", nudges.dispatch_forever)
    _spawn("sweeps", lambda: sweeps.run_until(_stopping, serving=serving))
    if working:
        worker = app.WorkController(
            without_gossip=True, without_mingle=True, without_heartbeat=True, use_eventloop=False
        )
        _spawn("worker", worker.start)
        _spawn("warm-up", dispatch.warm_up)


def stop() -> NoReturn:
    """Give calls in flight a moment to land and be recorded. The rest waits in the database for the next process."""
    _stopping.set()
    rounds.stopping.set()
    listener.stop_listening()
    deadline = time.monotonic() + DRAIN_SECONDS
    while state.reserved_requests and time.monotonic() < deadline:
        time.sleep(0.05)
    isolation.leave()
    logging.shutdown()
    sys.stdout.flush()
    os._exit(0)  # the interpreter would wait for every worker thread, however stuck


def _spawn(name: str, target: Callable[[], None]) -> None:
    threading.Thread(target=target, name=name, daemon=True).start()
