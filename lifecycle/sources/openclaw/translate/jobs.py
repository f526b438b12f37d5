"""OpenClaw's scheduled jobs."""

import logging
from typing import Any

from pydantic import ValidationError

from lifecycle.core.events import YEAR
from lifecycle.core.schedules import LONGEST_PERIOD, SHORTEST_PERIOD, Schedule
from lifecycle.sources.openclaw.translate import records
from lifecycle.sources.openclaw.translate.memory import Announcement, Scheduler
from lifecycle.sources.openclaw.translate.translator import Translator, digest, moment

log = logging.getLogger(__name__)

GRACE_SECONDS = 300
ANNOUNCEMENTS_KEPT = 20

_DELIVERIES = {"delivered": "delivered", "not-delivered": "failed", "unknown": "unknown"}


def listed(translator: Translator, record: records.Jobs) -> None:
    """Take the whole list of jobs. One that it lacks was removed while we were not listening."""
    scheduler = translator.memory.get(Scheduler)
    scheduler.enabled = record.enabled
    for gone in sorted({*scheduler.jobs} - {str(fields.get("id")) for fields in record.jobs}):
        _remove(translator, gone)
    for fields in record.jobs:
        try:
            job = records.Job.model_validate(fields)
            if _is_watched(job):
                _define(translator, job)
        except ValidationError as error:
            fault = error.errors(include_input=False)[0]
            log.warning("Skipped OpenClaw's job %.80r: %s: %.200s", fields.get("id"), fault["loc"][-1], fault["msg"])


def changed(translator: Translator, record: records.JobChanged) -> None:
    job = record.job
    if not _is_watched(job):
        return
    if record.action == "removed":
        _remove(translator, job.id)
    elif record.action == "finished":
        _finish(translator, record)
    elif record.action == "started":
        if job.id not in translator.memory.get(Scheduler).jobs:
            _define(translator, job)
        translator.emit("job.started", job=job.id)
    else:
        _define(translator, job)


def note_announcement(translator: Translator, text: str, message: str) -> None:
    """Remember a send that may be a job's. The job's own report says that it was delivered, but has no message id."""
    scheduler = translator.memory.get(Scheduler)
    latest = Announcement(at=translator.at, start=_start_of(text), message=message)
    scheduler.announcements = [*scheduler.announcements, latest][-ANNOUNCEMENTS_KEPT:]


def _is_watched(job: records.Job) -> bool:
    return job.does != "heartbeat"


def _define(translator: Translator, job: records.Job) -> None:
    scheduler = translator.memory.get(Scheduler)
    enabled = job.enabled and scheduler.enabled
    translator.emit("job.scheduled", job=job.id, name=job.name or job.id, enabled=enabled, **_timing(translator, job))
    if job.id not in scheduler.jobs:
        scheduler.jobs.append(job.id)


def _timing(translator: Translator, job: records.Job) -> dict[str, Any]:
    """The schedule's fields. Where ours cannot express OpenClaw's, the job is due when OpenClaw says it is."""
    next_run = moment(job.next_run) if job.next_run else None
    schedule = Schedule(job.cron, job.tz or "UTC")
    if job.cron and _is_valid(schedule):
        # OpenClaw spreads jobs out on purpose, and backs off after failures.
        due = schedule.next_after(moment(translator.at))
        backoff = (next_run - due).total_seconds() if next_run and due else 0
        delay = max(0, job.stagger_ms / 1000, backoff)
        return {"cron": schedule.cron, "tz": schedule.tz, "grace": min(GRACE_SECONDS + delay, YEAR)}
    every = job.every_ms / 1000
    if SHORTEST_PERIOD <= every <= LONGEST_PERIOD:
        return {"every": every, "anchor": next_run, "grace": GRACE_SECONDS}
    # A job that waits for an event has no due time, which an anchor in the past expresses.
    return {"anchor": next_run or moment(10**12), "grace": GRACE_SECONDS}


def _is_valid(schedule: Schedule) -> bool:
    try:
        schedule.check()
    except ValueError:
        return False
    return True


def _remove(translator: Translator, key: str) -> None:
    scheduler = translator.memory.get(Scheduler)
    scheduler.jobs = [other for other in scheduler.jobs if other != key]
    translator.emit("job.removed", job=key)


def _finish(translator: Translator, record: records.JobChanged) -> None:
    during = [sent for sent in translator.memory.get(Scheduler).announcements if sent.at >= record.started]
    quoted = [sent for sent in during if sent.start == _start_of(record.summary)]
    proof = quoted or (during if len(during) == 1 else [])
    ok = record.status != "error"
    delivery = "" if record.suppressed else _DELIVERIES.get(record.delivery, "")
    skipped = f"Skipped: {record.error or 'there was nothing to do'}" if record.status == "skipped" else ""
    translator.emit(
        "job.finished",
        job=record.job.id,
        ok=ok,
        skipped=bool(skipped),
        summary=skipped or (record.summary if ok else record.error or record.summary),
        delivery=delivery,
        delivery_error=record.delivery_error if delivery == "failed" else "",
        message=proof[-1].message if proof and delivery == "delivered" else "",
    )


def _start_of(text: str) -> str:
    return digest("".join(text[:400].split())[:60])
