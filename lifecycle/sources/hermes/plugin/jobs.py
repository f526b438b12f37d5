"""Turns records of cron jobs into events."""

from collections.abc import Callable
from typing import Any

from .attachments import Attachments


class Jobs:
    def __init__(self, send: Callable[..., None], source: str) -> None:
        self._send, self._source = send, source
        self._sends: dict[str, list[dict[str, Any]]] = {}  # of each job that is running
        self._attachments: dict[str, Attachments] = {}
        self._failures: dict[str, str] = {}

    def running_in(self, session: str) -> str | None:
        return next((job for job in self._sends if session.startswith(f"cron_{job}_")), None)

    def fail(self, job: str, error: str) -> None:
        """Mark a job's run as failed, though Hermes will call it a success."""
        self._failures[job] = error

    def on_job(
        self, job: str, name: str, schedule: dict[str, Any], enabled: bool | None, next_run_at: str | None, zone: str
    ) -> None:
        when: dict[str, Any]
        if schedule["kind"] == "interval":  # counted from the end of the last run, so its anchor moves
            when = {"every": schedule["minutes"] * 60, "anchor": next_run_at}
        elif schedule["kind"] == "cron" and zone and len(schedule["expr"].split()) == 5:
            when = {"cron": schedule["expr"], "tz": zone}
        else:  # we expect only the run that Hermes plans next
            when = {"anchor": next_run_at or schedule.get("run_at")}
        if any(when.values()):
            self._send("job.scheduled", job=job, name=name or job, enabled=enabled is not False, **when)

    def on_job_removed(self, job: str) -> None:
        self._send("job.removed", job=job)

    def on_job_start(self, job: str) -> None:
        self._sends[job], self._attachments[job] = [], Attachments()
        self._send("job.started", job=job)

    def on_job_send(self, job: str, chat: dict[str, Any], text: str, **result: Any) -> None:
        self._sends.get(job, []).append(result)
        # After a failure Hermes tries another way, which we cannot see. The run's end says how that went.
        if result["outcome"] == "delivered":
            self._send(
                "reply.reported", chat={**chat, "account": self._source}, agent=self._source, text=text, **result
            )

    def on_job_files(self, job: str, files: dict[str, str], is_sent: bool) -> None:
        if job in self._attachments:
            self._attachments[job].add(files, is_sent=is_sent)

    def on_job_end(self, job: str, ok: bool, error: str | None, delivery_error: str | None) -> None:
        if failure := self._failures.pop(job, ""):
            ok, error = False, error or failure
        sends, delivery = self._sends.pop(job, []), dict[str, Any]()
        missing = self._attachments.pop(job, Attachments()).missing()
        has_text_arrived = bool(sends) and all(send["outcome"] == "delivered" for send in sends)
        if delivery_error:
            delivery = {"delivery": "failed", "delivery_error": delivery_error}
        elif has_text_arrived and missing:
            delivery = {"delivery": missing[-1]["outcome"], "delivery_error": missing[-1]["error"]}
        elif has_text_arrived:
            delivery = {"delivery": "delivered", "message": sends[0]["message"]}
        elif sends:
            delivery = {"delivery": "unknown"}
        summary = (error or "").partition("\n")[0]  # the later lines of a script's error are its output
        self._send("job.finished", job=job, ok=ok, summary=summary, **delivery)
