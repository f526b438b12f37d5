"""The tools and sub-agents of a scheduled job's run. Its session's key names the job."""

import re

from lifecycle.sources.openclaw.translate.memory import Run, Session
from lifecycle.sources.openclaw.translate.translator import Translator, short

_JOB_SESSION = re.compile(r"agent:[^:]+:cron:([^:]+)(?::|$)")


def job_of(key: str, session: Session) -> str:
    """The job that this session, or whoever spawned it, runs. Empty for any other session."""
    named = _JOB_SESSION.match(key)
    return named[1] if named else session.job


def begin(key: str, session: Session, run_id: str, run: Run) -> None:
    run.job, session.run = job_of(key, session), run_id
    if session.job:
        run.subagent = short(key)


def spawned(translator: Translator, parent_key: str, child_key: str, task: str) -> None:
    parent, child = translator.session(parent_key), translator.session(child_key)
    child.job, child.finished = job_of(parent_key, parent), False
    owner = short(parent_key) if parent.job else ""
    translator.emit("job.step.started", job=child.job, step=short(child_key), task=task, subagent=owner)


def finish_child(translator: Translator, key: str, *, ok: bool, summary: str) -> None:
    child = translator.session(key)
    if child.job and not child.finished:
        child.finished = True
        translator.emit("job.step.finished", job=child.job, step=short(key), ok=ok, detail=summary)
