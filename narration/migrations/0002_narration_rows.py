import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("lifecycle", "0004_move_facts_into_rows"), ("narration", "0001_initial")]

    operations = [
        migrations.RemoveIndex("draft", "narrations_due"),
        migrations.RenameField("draft", "record", "chat_state_json"),
        migrations.CreateModel(
            "Narration",
            [
                ("due_at", models.DateTimeField(blank=True, editable=False, null=True)),
                ("holder", models.CharField(blank=True, editable=False, max_length=25)),
                (
                    "turn",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="narration",
                        serialize=False,
                        to="lifecycle.turn",
                    ),
                ),
                ("text", models.TextField(blank=True)),
                ("narrator_json", models.TextField(default="{}")),
            ],
        ),
    ]
