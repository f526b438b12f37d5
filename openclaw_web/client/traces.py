"""Translates the spans of one trace into events, both for the span processor and for the service's `/v1/traces`.

The processor sees each span when it starts, parents first. An exporter sends a span only once it has ended, children
first, and perhaps twice. So each span is reported as soon as it is seen, and whatever depends on its ancestors is
reported once they are known: that an agent is a sub-agent, which calls were its own, and that the turn is over.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from .spans import Kind, Reading, Span

Event = dict[str, Any]

# These keep the cost of one more span from growing with its trace.
MOST_SPANS, SPANS_AFTER_PRUNING = 500, 400
DEEPEST_NESTING = 50
DEFAULT_AGENT = "main"
MICROSECOND = 1000

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(kw_only=True)
class Trace:
    """What has been seen and reported of one trace. The service stores it between requests."""

    turn: str
    subagent: str = ""  # whose work it is, within a turn that the agent reports itself
    spans: dict[str, Span] = field(default_factory=dict)
    owners: dict[str, str] = field(default_factory=dict)  # as reported, for each call, thought and sub-agent
    counted: set[str] = field(default_factory=set)  # the model spans whose usage was reported
    without_args: set[str] = field(default_factory=set)  # the running calls whose start showed none
    # The rest is what has been reported of a trace that is a turn by itself.
    started: int | None = None
    finished: int | None = None
    error: str = ""
    agent: str = ""
    conversation: str = ""
    is_asked: bool = False  # whether its `message.received` was reported
    reports: int = 0  # numbers the starts and finishes, since a later span can correct either

    def report_work(self, readings: Sequence[Reading]) -> list[Event]:
        """Take in these spans, and return the calls, thoughts, usage and sub-agents that are new."""
        self._prune()
        fresh = [reading for reading in readings if self._add(reading.span)]
        events: list[Event] = []
        for reading in sorted(fresh, key=lambda reading: reading.span.start):
            if reading.span.kind == Kind.TOOL:
                events += self._tool_events(reading)
            elif reading.span.kind == Kind.MODEL:
                events += self._model_events(reading)
        ids = {reading.span.id for reading in fresh}
        if subagents := [span for span in self.spans.values() if self._is_subagent(span)]:
            events = [*self._subagent_events(subagents, ids), *events]
        return events

    def report_turn(self, readings: Sequence[Reading], *, service: str, reports_starts: bool) -> list[Event]:
        """`report_work` for a trace that is a turn by itself. `service` names the agent if no span does."""
        work = self.report_work(readings)
        spans = sorted((span for span in self.spans.values() if span.kind), key=lambda span: span.start)
        if not spans:
            return []
        own = [span for span in spans if not (self._owner(span) or self._is_subagent(span))]
        outermost = [(span, root) for span in own if (root := self._root_above(span))]
        has_ended = bool(outermost) and all(_has_ended(*pair, reports_starts=reports_starts) for pair in outermost)
        start = spans[0].start
        if self.finished and (running := next((span for span, _ in outermost if not span.end), None)):
            start, self.started, self.finished = max(running.start, self.finished + MICROSECOND), None, None
        fallback = (service or DEFAULT_AGENT) if has_ended else self.agent
        agent = next((span.agent for span in own if span.agent), fallback)
        conversation = next((span.conversation for span in own if span.conversation), self.conversation)
        events = [*self._start(start, agent, conversation, reports_starts=reports_starts), *work]
        return [*events, *self._finish(outermost, own)] if has_ended else events

    def _add(self, span: Span) -> bool:
        """Keep the span and return True, unless it is already known to have ended."""
        known = self.spans.get(span.id)
        if known and known.end:
            return False
        self.spans[span.id] = span
        return True

    def _prune(self) -> None:
        """Forget the oldest spans of a large trace. The ids of their events still keep a repeat from counting."""
        if len(self.spans) > MOST_SPANS:
            by_use = sorted(self.spans.values(), key=lambda span: (not span.end, not span.parent, bool(span.agent)))
            for span in by_use[:-SPANS_AFTER_PRUNING]:
                del self.spans[span.id]
                self.owners.pop(span.id, None)
            self.counted &= self.spans.keys()

    def _tool_events(self, reading: Reading) -> Iterator[Event]:
        span = reading.span
        is_new = span.id not in self.owners
        if is_new or (reading.args and span.id in self.without_args):
            owner = self.owners.setdefault(span.id, self._owner(span))
            call = {"call": span.id, "name": span.name, "args": reading.args, "subagent": owner}
            yield self._event("tool.started", span.id if is_new else f"{span.id} again", span.start, **call)
        if span.end:
            self.without_args.discard(span.id)
            yield self._event("tool.finished", span.id, span.end, call=span.id, ok=not span.error, error=span.error)
        elif not reading.args:
            self.without_args.add(span.id)

    def _model_events(self, reading: Reading) -> Iterator[Event]:
        span, owner = reading.span, self._owner(reading.span)
        same_call = self._same_call(span)
        if same_call.isdisjoint(self.owners):
            self.owners[span.id] = owner
            yield self._event("thought", span.id, span.start, subagent=owner)
        if span.end and reading.usage and same_call.isdisjoint(self.counted):
            self.counted.add(span.id)
            yield self._event("usage", span.id, span.end, subagent=owner, **reading.usage)

    def _same_call(self, span: Span) -> set[str]:
        """The ids of this model span and those above and below it. Several libraries may each trace one call."""
        ids = {span.id}
        for above in self._ancestors(span):
            if above.kind in (Kind.TOOL, Kind.AGENT):
                break
            if above.kind == Kind.MODEL:
                ids.add(above.id)
        parents = {span.id}
        for _ in range(DEEPEST_NESTING):
            below = [each for each in self.spans.values() if each.parent in parents]
            ids.update(each.id for each in below if each.kind == Kind.MODEL)
            parents = {each.id for each in below if each.kind not in (Kind.TOOL, Kind.AGENT)}
            if not parents:
                break
        return ids

    def _subagent_events(self, subagents: list[Span], fresh: set[str]) -> Iterator[Event]:
        """Announce each sub-agent, and again if its parent or more of its calls have become known."""
        adopted: dict[str, list[str]] = {span.id: [] for span in subagents}
        for span in self.spans.values():
            if span.kind == Kind.TOOL and (owner := self._owner(span)) != self.owners[span.id] and owner in adopted:
                self.owners[span.id] = owner
                adopted[owner].append(span.id)
        for span in subagents:
            is_new, parent, calls = span.id not in self.owners, self._owner(span), adopted[span.id]
            if is_new or calls or parent != self.owners[span.id]:
                self.owners[span.id] = parent
                key = " ".join([span.id, parent, *calls[:1]])
                spawn = {"subagent": span.id, "task": span.name, "parent": parent, "calls": calls}
                yield self._event("subagent.spawned", key, span.start, **spawn)
            if span.end and (is_new or span.id in fresh):
                result = {"subagent": span.id, "ok": not span.error, "summary": span.error}
                yield self._event("subagent.finished", span.id, span.end, **result)

    def _start(self, start: int, agent: str, conversation: str, *, reports_starts: bool) -> Iterator[Event]:
        """Open the turn, and name its agent again if a span from further out has another name."""
        names = {"agent": agent, "conversation": conversation}
        if agent and not self.is_asked:
            self.is_asked = True
            yield self._event("message.received", "", start, text="", **names)
        if self.started is None or (agent, conversation) != (self.agent, self.conversation):
            self.started, self.agent, self.conversation = self.started or start, agent, conversation
            reports = {"reports_starts": reports_starts, "reports_replies": False}
            yield self._event("turn.started", self._next_report(), self.started, **names, **reports)

    def _finish(self, outermost: list[tuple[Span, Span]], own: list[Span]) -> Iterator[Event]:
        """Finish the turn with the outcome of its last run, so that a retry that succeeds outweighs a failure."""
        last, root = max(outermost, key=lambda pair: pair[0].end or 0)
        end = max(last.end or 0, root.end or 0, self.started or 0)
        # A workflow's span can be OK although the agent that ran last in it failed.
        agents = [span for span in own if span.kind == Kind.AGENT and (span.end or 0) >= own[-1].start]
        deciding = [span for span in agents if last in self._ancestors(span)]
        deciding += [root] if last.kind == Kind.TOOL else [last, root]
        error = next((span.error for span in deciding if span.error), "")
        if self.finished is None or end > self.finished or error != self.error:
            self.finished, self.error = max(end, (self.finished or 0) + MICROSECOND), error
            outcome = "error" if error else "ok"
            yield self._event("turn.finished", self._next_report(), self.finished, outcome=outcome, error=error)

    def _next_report(self) -> str:
        self.reports += 1
        return f"{self.started} {self.reports}"

    def _ancestors(self, span: Span) -> Iterator[Span]:
        """Yield the span's known ancestors, nearest first."""
        for _ in range(DEEPEST_NESTING):
            if span.parent not in self.spans:
                return
            span = self.spans[span.parent]
            yield span

    def _is_subagent(self, span: Span) -> bool:
        """Whether a tool, or an agent of another name, called this agent. Some libraries give one agent two spans."""
        if span.kind != Kind.AGENT:
            return False
        for above in self._ancestors(span):
            if above.kind == Kind.TOOL:
                return True
            if above.kind == Kind.AGENT:
                return bool(span.agent and above.agent) and span.agent != above.agent
        return False

    def _owner(self, span: Span) -> str:
        """The key of the nearest sub-agent that is known to be above it."""
        for above in self._ancestors(span):
            if self._is_subagent(above):
                return above.id
        return self.subagent

    def _root_above(self, span: Span) -> Span | None:
        """The trace's root, if it is known and no other part of an agent's work lies between. It may be this span."""
        root = span
        for root in self._ancestors(span):
            if root.kind:
                return None
        return root if not root.parent or root.has_remote_parent else None

    def _event(self, type_: str, key: str, nanoseconds: int, **fields: object) -> Event:
        at = _EPOCH + timedelta(microseconds=nanoseconds // MICROSECOND)
        return {"id": f"{self.turn} {type_} {key}", "type": type_, "turn": self.turn, "at": at.isoformat(), **fields}


def _has_ended(span: Span, root: Span, *, reports_starts: bool) -> bool:
    """Whether an outermost span's run is over.

    The root can be a connection that stays open between runs. If we see starts, an agent that has ended need not wait
    for it: the next run opens the turn again.
    """
    is_whole_run = reports_starts and span.kind in (Kind.AGENT, Kind.STEP)
    return bool(span.end and (root.end or is_whole_run))
