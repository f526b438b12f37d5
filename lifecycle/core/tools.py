"""Reads a tool call's arguments: for a short line that is safe to show, and for noticing loops."""

import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from lifecycle.core.redaction import redacted_excerpt
from lifecycle.core.text import digest, one_line, storable

LONGEST = 100

_SHELLS = {"exec", "bash", "shell", "sh", "terminal", "powershell", "run_command", "run_shell_command"}
_COMMAND_NAMES = ("command", "cmd", "script")
_IDLE_TOOLS = {"wait", "sleep", "poll", "sessions_yield", "agents_wait", "bashoutput", "taskoutput"}
_IDLE_ACTIONS = {"poll", "wait", "log", "sleep"}
_IDLE_COMMAND = re.compile(r"\s*sleep [\d.]+[smh]?\s*")
_SLEEP = re.compile(r"\bsleep (\d+(?:\.\d+)?)([mh]?)", re.IGNORECASE)
_BLOCKING_COMMAND = re.compile(r"(?:^|[\s;&|])(?:--)?(?:wait|watch)(?:$|[\s;=])")
_POLLING_SLEEP_SECONDS = 5
_WAITING_WORDS = {"wait", "sleep", "poll", "watch"}
# Such a call can give something new each time. An edit that succeeds twice must differ in an argument that we lack.
_REPEATING_WORDS = {"status", "progress", "next", "scroll", "press", "edit", "multiedit", "patch"}
_VERBS = {
    "read": "Read",
    "read_file": "Read",
    "write": "Write",
    "write_file": "Write",
    "edit": "Edit",
    "multiedit": "Edit",
    "apply_patch": "Edit",
    "grep": "Search files for",
    "glob": "Find files",
    "web_search": "Search the web for",
    "websearch": "Search the web for",
    "memory_search": "Search memory for",
    "web_fetch": "Fetch",
    "webfetch": "Fetch",
    "sessions_spawn": "Start a sub-agent",
}


def summarise(name: str, title: str, args: Any, *, command_text: bool) -> str:
    """Describe a call by its title, file name or search words. Waits and polls get an empty line."""
    tool, arguments = name.lower(), _as_mapping(args)
    title = title or _first(arguments, "title")
    command = _first(arguments, *_COMMAND_NAMES)
    if _is_idle(tool, arguments):
        return ""
    if tool in _SHELLS or command:
        title = title or _first(arguments, "description")
        if not title and _IDLE_COMMAND.fullmatch(command):
            return ""
        line = f"{title or 'Run'}: {command}" if command and command_text else title or "Run a command"
    else:
        line = title or _from_arguments(name, arguments)
    return one_line(line, LONGEST)


def fingerprint(args: Any) -> str:
    """Equal for equal arguments, in any order. Empty if there are none."""
    arguments = _as_mapping(args) or args
    if not arguments or arguments == "{}":
        return ""
    # `digest` ignores differences in spacing, which may be all that two edits differ in.
    return digest(json.dumps(arguments, sort_keys=True, default=repr).replace(" ", r"\u0020"))


def is_wait(name: str, args: Any) -> bool:
    """Whether the call lets time pass on purpose, so that the calls around it are a poll."""
    arguments = _as_mapping(args)
    command = _command(arguments)
    if _is_idle(name.lower(), arguments) or _words(name, arguments) & _WAITING_WORDS:
        return True
    if _IDLE_COMMAND.fullmatch(command) or _BLOCKING_COMMAND.search(command):
        return True
    return any(unit or float(amount) >= _POLLING_SLEEP_SECONDS for amount, unit in _SLEEP.findall(command))


def may_repeat(name: str, args: Any) -> bool:
    """Whether an agent can have good reason to make this call again and again, so long as it succeeds."""
    arguments = _as_mapping(args)
    return bool(_words(name, arguments) & _REPEATING_WORDS or _SLEEP.search(_command(arguments)))


def _is_idle(tool: str, arguments: Mapping[str, Any]) -> bool:
    return tool in _IDLE_TOOLS or (tool == "process" and _first(arguments, "action") in _IDLE_ACTIONS)


def _command(arguments: Mapping[str, Any]) -> str:
    """A call's shell command. It is not redacted, so it must never be kept or shown."""
    return _raw(arguments, *_COMMAND_NAMES)


def _words(name: str, arguments: Mapping[str, Any]) -> set[str]:
    """The words in a tool's name and its action, which may be in snake case or camel case."""
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", f"{name} {_raw(arguments, 'action')[:100]}")}


def _from_arguments(name: str, arguments: Mapping[str, Any]) -> str:
    verb = _VERBS.get(name.lower()) or re.sub(r"[_.-]+", " ", name.removeprefix("mcp__")).strip().capitalize()
    if words := _first(arguments, "query", "q", "pattern", "search"):
        return f"{verb} “{one_line(words, 60)}”"
    if path := _first(arguments, "path", "file_path", "filePath", "file", "filename", "notebook_path"):
        folders = re.split(r"[/\\]", path.rstrip("/\\"))
        return f"{verb} {folders[-1]}"
    if site := _site(_first(arguments, "url")):
        return f"{verb} {site}"
    if label := _first(arguments, "label", "description", "action"):
        return f"{verb}: {label}"
    return verb.removesuffix(" for") or name


def _site(url: str) -> str:
    """A URL's host. Its path and query are left out, because they can hold a credential."""
    try:
        return urlsplit(url.replace("[redacted]", "")).hostname or ""
    except ValueError:
        return ""


def _as_mapping(args: Any) -> Mapping[str, Any]:
    if isinstance(args, str):  # how OpenAI-style APIs hand over a call's arguments
        try:
            args = json.loads(args)
        except (ValueError, RecursionError):
            return {}
    return args if isinstance(args, Mapping) else {}


def _first(arguments: Mapping[str, Any], *names: str) -> str:
    text = _raw(arguments, *names)
    return redacted_excerpt(storable(text), 1000) if text else ""


def _raw(arguments: Mapping[str, Any], *names: str) -> str:
    for name in names:
        value = arguments.get(name)
        if isinstance(value, list):
            value = " ".join(word for word in value[:50] if isinstance(word, str))
        if isinstance(value, str) and value.strip():
            return value[:5000]
    return ""
