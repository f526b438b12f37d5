"""Adds the tables and columns that the next migration fills."""

from typing import Any

import django.db.models.deletion
from django.db import migrations, models

PHASES = [
    "unrouted", "awaiting_report", "queued", "retrying", "unconfirmed", "repeating",
    "delivered", "partial", "withheld", "failed", "unknown",
]
OUTCOMES = ["landed", "found", "absent", "unverifiable", "limited", "unreached", "fault", "unknown", "gone", "refused"]


def choices(names: list[str]) -> list[tuple[str, str]]:
    return [(name, name) for name in names]


def row_id() -> Any:
    return ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID"))


def owner(model: str, related_name: str, **options: Any) -> Any:
    return models.ForeignKey(
        on_delete=django.db.models.deletion.CASCADE, related_name=related_name, to=f"lifecycle.{model}", **options
    )


class Migration(migrations.Migration):
    dependencies = [("lifecycle", "0002_job_state_from_runs")]

    operations = [
        migrations.RenameModel("Memo", "TranslatorState"),
        # Turns
        migrations.RemoveIndex("turn", "turns_unseen"),
        migrations.RenameField("turn", "unseen", "needs_reconcile"),
        migrations.RenameField("turn", "record", "record_json"),
        migrations.AlterField("turn", "agent", models.CharField(max_length=255, null=True)),
        migrations.CreateModel(
            "ToolCall",
            [
                row_id(),
                ("turn", owner("turn", "calls", db_index=False)),
                ("key", models.CharField(max_length=255)),
                (
                    "state",
                    models.CharField(choices=choices(["running", "ok", "failed", "denied", "abandoned"]), max_length=10),
                ),
                ("name", models.CharField(max_length=255, null=True)),
                ("line", models.TextField(blank=True)),
                ("is_shown", models.BooleanField(default=False)),
                ("subagent", models.CharField(blank=True, max_length=255)),
                ("started_at", models.DateTimeField(null=True)),
                ("start_heard", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
            ],
            options={"constraints": [models.UniqueConstraint(fields=("turn", "key"), name="one_call_per_key")]},
        ),
        # Sub-agents
        migrations.AlterField("subagent", "task", models.TextField(null=True)),
        migrations.AlterField(
            "subagent", "state", models.CharField(choices=choices(["running", "completed", "failed"]), max_length=12)
        ),
        migrations.AddField("subagent", "given_up", models.BooleanField(default=False)),
        migrations.AddField("subagent", "doing", models.CharField(blank=True, max_length=10)),
        migrations.AddField("subagent", "heard", models.DateTimeField(null=True)),
        migrations.AddField("subagent", "worked_at", models.DateTimeField(null=True)),
        migrations.AddField("subagent", "waiting_on", models.CharField(blank=True, max_length=10)),
        migrations.AddField("subagent", "waiting_at", models.DateTimeField(null=True)),
        migrations.AddField("subagent", "running_calls", models.PositiveIntegerField(default=0)),
        # Deliveries
        migrations.RemoveIndex("delivery", "facts_in_use"),
        migrations.RemoveIndex("delivery", "deliveries_by_key"),
        migrations.RemoveIndex("delivery", "deliveries_over_time"),
        migrations.RemoveIndex("delivery", "deliveries_presumed"),
        migrations.RenameField("delivery", "fact", "news"),
        migrations.RenameField("delivery", "presume_at", "report_deadline"),
        migrations.RenameField("delivery", "doubt_since", "unconfirmed_since"),
        migrations.RenameField("delivery", "state", "phase"),
        migrations.RenameField("delivery", "parts", "old_parts"),
        migrations.RenameField("delivery", "attempts", "old_attempts"),
        migrations.AlterField(
            "delivery", "phase", models.CharField(choices=choices(PHASES), default="unrouted", max_length=15)
        ),
        migrations.AddField("delivery", "digest", models.CharField(default="", max_length=16), preserve_default=False),
        migrations.AlterField("delivery", "agent", models.CharField(blank=True, max_length=255, null=True)),
        migrations.CreateModel(
            "DeliveryText",
            [
                (
                    "delivery",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="body",
                        serialize=False,
                        to="lifecycle.delivery",
                    ),
                ),
                ("text", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            "DeliveryPart",
            [
                row_id(),
                ("delivery", owner("delivery", "parts", db_index=False)),
                ("text", models.TextField()),
                ("end", models.PositiveIntegerField()),
            ],
            options={"indexes": [models.Index(fields=["delivery", "id"], name="parts_by_delivery")]},
        ),
        migrations.CreateModel(
            "DeliveryAttempt",
            [
                row_id(),
                ("delivery", owner("delivery", "attempts")),
                ("at", models.DateTimeField()),
                ("is_send", models.BooleanField()),
                ("outcome", models.CharField(blank=True, choices=choices(OUTCOMES), max_length=12)),
                ("detail", models.TextField(blank=True)),
            ],
        ),
        migrations.AddField("activity", "delivery", owner("delivery", "activity", blank=True, null=True)),
        # Channels
        migrations.RemoveIndex("channel", "channels_to_describe"),
        migrations.RenameField("channel", "ask_at", "due_at"),
        migrations.AlterField("channel", "parent", models.CharField(editable=False, max_length=255, null=True)),
        migrations.AddField("channel", "holder", models.CharField(blank=True, editable=False, max_length=25)),
        migrations.AddField("channel", "direct", models.BooleanField(default=False, editable=False)),
        migrations.AddField("channel", "lookup_since", models.DateTimeField(editable=False, null=True)),
        migrations.AddField("channel", "lookup_error", models.TextField(blank=True, editable=False)),
    ]
