"""Moves tool calls and sub-agents out of each turn's record, and gives each delivery its phase and its rows.

It imports nothing from the project, so that it does the same in every later release.
"""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from django.db import migrations
from django.db.models import F

Json = dict[str, Any]

ROWS_AT_ONCE = 200
AGENT_KINDS = ("final", "tool", "error")
RECEIPT = re.compile(r"\n\n?(?:-# )?_?(?:🧠|🛠\ufe0f?) \d[^\n]{0,80}⏱\ufe0f? \d[^\n]{0,20}\Z")


def in_batches(rows: Any) -> Iterator[list[Any]]:
    last = 0
    while batch := list(rows.filter(pk__gt=last).order_by("pk")[:ROWS_AT_ONCE]):
        yield batch
        last = batch[-1].pk


def save(rows: list[Any], columns: tuple[str, ...], connection: Any) -> None:
    """`bulk_update` would take minutes on a month of history."""
    if rows:
        meta = rows[0]._meta
        fields = [meta.get_field(column) for column in columns]
        changes = ", ".join(f'"{field.column}" = %s' for field in fields)
        values = [[*(f.get_db_prep_save(getattr(row, f.attname), connection) for f in fields), row.pk] for row in rows]
        with connection.cursor() as cursor:
            cursor.executemany(f"UPDATE {meta.db_table} SET {changes} WHERE id = %s", values)


def moment(text: str | None) -> Any:
    return datetime.fromisoformat(text) if text else None


def move_turns(apps: Any, schema_editor: Any) -> None:
    connection = schema_editor.connection
    Turn, Event, ToolCall, SubAgent, Delivery = (
        apps.get_model("lifecycle", name) for name in ("Turn", "Event", "ToolCall", "SubAgent", "Delivery")
    )
    rows = {model: model.objects.using(connection.alias) for model in (Turn, Event, ToolCall, SubAgent, Delivery)}
    rows[SubAgent].update(heard=F("spawned_at"))
    for turns in in_batches(rows[Turn]):
        events, kinds = defaultdict(list), defaultdict(list)
        tool_events = rows[Event].filter(turn__in=turns, type__in=("tool.started", "tool.finished")).order_by("pk")
        for turn_id, *event in tool_events.values_list("turn", "type", "at", "data"):
            events[turn_id].append(event)
        for turn_id, kind in rows[Delivery].filter(turn__in=turns).values_list("turn", "kind"):
            kinds[turn_id].append(kind)
        stored = {(row.turn_id, row.key): row for row in rows[SubAgent].filter(turn__in=turns)}
        all_calls, unannounced = [], []
        for turn in turns:
            record = json.loads(turn.record_json)
            calls = calls_of(ToolCall, turn, record, events[turn.pk])
            running = [call.subagent for call in calls if call.state == "running"]
            all_calls += calls
            for key, child in record.get("children", {}).items():
                subagent = stored.get((turn.pk, key))
                if subagent is None:
                    subagent = SubAgent(turn=turn, key=key, state="unannounced", spawned_at=moment(child["at"]))
                    unannounced.append(subagent)
                fill_subagent(subagent, child, running.count(key))
            turn.record_json = json.dumps(new_record(record, running.count(""), kinds[turn.pk]))
            if "asked_at" not in record and turn.closed_at is None:  # "main" only stood for "not known yet"
                turn.agent = None
                rows[Delivery].filter(turn=turn).update(agent=None)
        rows[ToolCall].bulk_create(all_calls)
        rows[SubAgent].bulk_create(unannounced)
        save(list(stored.values()), ("task", "heard", "given_up", "doing", "running_calls"), connection)
        save(turns, ("record_json", "agent"), connection)


def calls_of(ToolCall: Any, turn: Any, record: Json, events: list[Any]) -> list[Any]:
    calls: dict[str, Any] = {}
    for type_, at, data in events:
        call = calls.setdefault(data["call"], ToolCall(turn=turn, key=data["call"], state="abandoned"))
        if type_ == "tool.started":
            call.name, call.line, call.subagent = data["name"][:255], data.get("line", ""), data.get("subagent", "")
            call.is_shown, call.started_at, call.start_heard = bool(call.line), at, at
        else:
            call.state, call.ended_at = "ok" if data["ok"] else "failed", at
    for key, old in record.get("calls", {}).items():
        call = calls.get(key)
        if call is None or call.state != "abandoned":
            continue
        if call.subagent:
            stopped_at = moment(record.get("children", {}).get(call.subagent, {}).get("ended_at"))
        else:
            stopped_at = moment(record.get("finish", {}).get("at"))
        if stopped_at is None or moment(old["at"]) > stopped_at:
            call.state, call.start_heard = "running", moment(old.get("heard")) or call.start_heard
    return list(calls.values())


