"""What the benchmarks share."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.rig.agent import key
from tests.rig.discord import Discord
from tests.rig.model import Model
from tests.rig.product import Product


@contextmanager
def running(model_delay=0.2, **options):
    """A fresh product with its own stand-ins, and an agent "narrated" that has a utility model."""
    with tempfile.TemporaryDirectory(prefix="openclaw-web-bench-") as folder:
        product = Product(Path(folder), Discord(), Model(model_delay), **options)
        try:
            product.configure("/agents/narrated", utility_model="utility")
            yield product
        finally:
            product.kill()


def environment_with(*packages, dependencies=True):
    """The folder of a virtual environment that has these packages, which is kept for the next run."""
    venv = Path(tempfile.gettempdir()) / "openclaw-web-bench" / "+".join(packages)
    if not (venv / "installed").exists():
        options = ["--quiet"] if dependencies else ["--quiet", "--no-deps", "--no-compile"]
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run([venv / "bin/pip", "install", *options, *packages], check=True, capture_output=True)
        (venv / "installed").touch()
    return venv


def percentile(samples, share):
    return sorted(samples)[min(len(samples) - 1, int(len(samples) * share))]


def ms(seconds):
    return f"{seconds * 1000:.1f} ms" if seconds < 0.02 else f"{seconds * 1000:,.0f} ms"


def timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def cpu_seconds(process):
    return sum(sum(member.cpu_times()[:2]) for member in process.tree())


def turn_events(events, chat=None, message=None, answer="All is in order.", **fields):
    """One whole turn of about this many events."""
    script = [
        {"type": "message.received", "text": "Please check the notes", "chat": chat, "message": message, **fields}
    ]
    script.append({"type": "turn.started"})
    for call in range((events - 4) // 2):
        args = (
            {"path": f"/srv/notes/part-{call}.md"} if call % 2 else {"command": "make check", "title": f"Check {call}"}
        )
        script.append({"type": "tool.started", "call": str(call), "name": "read" if call % 2 else "exec", "args": args})
        script.append({"type": "tool.finished", "call": str(call), "ok": True})
    script += [{"type": "reply", "text": answer}, {"type": "turn.finished", "outcome": "ok"}]
    turn = key()
    return [{"id": f"{turn}-{n}", "turn": turn, **event} for n, event in enumerate(script)]


def post_all(client, events, batch=100):
    """Post in order, one batch at a time, and return the events committed per second."""
    bodies = [json.dumps({"events": events[start : start + batch]}) for start in range(0, len(events), batch)]
    return len(events) / timed(lambda: [client.post("/events", content=body).raise_for_status() for body in bodies])
