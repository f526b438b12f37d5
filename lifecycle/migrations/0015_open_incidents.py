"""Opens an incident for whatever is wrong in the stored history. None of them is alerted on or announced.

It imports nothing from the project, so that it does the same in every later release.
"""

import hashlib
import json
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import takewhile
from typing import Any

from django.db import migrations
from django.db.models import F, Max

Json = dict[str, Any]

AGENT_KINDS = ("final", "tool", "error")
APPROVAL_AFTER = timedelta(seconds=300)
HEADLINES = {
    "timeout stalled": "The agent has gone quiet and may be stuck.",
    "timeout overdue": "This is taking longer than it should, and there is no answer yet.",
    "timeout source_down": "The agent went offline. It may pick this up again when it is back.",
    "error failed": "The agent stopped with an error.",
    "error interrupted": "The agent was interrupted and did not pick this up again.",
    "error abandoned": "The agent never came back to this.",
    "undelivered failed": "The answer could not be delivered.",
    "undelivered withheld": "The agent wrote a reply but did not send it to this chat.",
    "undelivered partial": "Only part of the answer could be delivered.",
    "undelivered unknown": "The answer may not have arrived: its delivery could not be confirmed.",
}
HOW_LOST = {"failed": "could not be delivered", "partial": "arrived only in part", "unknown": "may not have arrived"}


def of_sources(apps: Any) -> Iterator[Json]:
    for source in apps.get_model("lifecycle", "Source").objects.exclude(down_since=None):
        subject, headline = f"source {source.pk}", f"{source.name} is down."
        yield dict(
            kind="source.down", subject=subject, cause=subject, headline=headline, source_id=source.pk,
            opened_at=source.down_since,
        )


def of_delivery(delivery: Any, kind: str, headline: str, reason: str) -> Json:
    type(delivery).objects.filter(pk=delivery.pk).update(has_incidents=True)
    digest = hashlib.sha256(" ".join(delivery.reason.split()).encode()).hexdigest()[:16]
    cause = f"refusal {delivery.platform} {digest}"
    return dict(
        kind=kind, subject=f"delivery {delivery.pk}", cause=cause, reason=reason, headline=headline,
        detail=delivery.reason, source_id=delivery.source_id, turn_id=delivery.turn_id, delivery_id=delivery.pk,
        opened_at=delivery.settled_at or delivery.created_at,
    )


def of_turn(turn: Any, record: Json, now: datetime | None) -> Iterator[Json]:
    """Also note each in the record, so that the ledger resolves it when its fault ends."""
    troubles, kind = record.setdefault("troubles", {}), f"turn.{turn.state}"
    headline = HEADLINES.get(f"{turn.state} {turn.reason}")
    common = dict(subject=f"turn {turn.pk}", source_id=turn.source_id, turn_id=turn.pk)
    if headline and turn.state == "undelivered":
        replies = turn.deliveries.filter(proactive=False, kind__in=("final", "tool"), phase=turn.reason)
        if reply := replies.order_by("kind", "-said_at", "-pk").first():
            troubles[kind] = str(reply.pk)
            yield of_delivery(reply, kind, headline, turn.reason)
    elif headline and not (turn.reason == "source_down" and turn.source.down_since):
        troubles[kind] = turn.reason
        error = (record.get("finish") or {}).get("error", "") if turn.state == "error" else ""
        yield dict(
            common, kind=kind, cause=f"{turn.reason} source {turn.source_id}", reason=turn.reason, headline=headline,
            detail=error, opened_at=turn.closed_at or datetime.fromisoformat(record["last_heard"]),
        )
    if turn.closed_at is None and record.get("approval_heard") and not record.get("interrupted"):
        since = datetime.fromisoformat(record["approval_heard"])
        turn.due_at = min(filter(None, [turn.due_at, since + APPROVAL_AFTER]))
        if now and since + APPROVAL_AFTER <= now:
            troubles["turn.approval"] = "approval"
            headline = "The agent is waiting for a person's approval."
            yield dict(common, kind="turn.approval", cause=f"approval {turn.pk}", headline=headline, opened_at=since)
    quiet = turn.subagents.filter(state="running", quiet=True).first() if turn.closed_at is None else None
    if quiet and turn.state != "timeout":
        troubles["subagent.stalled"] = ""
        yield dict(
            common, kind="subagent.stalled", cause=f"subagent.stalled turn {turn.pk}",
            headline="A sub-agent has gone quiet.", detail=quiet.task or "", opened_at=quiet.heard,
        )


def of_turns(apps: Any) -> Iterator[Json]:
    turns = apps.get_model("lifecycle", "Turn").objects
    now = apps.get_model("lifecycle", "ServiceHeartbeat").objects.aggregate(at=Max("at"))["at"]
    for pk in list(turns.exclude(state__in=("responded", "silent", "cancelled")).values_list("pk", flat=True)):
        turn = turns.select_related("source").get(pk=pk)
        record = json.loads(turn.record_json)
        yield from of_turn(turn, record, now)
        turns.filter(pk=pk).update(record_json=json.dumps(record), due_at=turn.due_at)


def of_messages(apps: Any) -> Iterator[Json]:
    messages = apps.get_model("lifecycle", "Delivery").objects.filter(kind__in=AGENT_KINDS)
    messages.exclude(due_at=None).update(late_at=F("created_at") + timedelta(seconds=30))
    for delivery in list(messages.filter(phase__in=HOW_LOST, has_incidents=False)):
        headline = f"A message from the agent {HOW_LOST[delivery.phase]}."
        yield of_delivery(delivery, "delivery.failed", headline, delivery.kind)


def of_jobs(apps: Any) -> Iterator[Json]:
    for job in apps.get_model("lifecycle", "Job").objects.filter(enabled=True, removed=False):
        runs = list(job.runs.order_by("-at", "-pk")[:100])
        ended = [run for run in runs if run.state != "running"]
        subject = f"job {job.pk}"
        common = dict(subject=subject, source_id=job.source_id, job_id=job.pk)
        bad = list(takewhile(lambda run: run.state != "ok", ended))
        if bad and not (bad[0].state == "missed" and runs[0].state == "running"):
            what = "failed" if bad[0].state == "failed" else "did not start when it was due"
            yield dict(
                common, kind=f"job.{bad[0].state}", headline=f"{job.name} {what}.", detail=bad[0].summary,
                cause=f"source {job.source_id}" if job.source.down_since else subject, occurrences=len(bad),
                opened_at=bad[-1].finished_at or bad[-1].at,
            )
        elif ended and ended[0].delivery == "failed":
            yield dict(
                common, kind="delivery.failed", cause=f"delivery.failed {subject}",
                headline=f"{job.name} ran, but its message was not delivered.", opened_at=ended[0].at,
            )


def open_incidents(apps: Any, schema_editor: Any) -> None:
    model = apps.get_model("lifecycle", "Incident")
    found = [*of_sources(apps), *of_turns(apps), *of_messages(apps), *of_jobs(apps)]
    for values in found:
        values["detail"] = " ".join(values.get("detail", "").split())[:300]
    rows = [model(**values, needs_alerting=False) for values in sorted(found, key=lambda values: values["opened_at"])]
    model.objects.bulk_create(rows, batch_size=500, ignore_conflicts=True)


class Migration(migrations.Migration):
    dependencies = [("lifecycle", "0014_fill_askers_and_search")]

    operations = [migrations.RunPython(open_incidents)]
