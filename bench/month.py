"""Stretches a database of a few hours into a month, by copying its rows. `pages` runs it while nothing else does."""

from datetime import timedelta

from django.apps import apps
from django.contrib.auth.models import User
from django.db import connection, transaction
from django.db.models import DateTimeField, F, Max, Sum
from django.db.models.functions import TruncDate

from feed.models import Grant
from lifecycle.models import Channel, DailyUsage, Delivery, StateCount, Turn

COPIED = ("Turn", "Message", "Event", "ToolCall", "SubAgent", "Delivery", "Activity", "JobRun", "ModelCall")


def shifted(column, seconds):
    if connection.vendor == "sqlite":
        return f"strftime('%Y-%m-%d %H:%M:%f000', {column}, '{seconds} seconds')"  # Django compares six digits
    return f"{column} + interval '{seconds} seconds'"


def expression(field, copy, seconds, turns):
    column = connection.ops.quote_name(field.column)
    if isinstance(field, DateTimeField):
        return shifted(column, seconds)
    if field.name == "turn":
        return f"{column} + {copy * turns}"
    if field.name == "delivery" and field.is_relation:
        return "NULL"
    return f"'{copy:04}-' || {column}" if field.name == "key" else column


def sum_usage_again():
    DailyUsage.objects.all().delete()
    days = Turn.objects.values("source_id", "agent", "platform", "channel", "sender", day=TruncDate("opened_at"))
    totals = {f"sum_{name}": Sum(name) for name in ("input_tokens", "output_tokens", "cost")}
    DailyUsage.objects.bulk_create(
        DailyUsage(model=f"model of {day['agent']}", **{name.removeprefix("sum_"): day[name] for name in day})
        for day in days.annotate(**totals)
    )


def stretch(copies):
    step, turns = round(timedelta(days=29).total_seconds() / copies), Turn.objects.count()
    with transaction.atomic(), connection.cursor() as cursor:
        for model in (apps.get_model("lifecycle", name) for name in COPIED):
            table, last = model._meta.db_table, model.objects.aggregate(last=Max("pk"))["last"]
            fields = [field for field in model._meta.concrete_fields if not field.primary_key]
            times = [field.column for field in fields if isinstance(field, DateTimeField)]
            changes = ", ".join(f"{column} = {shifted(column, -step * (copies - 1))}" for column in times)
            cursor.execute(f"UPDATE {table} SET {changes}")
            columns = ", ".join(connection.ops.quote_name(field.column) for field in fields)
            for copy in range(1, copies):
                values = ", ".join(expression(field, copy, copy * step, turns) for field in fields)
                cursor.execute(
                    f"INSERT INTO {table} ({columns}) SELECT {values} FROM {table} WHERE id <= {last} ORDER BY id"
                )
        deliveries = Delivery.objects.count() // copies
        for copy in range(1, copies):
            cursor.execute(
                f"INSERT INTO lifecycle_deliverytext (delivery_id, text) SELECT delivery_id + {copy * deliveries}, "
                f"text FROM lifecycle_deliverytext WHERE delivery_id <= {deliveries}"
            )
        cursor.execute("SELECT MAX(id) FROM lifecycle_searchentry")
        [entries] = cursor.fetchone()
        for copy in range(1, copies):  # each copy gets a word of its own, as real texts have rare ones
            cursor.execute(
                f"INSERT INTO lifecycle_searchentry (turn_id, delivery_id, words) SELECT turn_id + {copy * turns}, "
                f"delivery_id + {copy * deliveries}, words || 'copy{copy} ' FROM lifecycle_searchentry "
                f"WHERE id <= {entries} ORDER BY id"
            )
        sum_usage_again()
        StateCount.objects.update(count=F("count") * copies)
        Turn.objects.filter(needs_reconcile=True).update(needs_reconcile=False)
    if connection.vendor == "postgresql":
        connection.cursor().execute("VACUUM ANALYZE")  # as autovacuum would have by now
    Grant.objects.create(user=User.objects.create_user("limited"), channel=Channel.objects.get(key="room-3"))
