"""A job's state is that of its latest run, and a run that is going has a deadline."""

from datetime import timedelta

from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.state import StateApps
from django.utils import timezone


def move_state_to_runs(apps: StateApps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    now = timezone.now()
    for job in apps.get_model("lifecycle", "Job").objects.using(schema_editor.connection.alias).iterator():
        latest = job.runs.order_by("at", "pk").last()
        if job.state in ("failed", "missed") and not (latest and latest.state == job.state):
            at = latest.at if latest else job.defined_at or now
            job.runs.create(state=job.state, at=at, summary="The details of this run were no longer kept.")
        for run in job.runs.filter(state="running"):
            run.deadline = max(now, run.at + timedelta(hours=1, seconds=job.grace))
            run.save()
            job.due_at = min(job.due_at or run.deadline, run.deadline)
            job.save()
    schema_editor.connection.check_constraints()  # Postgres alters no table that has checks pending


class Migration(migrations.Migration):
    dependencies = (("lifecycle", "0001_initial"),)

    operations = (
        migrations.AddField("jobrun", "deadline", models.DateTimeField(blank=True, null=True)),
        migrations.RunPython(move_state_to_runs),
        migrations.RemoveField("job", "recovering"),
        migrations.RemoveField("job", "state"),
        migrations.AlterModelOptions("jobrun", {"ordering": ("-at", "-pk")}),
        migrations.AddIndex(
            "jobrun", models.Index(condition=models.Q(deadline__isnull=False), fields=["job"], name="runs_open")
        ),
    )
