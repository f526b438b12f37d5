"""Hermes's plugin hooks. Only `pre_llm_call` waits for anything: it reads the note."""

import contextlib
import json
import threading
from typing import Any

from . import adapters, answers, cron, handling, tags
from .bridge import Bridge, contained
from .handling import Handling
from .note import without_repeats

# Hermes reviews a finished turn for things to remember, as a second run in that turn's context.
REVIEW_THREAD = "bg-review"


class Hooks:
    """Each public method is the hook of that name. Hermes's `turn_id` names one run of one agent."""

    def __init__(self, bridge: Bridge) -> None:
        self._bridge, self._record = bridge, bridge.record

    def register(self, ctx: Any) -> None:
        for hook in (
            self.pre_gateway_dispatch,
            self.pre_llm_call,
            self.post_api_request,
            self.api_request_error,
            self.pre_tool_call,
            self.post_tool_call,
            self.pre_approval_request,
            self.post_approval_response,
            self.subagent_start,
            self.subagent_stop,
            self.post_llm_call,
            self.on_session_end,
        ):
            ctx.register_hook(hook.__name__, contained()(hook))
        adapters.watch_all(self._bridge, self._start)

    def _start(self) -> None:
        if self._bridge.start():
            answers.watch(self._bridge)
            cron.watch(self._bridge)

    def pre_gateway_dispatch(self, event: Any, **_: Any) -> None:
        """Notice a message that no watched adapter is handling. The sender is not authorised yet, so no turn opens."""
        self._start()
        known = handling.current.get()
        # `/retry` dispatches a second event from inside the handler.
        if not (known and known.is_watched and not known.has_returned):
            self._bridge.report_fault(adapters.UNWATCHED.format(event.source.platform.value))
            handling.current.set(Handling(handling.request_of(event), is_watched=False))

    def pre_llm_call(
        self, turn_id: str, session_id: str, platform: str, conversation_history: list[Any], **_: Any
    ) -> dict[str, str] | None:
        if threading.current_thread().name == REVIEW_THREAD:
            return None
        if platform in ("subagent", "cron"):
            self._record("side_run", run=turn_id, session=session_id)
            return None
        known = handling.current.get()
        if known is None or known.has_returned:
            return None
        request = known.request
        self._record(
            "run", run=turn_id, session=session_id, handling=known.id, request=request, is_watched=known.is_watched
        )
        note = without_repeats(self._bridge.note(request["chat"], session_id), conversation_history)
        return {"context": note} if note else None

    def post_api_request(
        self, turn_id: str, model: str, provider: str, usage: Any, assistant_message: Any = None, **_: Any
    ) -> None:
        has_thought = any(getattr(assistant_message, name, None) for name in ("reasoning", "reasoning_content"))
        self._record("model_call", run=turn_id, model=model, provider=provider, usage=usage, has_thought=has_thought)

    def api_request_error(self, turn_id: str, error: dict[str, Any], **_: Any) -> None:
        self._record("model_error", run=turn_id, error=error.get("message") or error.get("type"))

    def pre_tool_call(self, tool_name: str, args: Any, turn_id: str = "", tool_call_id: str = "", **_: Any) -> None:
        self._record("tool_start", run=turn_id, call=tool_call_id, name=tool_name, args=args)

    def post_tool_call(self, result: Any, status: str, turn_id: str = "", tool_call_id: str = "", **_: Any) -> None:
        """The error's message is left out, because it can be a script's stderr or lines of a file."""
        found = _as_object(result)
        outcome = {name: found[name] for name in ("exit_code", "exit_code_meaning", "delegation_id") if name in found}
        self._record("tool_end", run=turn_id, call=tool_call_id, status=status, result=outcome)

    def pre_approval_request(self, surface: str, turn_id: str = "", tool_call_id: str = "", **_: Any) -> None:
        if surface == "gateway":  # elsewhere a model decides, and nobody waits for a person
            self._record("approval_start", run=turn_id, call=tool_call_id)

    def post_approval_response(self, choice: str, turn_id: str = "", tool_call_id: str = "", **_: Any) -> None:
        self._record("approval_end", run=turn_id, call=tool_call_id, choice=choice)

    def subagent_start(self, parent_turn_id: str, child_session_id: str, child_goal: str, **_: Any) -> None:
        self._record("subagent_start", run=parent_turn_id, child=child_session_id, task=child_goal)

    def subagent_stop(self, child_session_id: str, child_status: str, child_summary: str | None, **_: Any) -> None:
        self._record("subagent_end", child=child_session_id, status=child_status, summary=child_summary)

    def post_llm_call(self, turn_id: str, assistant_response: str, **_: Any) -> None:
        self._record("answer", run=turn_id, text=assistant_response)
        if files := tags.files_in(assistant_response):
            self._record("answer_files", run=turn_id, files=files)
        if paths := tags.files_alone(assistant_response):
            self._record("only_files", run=turn_id, paths=paths)

    def on_session_end(self, turn_id: str = "", completed: bool = False, interrupted: bool = False, **_: Any) -> None:
        """Despite its name, this ends each run. It does not come when the model fails for good."""
        self._record("run_end", run=turn_id, completed=completed, interrupted=interrupted)


def _as_object(result: Any) -> dict[str, Any]:
    """Read the JSON object that a tool's result starts with. Hermes can append advice to it."""
    with contextlib.suppress(TypeError, ValueError):
        if isinstance(found := json.JSONDecoder().raw_decode(result)[0], dict):
            return found
    return {}
