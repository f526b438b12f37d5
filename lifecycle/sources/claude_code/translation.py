"""Turns one hook into events. Hooks have no ids or times, and their `prompt_id` only names the latest prompt."""

import re
import uuid
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, StringConstraints

from lifecycle.core.events import Batch, Event
from lifecycle.core.redaction import redacted_excerpt
from lifecycle.core.tools import fingerprint

AGENT = "claude-code"
LONGEST_TEXT = 20_000
CHILDREN_REMEMBERED = 100
CALLS_REMEMBERED = 100
PROMPTS_REMEMBERED = 20
UNHEARD = "(The prompt came before openclaw-web was listening.)"

_CALL_ENDS = {"PostToolUse", "PostToolUseFailure", "PermissionDenied"}
_LAUNCHERS = {"Agent", "Task"}
_PARALLEL = {"Glob", "Grep", "Read", "WebFetch", "WebSearch"}  # these can start while another of them waits
_QUESTIONS = {"AskUserQuestion", "ExitPlanMode"}
_NOTIFICATION_FIELD = re.compile(r"<(task-id|status|summary)>([^<]{0,500})</")

Id = Annotated[str, StringConstraints(max_length=200), BeforeValidator(lambda value: value or "")]
Words = Annotated[str, BeforeValidator(lambda value: value[: 2 * LONGEST_TEXT] if isinstance(value, str) else "")]


class Call(BaseModel):
    """A running call. A permission request has no `tool_use_id`, so it is matched by its tool and arguments."""

    agent: str = ""
    tool: str
    arguments: str  # their fingerprint
    is_asked: bool = False


class Hook(BaseModel):
    """The fields that we read. A tool's output is not among them."""

    hook_event_name: Id
    session_id: Id
    prompt_id: Id = ""
    agent_id: Id = ""
    agent_type: Words = ""
    prompt: Words = ""
    tool_name: Words = ""
    tool_use_id: Id = ""
    tool_input: Any = None
    error: Words = ""
    error_details: Words = ""
    reason: Words = ""
    is_interrupt: bool | None = None
    notification_type: Words = ""
    last_assistant_message: Words = ""
    background_tasks: list[dict[str, Any]] | None = None

    @property
    def call(self) -> Call:
        return Call(agent=self.agent_id, tool=self.tool_name[:200], arguments=fingerprint(self.tool_input))


class Launch(BaseModel):
    """A running call that starts a sub-agent. Only this call says what the task is."""

    kind: str
    task: str
    parent: str
    child: str = ""


class Child(BaseModel):
    turn: str
    parent: str = ""
    running: bool = True


class Session(BaseModel):
    turn: str = ""  # the main agent's latest turn
    prompt: str = ""
    turns: list[tuple[str, str]] = []  # each prompt with its turn, since usage can come after the next prompt
    busy: bool = False
    typed_ahead: str = ""  # a prompt typed during a turn. If that turn ends first, it starts the next with no hook.
    asking: dict[str, str] = {}  # who waits for a person ("" is the main agent), and in which turn
    calls: dict[str, Call] = {}
    launches: dict[str, Launch] = {}
    children: dict[str, Child] = {}


def translate(hook: Hook, session: Session) -> list[Event]:
    """Return the hook's events, and update `session` in place."""
    return Batch.model_validate({"events": _Translator(hook, session).run()}).events


