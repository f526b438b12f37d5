from typing import Any

from django.db import migrations, models


def mark_known_runs(apps: Any, schema_editor: Any) -> None:
    """The runs that have gone wrong by now have had their incidents."""
    apps.get_model("lifecycle", "JobRun").objects.filter(state__in=("failed", "missed")).update(has_incident=True)


class Migration(migrations.Migration):
    dependencies = [("lifecycle", "0023_call_waits")]

    operations = [
        migrations.AddField("jobrun", "has_incident", models.BooleanField(default=False)),
        migrations.AlterField(
            "jobrun",
            "state",
            models.CharField(
                choices=[(state, state) for state in ("ok", "running", "failed", "missed", "skipped")], max_length=10
            ),
        ),
        migrations.RunPython(mark_known_runs, migrations.RunPython.noop),
    ]
