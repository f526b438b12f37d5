"""Turns the plugin's records into events. It knows nothing of Hermes's objects, so recordings can be replayed."""

import threading
from collections.abc import Callable
from typing import Any

from . import prompts
from .jobs import Jobs
from .runs import Run, Turn, new_key

UNASKED = "Hermes carried on by itself."  # the request of a turn that no message began
QUESTION_TOOL = "clarify"
LONGEST_TEXT = 500_000


class Translator:
    """Each `on_` method takes one kind of record. Records of a run that we never saw begin are ignored."""

    def __init__(self, send: Callable[..., None], source: str) -> None:
        self._send, self._source, self._lock = send, source, threading.Lock()
        self._jobs = Jobs(send, source)
        self._runs: dict[str, Run] = {}
        self._by_handling: dict[str, Run] = {}
        self._children: dict[str, Run] = {}  # by session
        self._delegations: dict[str, Turn] = {}

    def take(self, kind: str, fields: dict[str, Any]) -> None:
        with self._lock:
            if kind.startswith("job"):
                getattr(self._jobs, f"on_{kind}")(**fields)
                if kind == "job_end":
                    self._runs = {key: run for key, run in self._runs.items() if run.job != fields["job"]}
            elif kind in ("run", "side_run") or "run" not in fields:
                getattr(self, f"on_{kind}")(**fields)
            elif run := self._runs.get(fields["run"]):
                getattr(self, f"on_{kind}")(**{**fields, "run": run})

    def turn_with_receipt(self, handling: str) -> str | None:
        """The key of the turn whose answer is about to be sent, if that answer gets a receipt."""
        run = self._by_handling.get(handling)
        if not run or not run.has_answered or run.is_in_doubt:
            return None
        if run.turn and run.turn.has_worked and not run.turn.delegations:
            return run.turn.key
        return None

    def on_run(self, run: str, session: str, handling: str, request: dict[str, Any], is_watched: bool) -> None:
        """Open or resume a turn. Hermes has authorised the sender by the time that a run begins."""
        earlier = self._by_handling.get(handling)
        self.on_handled(handling, outcome=None)
        # A run that no new message began still has the id of an earlier one.
        is_repeat = earlier is not None and earlier.message == request["message"]
        is_asked = not (request["internal"] or is_repeat or prompts.is_own_prompt(request["text"]))
        waiting = self._take_results(request["text"])
        turn = waiting.pop(0) if waiting and not is_asked else self._open_turn(session, request, is_asked=is_asked)
        started = Run(turn, message=request["message"], joined=waiting, is_watched=is_watched)
        self._runs[run] = self._by_handling[handling] = started
        self._send("turn.started", turn=turn.key, reports_thinking=False)

    def on_side_run(self, run: str, session: str) -> None:
        if child := self._children.get(session):
            self._runs[run] = child
        elif job := self._jobs.running_in(session):
            self._runs[run] = Run(job=job)

    def on_model_call(self, run: Run, model: str, provider: str, usage: Any, has_thought: bool) -> None:
        if run.error:
            self._send_for_turn(run, "wait.ended")
        run.error = ""
        self._send_for_turn(run, "thought" if has_thought else "turn.alive")
        if has_thought and run.turn:
            run.turn.has_worked = True
        if usage:
            counts = {name: usage.get(name) for name in ("output_tokens", "cache_read_tokens", "cache_write_tokens")}
            used = {"model": model, "provider": provider, "input_tokens": usage["prompt_tokens"], **counts}
            self._send("usage", **run.owner, subagent=run.subagent, **used)

    def on_model_error(self, run: Run, error: str | None) -> None:
        """Report a wait for a retry, since Hermes does not say which attempt is its last."""
        run.error = error or "The call to the model failed."
        self._send_for_turn(run, "waiting", on="retry")

    def on_tool_start(self, run: Run, call: str, name: str, args: Any) -> None:
        # Some models give every call the same id.
        key = run.calls[call] = new_key()
        if run.turn:
            run.turn.has_worked = True
            self._send_for_turn(run, "tool.started", call=key, name=name, args=args)
            if name == QUESTION_TOOL:
                self.on_approval_start(run, call)
        else:
            self._send("job.step.started", job=run.job, step=key, name=name, args=args, subagent=run.subagent)

    def on_tool_end(self, run: Run, call: str, status: str, result: dict[str, Any]) -> None:
        if not (key := run.calls.pop(call, None)):
            return
        error = None if status == "ok" else "The tool reported an error."
        # Hermes calls a command ok whatever its exit code. It adds a meaning where one is harmless, as for grep.
        if status == "ok" and result.get("exit_code") and not result.get("exit_code_meaning"):
            error = f"It exited with {result['exit_code']}."
        if not run.turn:
            self._send("job.step.finished", job=run.job, step=key, ok=not error, detail=error)
            return
        denied = status == "blocked" or key in run.denied
        self._send("tool.finished", turn=run.turn.key, call=key, ok=not error, error=error, denied=denied)
        if delegation := result.get("delegation_id"):
            run.turn.delegations.add(delegation)
            self._delegations[delegation] = run.turn

    def on_approval_start(self, run: Run, call: str) -> None:
        self._send_for_turn(run, "waiting", on="approval", call=run.calls.get(call))

    def on_approval_end(self, run: Run, call: str, choice: str) -> None:
        if choice in ("deny", "smart_deny") and call in run.calls:
            run.denied.add(run.calls[call])
        self._send_for_turn(run, "wait.ended", call=run.calls.get(call))

    def on_subagent_start(self, run: Run, child: str, task: str) -> None:
        self._children[child] = Run(run.turn, run.job, subagent=child)
        if run.turn:
            self._send("subagent.spawned", turn=run.turn.key, subagent=child, task=task, parent=run.subagent)
        else:
            self._send("job.step.started", job=run.job, step=child, task=task, subagent=run.subagent)

    def on_subagent_end(self, child: str, status: str, summary: str | None) -> None:
        if not (run := self._children.pop(child, None)):
            return
        self._forget(run)
        # Hermes calls a sub-agent completed whenever it has a summary, even if that is an error.
        ok, summary = status == "completed" and not (run.error or run.failure), summary or run.error
        if run.turn:
            self._send("subagent.finished", turn=run.turn.key, subagent=child, ok=ok, summary=summary)
        else:
            self._send("job.step.finished", job=run.job, step=child, ok=ok, detail=summary)

    def on_run_exit(self, run: Run, reason: str) -> None:
        run.exit_reason = reason
        if run.job and run.failure and not run.subagent:
            self._jobs.fail(run.job, run.failure)

    def on_answer(self, run: Run, text: str) -> None:
        run.answer = text

    def on_answer_files(self, run: Run, files: dict[str, str]) -> None:
        if run.is_watched:
            run.attachments.add(files, is_sent=False)

    def on_only_files(self, run: Run, paths: list[str]) -> None:
        if run.is_watched:
            run.only_files = paths

    def on_run_end(self, run: Run, completed: bool, interrupted: bool) -> None:
        run.completed, run.interrupted = completed, interrupted
        if not run.is_watched:  # we will see neither its sends nor the handler's end
            self.on_handled(next(key for key, other in self._by_handling.items() if other is run), outcome=None)

    def on_response(self, handling: str, text: str | None) -> None:
        if run := self._by_handling.get(handling):
            run.response = text

    def on_send(self, handling: str, **send: Any) -> None:
        if run := self._by_handling.get(handling):
            run.add_send(**send)

    def on_files(self, handling: str, files: dict[str, str], is_sent: bool, message: str | None = None) -> None:
        if run := self._by_handling.get(handling):
            run.attachments.add(files, is_sent=is_sent, message=message)

    def on_handled(self, handling: str, outcome: str | None) -> None:
        """Report the run's replies and its end, now that Hermes will send nothing more for it."""
        run = self._by_handling.pop(handling, None)
        if not (run and run.turn):
            return
        self._forget(run)
        run.interrupted = run.interrupted or outcome == "cancelled"
        for reply in run.replies():
            reply["text"] = reply["text"][:LONGEST_TEXT]
            self._send("reply.reported", turn=run.turn.key, reply=new_key(), **reply)
        self._send("turn.finished", turn=run.turn.key, **run.ending())
        for turn in run.joined:
            if not turn.delegations:
                self._send("turn.finished", turn=turn.key, **run.ending_for_joined())

    def _open_turn(self, session: str, request: dict[str, Any], *, is_asked: bool) -> Turn:
        turn, asked = Turn(), {"text": UNASKED}
        if is_asked:
            asked = {name: request[name] for name in ("message", "sender", "sender_name")}
            asked["text"] = prompts.without_own_prompts(request["text"])[:LONGEST_TEXT]
        chat = {**request["chat"], "account": self._source}
        self._send("message.received", turn=turn.key, chat=chat, agent=self._source, conversation=session, **asked)
        return turn

    def _take_results(self, text: str) -> list[Turn]:
        """Mark the delegations whose results this text brings as done, and return their turns."""
        turns = {}
        for delegation in [key for key in self._delegations if prompts.brings_result(text, key)]:
            turn = self._delegations.pop(delegation)
            turn.delegations.discard(delegation)
            turns[turn.key] = turn
        return list(turns.values())

    def _send_for_turn(self, run: Run, type_: str, **fields: Any) -> None:
        """Send an event of a type that cron runs do not have."""
        if run.turn:
            self._send(type_, turn=run.turn.key, subagent=run.subagent, **fields)

    def _forget(self, run: Run) -> None:
        self._runs = {key: other for key, other in self._runs.items() if other is not run}
