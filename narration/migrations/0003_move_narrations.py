"""Moves each narration into its row, and gives the keys of a draft's state their present names."""

import json
from typing import Any

from django.db import migrations

ROWS_AT_ONCE = 500
RENAMED = {"doubt_since": "unconfirmed_since", "mood": "phase"}


def split_records(apps: Any, schema_editor: Any) -> None:
    connection = schema_editor.connection
    Draft, Narration = (apps.get_model("narration", name) for name in ("Draft", "Narration"))
    last = 0
    while drafts := list(Draft.objects.using(connection.alias).filter(pk__gt=last).order_by("pk")[:ROWS_AT_ONCE]):
        narrations, states, last = [], [], drafts[-1].pk
        for draft in drafts:
            shown, narrator = json.loads(draft.chat_state_json)
            narrator.pop("waiting", None)
            states.append((json.dumps({RENAMED.get(name, name): value for name, value in shown.items()}), draft.pk))
            if narrator or draft.narration or draft.narrate_at:
                values = {"text": draft.narration, "narrator_json": json.dumps(narrator), "due_at": draft.narrate_at}
                narrations.append(Narration(pk=draft.pk, **values))
        Narration.objects.using(connection.alias).bulk_create(narrations)
        with connection.cursor() as cursor:
            cursor.executemany("UPDATE narration_draft SET chat_state_json = %s WHERE turn_id = %s", states)


class Migration(migrations.Migration):
    dependencies = [("narration", "0002_narration_rows")]

    operations = [migrations.RunPython(split_records)]
