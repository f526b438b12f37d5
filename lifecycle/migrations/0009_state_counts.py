from typing import Any

from django.db import migrations, models


def count_stored_rows(apps: Any, schema_editor: Any) -> None:
    alias = schema_editor.connection.alias
    totals = apps.get_model("lifecycle", "StateCount").objects.using(alias)
    for name, column in (("Turn", "state"), ("SubAgent", "state"), ("Delivery", "phase")):
        rows = apps.get_model("lifecycle", name).objects.using(alias)
        for state, count in rows.values_list(column).annotate(models.Count("pk")):
            totals.create(shard=0, model=name, state=state, count=count)


class Migration(migrations.Migration):

    dependencies = [
        ('lifecycle', '0008_recent_calls'),
    ]

    operations = [
        migrations.CreateModel(
            name='StateCount',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('shard', models.BigIntegerField()),
                ('model', models.CharField(max_length=20)),
                ('state', models.CharField(max_length=15)),
                ('count', models.BigIntegerField()),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('shard', 'model', 'state'), name='one_count_per_state')],
            },
        ),
        migrations.RunPython(count_stored_rows),
    ]
