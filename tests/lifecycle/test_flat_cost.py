"""One more event reads and writes as much on a large turn as on a small one."""

import pytest
from django.db import connection

from lifecycle import sql
from lifecycle.models import SubAgent


def grown(world, size):
    turn = world.ask(reactions=False, progress=False)
    events = []
    for n in map(str, range(size)):
        events += [
            {"type": "subagent.spawned", "subagent": n, "task": "Look"},
            {"type": "tool.started", "subagent": n, "call": n, "name": "read"},
            {"type": "reply.reported", "kind": "tool", "text": n, "outcome": "delivered", "message": n},
        ]
    world.send(*({"turn": turn.key, **event} for event in events))
    return turn


def cost(world, monkeypatch, turn, event):
    rows, written, select = [], [], sql._select

    def counting(*args):
        rows.extend(found := select(*args))
        return found

    def measuring(execute, statement, params, many, context):
        written.append(len(str(params)) if not statement.startswith("SELECT") else 0)
        return execute(statement, params, many, context)

    with monkeypatch.context() as patch, connection.execute_wrapper(measuring):
        patch.setattr(sql, "_select", counting)
        turn.send(event["type"], **event)
    return len(written), len(rows), sum(written)


@pytest.mark.parametrize(
    "event",
    [
        {"type": "thought", "subagent": "5"},
        {"type": "tool.finished", "call": "5", "ok": True},
        {"type": "subagent.spawned", "subagent": "new", "task": "Look"},
        {"type": "subagent.finished", "subagent": "5", "ok": True},
        {"type": "reply", "text": "Done."},
    ],
    ids=lambda event: event["type"],
)
def test_an_event_costs_the_same_on_a_large_turn(world, monkeypatch, event):
    world.working = False  # so that neither channel has been looked up
    small, large = (cost(world, monkeypatch, grown(world, size), event) for size in (10, 200))
    assert large[:2] == small[:2] and large[2] < small[2] + 100


def test_every_one_of_many_silent_sub_agents_is_noticed(world):
    turn = world.ask(stall_seconds=5, progress=False)
    world.send(
        *({"type": "subagent.spawned", "turn": turn.key, "subagent": str(n), "task": "Look"} for n in range(250))
    )
    world.wait(6)
    assert SubAgent.objects.filter(quiet=True).count() == 250 and world.state(turn) == ("timeout", "stalled")
