"""Watches Hermes's scheduler, which has no hooks: its schedules, and the start, delivery and end of each run."""

import inspect
import json
import os
import threading
import time
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Any

from . import handling, tags
from .bridge import FOLDER, Bridge, contained

UNWATCHED = "This version of Hermes does not let the plugin see its scheduler, so cron jobs are not reported."
POLL_SECONDS = 10
_REPORTED = FOLDER / "jobs.json"  # so that a job which is removed while the gateway is down is reported after a restart


def watch(bridge: Bridge) -> None:
    try:
        scheduler: Any = import_module("cron.scheduler")
        run_one_job, mark_job_run = scheduler.run_one_job, scheduler.mark_job_run
        deliver_result = scheduler._deliver_result
        inspect.signature(deliver_result).bind(job={}, content="")
        signature = inspect.signature(mark_job_run)
        signature.bind(job_id="", success=True, error=None, delivery_error=None)
        inspect.signature(run_one_job).bind(job={})
        schedules = _Schedules(bridge)
    except (ImportError, AttributeError, TypeError):
        bridge.report_fault(UNWATCHED)
        return

    @wraps(run_one_job)
    def watched_run(job: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        with contained():
            schedules.report()
            bridge.record("job_start", job=job["id"])
        return run_one_job(job, *args, **kwargs)

    @wraps(deliver_result)
    def watched_delivery(job: dict[str, Any], content: str, *args: Any, **kwargs: Any) -> Any:
        before = handling.delivering_job.get()
        with contained():
            handling.delivering_job.set(job["id"])
            if files := tags.files_in(content):
                bridge.record("job_files", job=job["id"], files=files, is_sent=False)
        try:
            return deliver_result(job, content, *args, **kwargs)
        finally:
            handling.delivering_job.set(before)

    @wraps(mark_job_run)
    def watched_end(*args: Any, **kwargs: Any) -> Any:
        with contained():
            given = signature.bind(*args, **kwargs).arguments
            errors = {name: given.get(name) for name in ("error", "delivery_error")}
            bridge.record("job_end", job=given["job_id"], ok=given["success"], **errors)
        return mark_job_run(*args, **kwargs)

    scheduler.run_one_job, scheduler.mark_job_run = watched_run, watched_end
    scheduler._deliver_result = watched_delivery
    threading.Thread(target=schedules.poll, name="openclaw-web-cron", daemon=True).start()


class _Schedules:
    def __init__(self, bridge: Bridge) -> None:
        self._bridge, self._lock = bridge, threading.Lock()
        self._load_jobs = import_module("cron.jobs").load_jobs
        self._zone = str(import_module("hermes_time").get_timezone() or _local_zone())
        self._reported: dict[str, Any] = {}
        with contained():
            self._reported = dict.fromkeys(json.loads(_REPORTED.read_bytes())) if _REPORTED.exists() else {}

    def poll(self) -> None:
        while True:
            self.report()
            time.sleep(POLL_SECONDS)

    @contained()
    def report(self) -> None:
        """Report the jobs that have changed."""
        with self._lock:
            fields = ("name", "schedule", "enabled", "next_run_at")
            jobs = {job["id"]: {name: job.get(name) for name in fields} for job in self._load_jobs()}
            before, self._reported = self._reported, jobs
            for key, job in jobs.items():
                if job != before.get(key):
                    self._bridge.record("job", job=key, zone=self._zone, **job)
            for key in before.keys() - jobs.keys():
                self._bridge.record("job_removed", job=key)
            if jobs.keys() != before.keys():
                _REPORTED.write_text(json.dumps(list(jobs)))


def _local_zone() -> str:
    """The name of this machine's time zone, or nothing if it cannot be told."""
    return "" if os.environ.get("TZ") else str(Path("/etc/localtime").resolve()).partition("zoneinfo/")[2]