def fill_subagent(subagent: Any, child: Json, running_calls: int) -> None:
    subagent.task, subagent.heard, subagent.running_calls = child.get("task"), moment(child["heard"]), running_calls
    subagent.given_up = subagent.state == "failed" and subagent.summary == "It never reported back."
    if subagent.quiet:
        subagent.doing = "quiet"
    elif subagent.state == "running":
        subagent.doing = "tool" if running_calls else "thinking"


def new_record(old: Json, running_calls: int, delivery_kinds: list[str]) -> Json:
    children = list(old.get("children", {}).values())
    record = {name: value for name, value in old.items() if name not in ("calls", "children", "answers", "clock_heard")}
    return record | {
        "version": 2,
        "last_heard": max([old["heard"], *(child["heard"] for child in children)], key=moment),
        "overdue_counts_from": old.get("clock_heard"),
        "running_calls": running_calls,
        "subagents": sum("task" in child or "ok" in child for child in children),
        "subagents_ended": sum("ok" in child for child in children),
        "has_subagent_rows": bool(children),
        "replies": sum(kind in AGENT_KINDS for kind in delivery_kinds),
        "has_deliveries": bool(delivery_kinds),
    }


def move_deliveries(apps: Any, schema_editor: Any) -> None:
    connection = schema_editor.connection
    Delivery, Text, Part, Attempt = (
        apps.get_model("lifecycle", f"Delivery{name}") for name in ("", "Text", "Part", "Attempt")
    )
    for deliveries in in_batches(Delivery.objects.using(connection.alias)):
        texts, parts, attempts = [], [], []
        for row in deliveries:
            texts.append(Text(delivery=row, text=row.text))
            parts += [Part(delivery=row, text=text, end=end) for text, end in row.old_parts]
            for old in row.old_attempts:
                is_send = old["outcome"] not in ("found", "absent", "unverifiable")
                attempts.append(Attempt(delivery=row, is_send=is_send, **old | {"at": moment(old["at"])}))
            row.phase, row.holder, row.digest = phase_of(row), "", digest(row.text)
            row.marks = [[at, kind, row.arrived if kind == "partial" else 0] for at, kind in row.marks]
            if row.phase == "unrouted":
                row.report_deadline = row.report_deadline or row.created_at + timedelta(minutes=2)
        for model, new in ((Text, texts), (Part, parts), (Attempt, attempts)):
            model.objects.using(connection.alias).bulk_create(new)
        save(deliveries, ("phase", "holder", "digest", "marks", "report_deadline"), connection)


def phase_of(row: Any) -> str:
    if row.due_at is None:
        if row.phase != "pending":
            return str(row.phase)
        return "awaiting_report" if row.reported else "unrouted"
    if row.old_parts and row.old_parts[0][0].startswith("(This may be a repeat.)\n"):
        return "repeating"
    if row.unconfirmed_since is None:
        return "queued"
    unanswered = row.holder or any(attempt["outcome"] == "unknown" for attempt in row.old_attempts)
    return "unconfirmed" if unanswered or row.reported not in ("", "failed") else "retrying"


def digest(text: str) -> str:
    if receipt := RECEIPT.search(text, max(0, len(text) - 120)):
        text = text[: receipt.start()]
    return hashlib.sha256(text.strip().encode(errors="replace")).hexdigest()[:16]


def link_activity(apps: Any, schema_editor: Any) -> None:
    """An item about a lost message is now shown only to those who may see that message's chat."""
    Activity, Delivery = (apps.get_model("lifecycle", name) for name in ("Activity", "Delivery"))
    alias = schema_editor.connection.alias
    for items in in_batches(Activity.objects.using(alias).filter(kind="delivery.failed")):
        for item in items:
            sent = Delivery.objects.using(alias).filter(turn=item.turn_id, source=item.source_id)
            sent = sent.filter(proactive="proactive" in item.headline, created_at__lte=item.at).order_by("created_at")
            item.delivery = sent.filter(settled_at__lte=item.at).exclude(reason="").last() or sent.last()
        save(items, ("delivery",), schema_editor.connection)


def mark_unknown_parents(apps: Any, schema_editor: Any) -> None:
    channels = apps.get_model("lifecycle", "Channel").objects.using(schema_editor.connection.alias)
    channels.filter(parent="", described=False).update(parent=None)
    channels.filter(parent="", platform="discord", name="").update(parent=None)  # Discord had refused to say
    channels.filter(name="Direct message", described=True).update(direct=True)
    channels.update(lookup_since=F("due_at"))


class Migration(migrations.Migration):
    dependencies = [("lifecycle", "0003_add_rows_for_facts")]

    operations = [
        migrations.RunPython(step) for step in (move_turns, move_deliveries, link_activity, mark_unknown_parents)
    ]
