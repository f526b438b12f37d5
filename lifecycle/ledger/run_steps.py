"""The tool calls and sub-agents of a job's runs. Callers hold the source's lock.

A step or a model call names its job and not its run, and belongs to the run that was going at its time. One that comes
before its run has been reported waits without a run, until `adopt` gives it one.
"""

from datetime import datetime, timedelta

from django.db.models import Count, Q, Sum

from lifecycle.core import events, tools
from lifecycle.core.states import JobState
from lifecycle.ledger.ledger import Ledger
from lifecycle.models import Job, JobRun, RunStep

# A report with no time of its own can follow the end of its run by this much.
_LATE_REPORT = timedelta(seconds=10)


def record(ledger: Ledger, job: Job, event: events.JobStepStarted | events.JobStepFinished) -> None:
    at = event.at or ledger.now
    step = job.steps.filter(key=event.step).first() or RunStep(job=job, key=event.step, at=at)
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
    """Give a run that has just been reported the steps and model calls that came before it was."""
    own = Q(run=None)
    if run.started_at:  # an earlier run may have been given some of them
        own = Q(at__gte=run.at) & (own | Q(run__at__lt=run.at, subagent=""))
    if run.finished_at:
        own &= Q(at__lte=run.finished_at)
    steps, calls = job.steps.filter(own).exclude(kind=""), job.model_calls.filter(own)
    if losers := {*steps.values_list("run", flat=True), *calls.values_list("run", flat=True)}:
        steps.update(run=run)
        calls.update(run=run)
        for each in [run, *job.runs.filter(pk__in=losers - {None})]:
            _recount(each)


def _count(run: JobRun, step: RunStep, times: int) -> None:
    if step.kind == "tool":
        run.tool_calls += times
        if step.ok is False:
            run.failed_tool_calls += times
        run.save()


def _recount(run: JobRun) -> None:
    calls = run.steps.filter(kind="tool")
    run.tool_calls, run.failed_tool_calls = calls.count(), calls.filter(ok=False).count()
    used = run.model_calls.aggregate(
        input=Sum("input_tokens", default=0),
        output=Sum("output_tokens", default=0),
        dollars=Sum("cost"),
        unpriced=Count("pk", filter=Q(cost=None)),
    )
    run.input_tokens, run.output_tokens = used["input"], used["output"]
    run.cost, run.unpriced_calls = used["dollars"], used["unpriced"]
    run.save()
