"""The tool calls and sub-agents of a job's runs. Callers hold the source's lock.

A step or a model call names its job and not its run, and belongs to the run that was going at its time. One that comes
before its run has been reported waits without a run, until `adopt` gives it one.
"""

from datetime import datetime, timedelta

from django.db.models import Q

from lifecycle.core import events, tools
from lifecycle.core.states import JobState
from lifecycle.ledger.ledger import Ledger
from lifecycle.models import Job, JobRun, RunStep

# A report with no time of its own can follow the end of its run by this much.
_LATE_REPORT = timedelta(seconds=10)


def record(ledger: Ledger, job: Job, event: events.JobStepStarted | events.JobStepFinished) -> None:
    at = event.at or ledger.now
    step = job.steps.filter(key=event.step).first()
    if step and isinstance(event, events.JobStepStarted) and _was_over(step, at):
        _free_key(job, step)
        step = None
    step = step or RunStep(job=job, key=event.step, at=at)
    if step.run:
        _count(step.run, step, -1)
    if isinstance(event, events.JobStepFinished):
        step.ended_at, step.ok, step.detail = at, event.ok, event.detail
    else:
        step.at, step.subagent, step.kind = at, event.subagent, "subagent" if event.task else "tool"
        shown = ledger.levels.of().command_text
        step.line = event.task or tools.summarise(event.name, event.title, event.args, command_text=shown) or event.name
        step.run = run_of(job, at, event.subagent)
    if step.run:
        _count(step.run, step, 1)
    step.save()


def run_of(job: Job, at: datetime, subagent: str = "") -> JobRun | None:
    """The run that was going at this time, or the one that started this sub-agent, which can outlive it."""
    if subagent and (parent := job.steps.filter(key=subagent).exclude(run=None).first()):
        return parent.run
    run = job.runs.exclude(state=JobState.MISSED).filter(at__lte=at).first()
    if run and run.finished_at and at > run.finished_at + _LATE_REPORT:
        return None
    return run


def adopt(job: Job, run: JobRun) -> None:
    """Give a run that has just been reported the steps and model calls that were reported before it."""
    own = Q(run=None)
    if run.started_at:  # an earlier run may have been given some of them
        own = Q(at__gte=run.at) & (own | Q(run__at__lt=run.at, subagent=""))
    if run.finished_at:
        own &= Q(at__lte=run.finished_at)
    steps, calls = job.steps.filter(own).exclude(kind=""), job.model_calls.filter(own)
    if earlier_runs := {*steps.values_list("run", flat=True), *calls.values_list("run", flat=True)}:
        steps.update(run=run)
        calls.update(run=run)
        for each in [run, *job.runs.filter(pk__in=earlier_runs - {None})]:
            _recount(each)


def _was_over(step: RunStep, at: datetime) -> bool:
    """Whether the step had started, and it or its run had ended, before this time."""
    ended_at = step.ended_at or (step.run.finished_at if step.run else None)
    return bool(step.kind and ended_at and ended_at < at)


def _free_key(job: Job, step: RunStep) -> None:
    """Rename a step whose key a later one uses, as happens when each run numbers its steps from one."""
    key = f"#{step.pk} {step.key}"[:255]
    job.steps.filter(pk=step.pk).update(key=key)
    if step.kind == "subagent":
        job.steps.filter(subagent=step.key).update(subagent=key)
        job.model_calls.filter(subagent=step.key).update(subagent=key)


def _count(run: JobRun, step: RunStep, times: int) -> None:
    if step.kind == "tool":
        run.tool_calls += times
        if step.ok is False:
            run.failed_tool_calls += times
        run.save()


def _recount(run: JobRun) -> None:
    calls = run.steps.filter(kind="tool")
    run.tool_calls, run.failed_tool_calls = calls.count(), calls.filter(ok=False).count()
    run.input_tokens, run.output_tokens, run.cost, run.unpriced_calls = 0, 0, None, 0
    for call in run.model_calls.all():
        run.add_usage(call)
    run.save()
