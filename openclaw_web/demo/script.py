"""Turns a story into the events that an agent would send."""

import random
import uuid
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, Literal

from pydantic import TypeAdapter

from lifecycle.core.events import Event
from openclaw_web.demo.stories import ASKERS, HELPER_MODEL, MODELS, Story

Ending = Literal["answered", "refused", "withheld", "error", "cancelled", "silent", "stalled", "looping"]
Cue = tuple[float, dict[str, Any]]  # seconds since the request, and an event's fields

REFUSAL = "The bot may not send messages in this channel. Give it the Send Messages permission."
_EVENT: TypeAdapter[Event] = TypeAdapter(Event)


def event(at: datetime, **fields: Any) -> Event:
    return _EVENT.validate_python({"id": uuid.uuid4().hex, "at": at, **fields})


def turn(story: Story, ending: Ending, start: datetime, dice: random.Random, *, pace: float, live: bool) -> list[Event]:
    """`pace` is about how many seconds a tool takes. A live turn's answer is ours to deliver."""
    key, cues = uuid.uuid4().hex, sorted(_work(story, dice, pace), key=lambda cue: cue[0])
    if ending in ("error", "cancelled", "stalled"):
        first_result = next(n for n, (_, cue) in enumerate(cues) if cue["type"] == "tool.finished")
        cues = cues[: first_result + 1]
    if ending == "looping":
        cues = [*cues[:2], *_loop(story, dice, pace)]
    cues += [(cues[-1][0] + pace / 2 + n / 10, cue) for n, cue in enumerate(_end(story, ending, dice, live=live))]
    return [event(start + timedelta(seconds=seconds), turn=key, **fields) for seconds, fields in cues]


def usage(model: str, dice: random.Random) -> dict[str, Any]:
    cached = dice.randrange(8_000, 30_000)
    tokens = {"input_tokens": cached + dice.randrange(500, 6_000), "output_tokens": dice.randrange(80, 900)}
    return {"type": "usage", "model": model, "cache_read_tokens": cached, **tokens}


def _loop(story: Story, dice: random.Random, pace: float) -> Iterator[Cue]:
    """The story's first tool fails again and again."""
    tool = story.tools[0]
    for number in range(1, 40):
        yield number * pace, usage(MODELS[story.agent], dice)
        yield number * pace, {"type": "tool.started", "call": number, "name": tool.name, "title": tool.title}
        yield (number + 0.5) * pace, {"type": "tool.finished", "call": number, "ok": False, "error": tool.error}


def _work(story: Story, dice: random.Random, pace: float) -> Iterator[Cue]:
    asked = {"text": story.request, "chat": story.chat, "agent": story.agent, "message": dice.getrandbits(60)}
    asker = dice.choice(ASKERS)
    yield 0, {"type": "message.received", "sender": asker, "sender_name": asker, **asked}
    yield 0.2, {"type": "turn.started"}
    now = 0.5
    if dice.random() < 0.08:
        yield now, {"type": "waiting", "on": "retry"}
        now += pace * 1.5
    for number, tool in enumerate(story.tools):
        if number and dice.random() < 0.6:
            yield (now := now + pace * dice.uniform(0.1, 0.3)), {"type": "thought"}
        if story.subagents and tool is story.tools[-1]:
            handed_off = list(_subagents(story, now, dice, pace))
            yield from handed_off
            now = max(seconds for seconds, _ in handed_off)
        fails = dice.random() < (0.02 if tool.error == tool._field_defaults["error"] else 0.2)
        for attempt, ok in enumerate([False, True] if fails else [True]):
            call = f"{number}.{attempt}"
            yield now, usage(MODELS[story.agent], dice)
            yield (now := now + 0.3), {"type": "tool.started", "call": call, "name": tool.name, "title": tool.title}
            if tool.name == "exec" and dice.random() < 0.15:
                yield now + 0.1, {"type": "waiting", "on": "approval", "call": call}
                now += pace * 1.5
            now += pace * dice.uniform(0.4, 1.6)
            yield now, {"type": "tool.finished", "call": call, "ok": ok, "error": "" if ok else tool.error}


def _subagents(story: Story, start: float, dice: random.Random, pace: float) -> Iterator[Cue]:
    for number, (task, summary) in enumerate(story.subagents):
        own, call, began = {"subagent": f"s{number}"}, f"s{number}.fetch", start + 0.3 + number / 2
        end, ok = began + pace * dice.uniform(2, 5), dice.random() > 0.08
        yield began, {"type": "subagent.spawned", "task": task, **own}
        yield began + 0.2, {"type": "tool.started", "call": call, "name": "web_fetch", "title": "Read sources", **own}
        yield began + 0.1, usage(HELPER_MODEL, dice) | own
        yield end - 0.5, {"type": "tool.finished", "call": call, "ok": ok, "error": "" if ok else "HTTP 403."}
        yield end, {"type": "subagent.finished", "ok": ok, "summary": summary if ok else "Access was denied.", **own}


def _end(story: Story, ending: Ending, dice: random.Random, *, live: bool) -> list[dict[str, Any]]:
    finished, report = {"type": "turn.finished", "outcome": "ok"}, {"type": "reply.reported", "text": story.answer}
    match ending:
        case "answered" | "refused" if live:
            return [{"type": "reply", "text": story.answer}, finished]
        case "answered":
            return [{**report, "outcome": "delivered", "message": dice.getrandbits(60)}, finished]
        case "refused":
            return [{**report, "outcome": "failed", "error": REFUSAL}, finished]
        case "withheld":
            return [{**report, "outcome": "withheld"}, finished]
        case "silent":
            return [{"type": "reply", "text": "NO_REPLY"}, finished]
        case "cancelled" | "looping":
            return [{**finished, "outcome": "cancelled"}]
        case "error":
            notice = {**report, "kind": "error", "text": "The model is overloaded. Please try again."}
            failure = {**finished, "outcome": "error", "error": "The model provider is overloaded (HTTP 529)."}
            return [{**notice, "outcome": "delivered", "message": dice.getrandbits(60)}, failure]
    return []