class _Translator:
    def __init__(self, hook: Hook, session: Session) -> None:
        self.hook, self.session = hook, session
        self.events: list[dict[str, Any]] = []

    def run(self) -> list[dict[str, Any]]:
        hook, session = self.hook, self.session
        if self.ends_wait:
            for key in self.asked_about(hook.agent_id):  # no hook reports a refusal at the prompt
                del session.calls[key]
            self.emit("wait.ended", session.asking.pop(hook.agent_id, ""), subagent=self.speaker)
        match hook.hook_event_name:
            case "UserPromptSubmit" if not hook.agent_id:
                self.prompted()
            case "PreToolUse":
                self.tool_started()
            case name if name in _CALL_ENDS:
                self.tool_finished()
            case "PermissionRequest":
                self.ask()
            case "Notification" if hook.notification_type in ("permission_prompt", "elicitation_dialog"):
                if not session.asking:  # the notification does not say which agent asks
                    self.ask()
            case "Notification" if hook.notification_type == "idle_prompt":
                self.finish("cancelled")  # if the turn is still open, its ending never reached us
            case "SubagentStart":
                self.spawned()
            case "SubagentStop":
                self.end_child(hook.agent_id, hook.last_assistant_message, ok=True)
            case "PreCompact":
                self.emit("waiting", self.turn, on="compaction", subagent=self.speaker)
            case "PostCompact":
                self.emit("wait.ended", self.turn, subagent=self.speaker)
            case "StopFailure" | "Interrupt" if hook.agent_id:
                self.end_child(hook.agent_id, self.cause or "It was stopped.", ok=False)
            case "Stop" if not hook.agent_id:
                self.answered()
            case "StopFailure":
                self.finish("error", self.cause)
            case "Interrupt":
                self.finish("cancelled")
            case "SessionEnd":
                self.finish("cancelled")
                for key in session.children:
                    self.end_child(key, "The session was closed.", ok=False)
        if hook.agent_id and not self.speaker:
            # An unannounced agent's work counts as the main agent's, so renew the main agent's wait.
            for key in self.asked_about("") or [""]:
                self.emit("waiting", session.asking.get("", ""), on="approval", call=key)
        if session.prompt and session.turn and session.prompt not in dict(session.turns):
            session.turns = [*session.turns, (session.prompt, session.turn)][-PROMPTS_REMEMBERED:]
        return self.events

    @property
    def turn(self) -> str:
        """The hook's turn. Empty between turns, when Claude Code's own agents write titles and suggestions."""
        if child := self.session.children.get(self.hook.agent_id):
            return child.turn if child.running else ""
        return self.session.turn if self.session.busy else ""

    @property
    def speaker(self) -> str:
        return self.hook.agent_id if self.hook.agent_id in self.session.children else ""

    @property
    def ends_wait(self) -> bool:
        """Whether the hook shows that its agent has all its approvals. News of a parallel call does not."""
        hook, asked = self.hook, self.asked_about(self.hook.agent_id)
        if asked and hook.hook_event_name in _CALL_ENDS:
            return asked == [hook.tool_use_id]
        if asked and hook.hook_event_name == "PreToolUse" and hook.tool_name in _PARALLEL:
            return not all(self.session.calls[key].tool in _PARALLEL for key in asked)
        return hook.hook_event_name not in ("Notification", "PermissionRequest")

    @property
    def cause(self) -> str:
        return self.hook.error_details or self.hook.last_assistant_message or self.hook.error

    def emit(self, type_: str, turn: str, **fields: Any) -> None:
        if turn:
            common = {"id": uuid.uuid4().hex, "type": type_, "turn": turn, "conversation": self.hook.session_id}
            self.events.append(common | fields)

    def prompted(self) -> None:
        hook, session = self.hook, self.session
        news = dict(_NOTIFICATION_FIELD.findall(hook.prompt)[::-1]) if hook.prompt.startswith("<task-notif") else {}
        if child := session.children.get(key := news.get("task-id", "")):
            self.end_child(key, news.get("summary", ""), ok=news.get("status") == "completed")
        if session.busy and news:
            session.prompt = hook.prompt_id
        elif child:
            self.start(child.turn)  # the response to a sub-agent's result belongs to the turn that spawned it
        else:
            if not hook.prompt_id or hook.prompt_id != session.prompt:
                self.finish("cancelled")
            self.open(news.get("summary") or hook.prompt)

    def open(self, text: str) -> None:
        turn = self.session.turn if self.session.busy else self.hook.prompt_id or uuid.uuid4().hex
        text = redacted_excerpt(text, LONGEST_TEXT)
        self.session.typed_ahead = text if self.session.busy else ""
        self.emit("message.received", turn, text=text, agent=AGENT)
        self.start(turn)

    def start(self, turn: str) -> None:
        self.session.turn, self.session.prompt, self.session.busy = turn, self.hook.prompt_id, True
        self.emit("turn.started", turn, reports_thinking=False)  # there is no hook for it

    def rejoin(self) -> None:
        """Give a working main agent a turn if it has none, because its stop was blocked or its prompt was missed."""
        session = self.session
        if not (session.busy or self.hook.agent_id):
            if session.turn and self.hook.prompt_id == session.prompt:
                self.start(session.turn)
            else:
                self.open(session.typed_ahead or UNHEARD)

    def tool_started(self) -> None:
        hook = self.hook
        self.rejoin()
        if not (self.turn and hook.tool_use_id):
            return
        call = {"call": hook.tool_use_id, "name": hook.tool_name[:200] or "tool", "args": hook.tool_input}
        self.emit("tool.started", self.turn, id=f"{hook.tool_use_id} started", subagent=self.speaker, **call)
        self.session.calls = dict([*self.session.calls.items(), (hook.tool_use_id, hook.call)][-CALLS_REMEMBERED:])
        if hook.tool_name in _QUESTIONS:
            self.ask()
        elif hook.tool_name in _LAUNCHERS and isinstance(given := hook.tool_input, dict):
            task = redacted_excerpt(str(given.get("description") or given.get("prompt") or ""), 2000)
            kind = str(given.get("subagent_type") or "general-purpose")[:200]
            self.session.launches[hook.tool_use_id] = Launch(kind=kind, task=task, parent=self.speaker)

    def tool_finished(self) -> None:
        hook, ok = self.hook, self.hook.hook_event_name == "PostToolUse"
        error = (hook.error or hook.reason).partition("\n")[0]  # a command's output follows its exit code
        self.session.calls.pop(hook.tool_use_id, None)
        if hook.tool_use_id:
            result = {"ok": ok, "error": error, "denied": hook.hook_event_name == "PermissionDenied"}
            self.emit("tool.finished", self.turn, id=f"{hook.tool_use_id} ended", call=hook.tool_use_id, **result)
        if (launch := self.session.launches.pop(hook.tool_use_id, None)) and not ok:
            self.end_child(launch.child, error, ok=False)
        if hook.is_interrupt and not hook.agent_id:
            self.finish("cancelled")

    def ask(self) -> None:
        hook, calls = self.hook, self.session.calls
        if not self.turn:
            return
        asked = hook.call  # a hook may have changed its arguments since it started
        similar = [key for key in reversed(calls) if (calls[key].agent, calls[key].tool) == (asked.agent, asked.tool)]
        key = min(similar, key=lambda key: (calls[key].arguments != asked.arguments, calls[key].is_asked), default="")
        if key:
            calls[key].is_asked = True
        self.session.asking[hook.agent_id] = self.turn
        self.emit("waiting", self.turn, on="approval", subagent=self.speaker, call=key)

    def asked_about(self, agent: str) -> list[str]:
        return [key for key, call in self.session.calls.items() if call.agent == agent and call.is_asked]

    def spawned(self) -> None:
        hook, children = self.hook, self.session.children
        unclaimed = [launch for launch in self.session.launches.values() if not launch.child]
        launch = min(unclaimed, key=lambda launch: launch.kind != hook.agent_type, default=None)
        parent = launch.parent if launch and launch.parent in children else ""
        turn = children[parent].turn if parent else self.turn
        if not (turn and hook.agent_id and hook.agent_type) or hook.agent_id in children:
            return
        if launch:
            launch.child = hook.agent_id
        children[hook.agent_id] = Child(turn=turn, parent=parent)
        task = (launch and launch.task) or hook.agent_type
        self.emit("subagent.spawned", turn, subagent=hook.agent_id, task=task, parent=parent)
        for key in [key for key, child in children.items() if not child.running][:-CHILDREN_REMEMBERED]:
            del children[key]

    def end_child(self, key: str, summary: str, *, ok: bool) -> None:
        if (child := self.session.children.get(key)) and child.running:
            child.running = False
            self.session.asking.pop(key, None)
            self.emit("subagent.finished", child.turn, subagent=key, ok=ok, summary=summary)
            self.abandon_launches(key)

    def abandon_launches(self, parent: str) -> None:
        """End `parent`'s foreground sub-agents. One in the background has no running launch, and carries on."""
        launches = self.session.launches
        for call in [call for call, launch in launches.items() if launch.parent == parent]:
            self.end_child(launches.pop(call).child, "It was stopped.", ok=False)

    def answered(self) -> None:
        hook = self.hook
        self.rejoin()
        text = redacted_excerpt(hook.last_assistant_message, LONGEST_TEXT)
        self.emit("reply.reported", self.turn, text=text, outcome="delivered")
        self.finish("ok")
        if hook.background_tasks is not None:
            still_there = [task.get("id") for task in hook.background_tasks]
            for key, child in self.session.children.items():
                if key not in still_there and not child.parent:
                    self.end_child(key, "It was stopped.", ok=False)

    def finish(self, outcome: str, error: str = "") -> None:
        if self.session.busy:
            self.abandon_launches("")
            self.emit("turn.finished", self.session.turn, outcome=outcome, error=error)
            self.session.busy = False
            self.session.asking.pop("", None)
            self.session.calls = {key: call for key, call in self.session.calls.items() if call.agent}
