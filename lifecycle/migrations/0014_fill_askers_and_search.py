"""Fills the new columns and the index from what is stored.

It imports the project's own `words`, because queries must be cut in the same way as the texts.
"""

from itertools import chain, islice
from typing import Any

from django.db import migrations
from django.db.models import Case, F, OuterRef, Subquery, Value, When
from django.db.models.functions import Coalesce, Greatest, Least

from lifecycle.core import words
from lifecycle.core.receipt import without_receipt

ROWS_AT_ONCE = 500


def fill(apps: Any, schema_editor: Any) -> None:
    turns, messages, deliveries, entries = (
        apps.get_model("lifecycle", name).objects.using(schema_editor.connection.alias)
        for name in ("Turn", "Message", "Delivery", "SearchEntry")
    )
    deliveries.update(written_at=Least("said_at", "created_at"))

    first = messages.filter(turn=OuterRef("pk")).order_by("pk")
    turns.update(**{name: Coalesce(Subquery(first.values(name)[:1]), Value("")) for name in ("sender", "sender_name")})

    answers = deliveries.filter(turn=OuterRef("pk"), proactive=False, kind__in=("final", "tool"), phase="delivered")
    arrival = Case(
        When(reported="delivered", then=Least("reported_at", "settled_at")),
        When(platform="", then="written_at"),
        default="settled_at",
    )
    answer = answers.order_by("kind", "-said_at").values(arrival=arrival)[:1]  # a final, if it has one
    turns.filter(state="responded").update(answered_at=Greatest(F("opened_at"), Coalesce(Subquery(answer), "closed_at")))

    asked = messages.values_list("turn", "sender_name", "text").iterator(ROWS_AT_ONCE)
    replies = deliveries.filter(kind__in=("final", "tool", "error"), turn__isnull=False, body__isnull=False)
    said = replies.values_list("turn", "pk", "body__text").iterator(ROWS_AT_ONCE)
    texts = chain(
        ((turn, None, f"{name} {text}") for turn, name, text in asked),
        ((turn, pk, without_receipt(text)) for turn, pk, text in said),
    )
    rows = (
        entries.model(turn_id=turn, delivery_id=delivery, words=entry)
        for turn, delivery, text in texts
        for entry in words.entries(text)
    )
    while batch := list(islice(rows, ROWS_AT_ONCE)):
        entries.bulk_create(batch)


class Migration(migrations.Migration):
    dependencies = [("lifecycle", "0013_askers_and_search")]

    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
