"""Writes a month of history through the ledger, oldest first."""

import random
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import partial
from itertools import chain, count, takewhile

from cronsim import CronSim

from lifecycle import db
from lifecycle.core.events import Event
from lifecycle.ledger import incidents, jobs, writing
from lifecycle.ledger.entrance import ingest
from lifecycle.models import Job, Token, Turn
from openclaw_web.demo import script, stories
from openclaw_web.demo.script import Ending

DAYS = 30
TURNS = 360
RUNS = 24
GRACE = 60
ENDINGS: dict[Ending, int] = {"answered": 86, "silent": 3, "cancelled": 2, "error": 4, "withheld": 3, "refused": 2}

Entry = tuple[datetime, Callable[[], object]]


def write(source: int, now: datetime, dice: random.Random) -> None:
    entries = [*_turns(source, now, dice), *(entry for job in stories.JOBS for entry in _runs(source, job, now, dice))]
    for _, act in sorted(entries, key=lambda entry: entry[0]):
        act()
    _handle_old_incidents(now)
    # Reacting to a month of messages would keep the workers from the live ones.
    Turn.objects.filter(opened_at__lt=now - timedelta(hours=12)).update(needs_reconcile=False)


def _handle_old_incidents(now: datetime) -> None:
    """As a team would have, within the hour. The latest are left for the visitor."""
    for pk, opened_at in incidents.unresolved(opened_at__lt=now - timedelta(hours=12), job=None).values_list(
        "pk", "opened_at"
    ):
        incidents.mark_handled(incidents.unresolved(pk=pk), opened_at + timedelta(minutes=5 + pk % 50))


def record(source: int, events: list[Event]) -> None:
    """The first event is heard when it was sent, and the rest when the last one was."""
    first, last = events[0].at, events[-1].at
    assert first and last
    with db.transaction():
        ingest(Token(source_id=source), events[:1], now=first)
        ingest(Token(source_id=source), events[1:], now=max(first, last))


def draw_ending(dice: random.Random, *possible: Ending) -> Ending:
    return dice.choices(possible, [ENDINGS[ending] for ending in possible])[0]


def _turns(source: int, now: datetime, dice: random.Random) -> Iterator[Entry]:
    planned: list[tuple[stories.Story, Ending, timedelta]] = [
        (stories.BACKUP, "stalled", timedelta(minutes=7)),
        (stories.TRAIN, "error", timedelta(hours=3)),
        (stories.REFUND, "withheld", timedelta(hours=25)),
    ]
    ages = sorted(timedelta(days=DAYS * dice.random() ** 1.5, minutes=10) for _ in range(TURNS))  # busier of late
    rounds = chain.from_iterable(dice.sample(stories.STORIES, len(stories.STORIES)) for _ in count())
    for ago, story in zip(ages, rounds, strict=False):
        ending = draw_ending(dice, *ENDINGS) if ago.days else "answered"
        planned.append((story, ending, ago))
    for story, ending, ago in planned:
        events = script.turn(story, ending, now - ago, dice, pace=dice.uniform(2, 7), live=False)
        yield now - ago, partial(record, source, events)


def _runs(source: int, job: stories.SampleJob, now: datetime, dice: random.Random) -> Iterator[Entry]:
    earlier = CronSim(job.cron, now - timedelta(minutes=1), reverse=True)
    times = list(takewhile(lambda at: (now - at).days < DAYS, (next(earlier) for _ in range(RUNS))))[::-1]
    defined = times[0] - timedelta(minutes=1)
    scheduled = script.event(defined, type="job.scheduled", job=job.name, name=job.name, cron=job.cron, grace=GRACE)
    yield defined, partial(record, source, [scheduled])
    for at in times:
        outcome = job.last_run if at == times[-1] else dice.choices(["ok", "failed", "missed"], [30, 2, 1])[0]
        if outcome == "missed":
            yield at, partial(_miss, source, job, at)
        else:
            yield at, partial(record, source, run(job, at, dice, ok=outcome == "ok"))


def run(job: stories.SampleJob, at: datetime, dice: random.Random, *, ok: bool) -> list[Event]:
    result = {"summary": job.summary, "delivery": "delivered", "message": "1"} if ok else {"summary": job.error}
    end = at + timedelta(seconds=dice.uniform(8, 40))
    titles, nothing_worked = stories.JOB_STEPS[job.name], dice.random() < 0.06
    events, length = [script.event(at, type="job.started", job=job.name)], (end - at) / len(titles)
    for number, title in enumerate(titles):
        step, start = {"job": job.name, "step": f"{at} {number}"}, at + length * (number + 0.1)
        worked = not nothing_worked and (ok or title != titles[-1])
        outcome = {"ok": worked, "detail": "" if worked else job.error}
        events += [
            script.event(start, job=job.name, **script.usage(stories.HELPER_MODEL, dice)),
            script.event(start, type="job.step.started", name="exec", title=title, **step),
            script.event(start + length * 0.7, type="job.step.finished", **step, **outcome),
        ]
    return [*events, script.event(end, type="job.finished", job=job.name, ok=ok, **result)]


def _miss(source: int, job: stories.SampleJob, at: datetime) -> None:
    with writing(source, at + timedelta(seconds=GRACE)) as ledger:
        jobs.review(ledger, Job.objects.get(key=job.name))
