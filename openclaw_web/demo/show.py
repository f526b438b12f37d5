"""Sets the demo up, and keeps its agents busy for as long as it runs."""

import itertools
import random
import threading
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial

from django.contrib.auth.models import User

from feed.alerts.models import AlertTarget
from feed.models import Grant, Webhook
from lifecycle import channel_settings, clock
from lifecycle.core.events import Event
from lifecycle.core.states import ActivityKind
from lifecycle.ledger.entrance import ingest
from lifecycle.models import Channel, Job, Scope, Token
from lifecycle.sources.openclaw.replay import replay
from openclaw_web.demo import past, script, stand_ins, stories

BEAT_SECONDS = 10
RECORDINGS = ("tools", "subagent")

_replay = partial(replay, channel="1100000000000000003", chat_name="#recorded")


def begin() -> None:
    stand_ins.install()
    sample, recorded = (Token.issue(name, Scope.INGEST)[0].source_id for name in ("sample-agents", "openclaw"))
    now, dice = clock.now(), random.Random(7)
    past.write(sample, now, dice)
    for minutes, name in enumerate(RECORDINGS):
        _replay(name, recorded, start=now - timedelta(minutes=6 - 2 * minutes))
    moments_ago = clock.now() - timedelta(seconds=20)
    past.record(sample, script.turn(stories.NOTES, "refused", moments_ago, dice, pace=3, live=True))
    _set_up()
    _spawn(lambda: _beat(sample, recorded))
    _spawn(lambda: _run_jobs(sample))
    _spawn(lambda: _loop(sample))
    _spawn(lambda: _repeat_recordings(recorded))
    _spawn(lambda: _work(sample, [stories.ROLLOUT, stories.REFUND, stories.BACKUP, stories.TRAIN], pace=9))
    _spawn(lambda: _work(sample, [stories.VENDORS, stories.FLAKY, stories.NOTES, stories.TICKETS], pace=7))


def _set_up() -> None:
    """Something to find on each page of the admin site."""
    channel_settings.configure("", "", {"utility_model": "demo-narrator", "daily_budget": 1})
    channel_settings.configure("slack", "", {"label": "Working…"})
    channel_settings.configure("slack", stories.SUPPORT["channel"], {"share_text": False, "stall_seconds": 90})
    Token.issue("monitoring", Scope.READ)
    Webhook.objects.create(url="https://alerts.example/agents", kinds=[ActivityKind.TURN_TIMEOUT], enabled=False)
    AlertTarget.objects.create(name="On-call phone", url="ntfys://alerts.example/agents", enabled=False)
    support = Channel.objects.get(key=stories.SUPPORT["channel"])
    Grant.objects.create(user=User.objects.create_user("support-desk"), channel=support)


def _play(source: int, events: Sequence[Event]) -> None:
    for event in events:
        assert event.at
        time.sleep(max(0, (event.at - clock.now()).total_seconds()))
        ingest(Token(source_id=source), [event])


def _work(source: int, repertoire: Sequence[stories.Story], pace: float) -> None:
    dice = random.Random(pace)
    for story in itertools.cycle(repertoire):
        ending = past.draw_ending(dice, "answered", "error", "withheld")
        _play(source, script.turn(story, ending, clock.now(), dice, pace=pace, live=True))
        time.sleep(dice.uniform(1, 5))


def _loop(source: int) -> None:
    """An agent repeats one call until someone stops it."""
    dice = random.Random()
    while True:
        _play(source, script.turn(stories.FLAKY, "looping", clock.now(), dice, pace=2, live=True))
        time.sleep(60)


def _repeat_recordings(source: int) -> None:
    for name in itertools.cycle(RECORDINGS):
        _replay(name, source)
        time.sleep(45)


def _beat(*sources: int) -> None:
    while True:
        for source in sources:
            _play(source, [script.event(clock.now(), type="heartbeat", every=BEAT_SECONDS * 2)])
        time.sleep(BEAT_SECONDS)


def _run_jobs(source: int) -> None:
    dice, known = random.Random(), {job.name: job for job in stories.JOBS}
    while True:
        for key in list(Job.objects.filter(key__in=known, next_due__lte=clock.now()).values_list("key", flat=True)):
            _play(source, past.run(known[key], clock.now(), dice, ok=dice.random() > 0.05))
        time.sleep(2)


def _spawn(target: Callable[[], None]) -> None:
    threading.Thread(target=target, name="demo", daemon=True).start()
