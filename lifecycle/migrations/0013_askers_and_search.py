"""Adds the columns that lists and charts read, and the full-text index."""

from typing import Any

from django.db import migrations, models
from django.utils.timezone import now

INDEX = {
    "sqlite": (
        """CREATE VIRTUAL TABLE lifecycle_searchindex USING fts5(
            words, content=lifecycle_searchentry, content_rowid=id, columnsize=0, tokenize="ascii tokenchars '%$'"
        )""",
        """CREATE TRIGGER search_entry_added AFTER INSERT ON lifecycle_searchentry BEGIN
            INSERT INTO lifecycle_searchindex (rowid, words) VALUES (new.id, new.words);
        END""",
        """CREATE TRIGGER search_entry_deleted AFTER DELETE ON lifecycle_searchentry BEGIN
            INSERT INTO lifecycle_searchindex (lifecycle_searchindex, rowid, words) VALUES ('delete', old.id, old.words);
        END""",
    ),
    # The words are already cut and folded, so Postgres's own parser, which depends on the locale, is not used.
    "postgresql": (
        """ALTER TABLE lifecycle_searchentry ADD lexemes tsvector
            GENERATED ALWAYS AS (array_to_tsvector(string_to_array(btrim(words), ' '))) STORED""",
        "CREATE INDEX lifecycle_searchindex ON lifecycle_searchentry USING gin (lexemes)",
    ),
}
NO_INDEX = {"sqlite": "DROP TABLE lifecycle_searchindex", "postgresql": "DROP INDEX lifecycle_searchindex"}


def add_index(apps: Any, schema_editor: Any) -> None:
    for statement in INDEX[schema_editor.connection.vendor]:
        schema_editor.execute(statement, None)


def drop_index(apps: Any, schema_editor: Any) -> None:
    schema_editor.execute(NO_INDEX[schema_editor.connection.vendor])


class Migration(migrations.Migration):
    dependencies = [("lifecycle", "0012_daily_usage_run_steps_and_waits")]

    operations = [
        migrations.RemoveIndex("delivery", "deliveries_over_time"),
        migrations.RemoveIndex("turn", "turns_by_channel"),
        migrations.RemoveIndex("turn", "turns_by_agent"),
        migrations.RemoveIndex("turn", "turns_over_time"),
        migrations.AddField("delivery", "written_at", models.DateTimeField(default=now), preserve_default=False),
        migrations.AddField("turn", "answered_at", models.DateTimeField(blank=True, null=True)),
        migrations.AddField("turn", "sender", models.CharField(blank=True, max_length=255)),
        migrations.AddField("turn", "sender_name", models.CharField(blank=True, max_length=255)),
        migrations.AddIndex(
            "delivery",
            models.Index(
                fields=["phase", "kind", "written_at", "agent", "platform", "channel"], name="deliveries_over_time"
            ),
        ),
        migrations.AddIndex("message", models.Index(fields=["sender", "turn"], name="messages_by_sender")),
        migrations.AddIndex(
            "turn", models.Index(fields=["channel", "id", "platform", "agent", "opened_at"], name="turns_by_channel")
        ),
        migrations.AddIndex(
            "turn", models.Index(fields=["agent", "id", "platform", "channel", "opened_at"], name="turns_by_agent")
        ),
        migrations.AddIndex(
            "turn",
            models.Index(
                fields=["state", "opened_at", "answered_at", "agent", "platform", "channel"], name="turns_over_time"
            ),
        ),
        migrations.CreateModel(
            name="SearchEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("words", models.TextField()),
                ("delivery", models.ForeignKey("lifecycle.delivery", models.CASCADE, null=True, related_name="+")),
                ("turn", models.ForeignKey("lifecycle.turn", models.CASCADE, related_name="+")),
            ],
            options={"verbose_name_plural": "search entries"},
        ),
        migrations.RunPython(add_index, drop_index),
    ]
