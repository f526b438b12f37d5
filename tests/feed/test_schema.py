"""The OpenAPI schema and the written reference, checked against the code."""

import re
import typing
from pathlib import Path

import jsonschema
from django.core.management import call_command

from lifecycle.core import events
from lifecycle.core.states import ActivityKind, TurnState
from tests.feed.people import Person, anonymous

DOCS = Path(__file__).parents[2] / "docs"


def test_the_schema_is_valid_and_has_no_warnings(tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yml")
    assert "args:" in (tmp_path / "schema.yml").read_text()


def test_responses_are_what_the_schema_says(world):
    turn = world.ask(activity_channel={"platform": "discord", "channel": world.channel()})
    turn.send("subagent.spawned", subagent="a", task="Audit")
    turn.answer()
    world.send({"type": "job.started", "job": "j"})
    schema = world.get("/schema")
    values = {"platform": "discord", "channel": turn.channel, "message": turn.message, "name": "main"}
    rows = {"turns": turn.status()["id"], "jobs": world.get("/jobs")["results"][0]["id"]}
    for path, operations in schema["paths"].items():
        if "get" in operations and path.startswith("/api/"):
            address = "http://127.0.0.1" + path.format(**values, id=rows.get(path.split("/")[3], 0))
            response = world.admin.get(address, params={"platform": "discord", "channel": turn.channel})
            shape = operations["get"]["responses"][str(response.status_code)]["content"]["application/json"]["schema"]
            jsonschema.validate(response.json(), {**shape, "components": schema["components"]})


def test_the_docs_page_needs_nothing_inline_or_from_elsewhere(world):
    assert anonymous().get("/docs").status_code == 302
    browser = Person().api
    page = browser.get("/docs")
    assert "unsafe" not in page.headers["Content-Security-Policy"]
    files = re.findall(r'(?:src|href|data-schema)="([^"]+)"', page.text)
    assert [browser.get(f"http://127.0.0.1{file}").status_code for file in files] == [200] * 7


def test_the_reference_names_every_route_kind_and_metric(world):
    text = (DOCS / "api.md").read_text() + (DOCS / "webhooks.md").read_text()
    metrics = re.findall(r"^# TYPE openclaw_web_(\w+)", world.admin.get("http://127.0.0.1/metrics").text, re.MULTILINE)
    routes = [path.removeprefix("/api/v1") for path in world.get("/schema")["paths"]]
    assert [name for name in (*routes, *ActivityKind, *TurnState, *metrics) if f"{name}`" not in text] == []


def test_the_reference_names_every_event_and_field():
    lines = (DOCS / "events.md").read_text().splitlines()
    for event in typing.get_args(typing.get_args(events.Event)[0]):
        (name,) = typing.get_args(event.model_fields["type"].annotation)
        row = next(line for line in lines if line.startswith(f"| `{name}` |"))
        fields = event.model_fields.keys() - events.BaseEvent.model_fields.keys() - {"type"}
        assert [field for field in fields if f"`{field}`" not in row] == [], name
