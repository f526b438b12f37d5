"""One short line for a tool call: enough to narrate from, and nothing that could embarrass its owner."""

import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from lifecycle.core.redaction import redacted_excerpt
from lifecycle.core.text import one_line, storable

LONGEST = 100

_SHELLS = {"exec", "bash", "shell", "sh", "terminal", "powershell", "run_command", "run_shell_command"}
_IDLE_TOOLS = {"wait", "sleep", "poll", "sessions_yield", "agents_wait", "bashoutput", "taskoutput"}
_IDLE_ACTIONS = {"poll", "wait", "log", "sleep"}
_IDLE_COMMAND = re.compile(r"\s*sleep [\d.]+[smh]?\s*")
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
    command = _first(arguments, "command", "cmd", "script")
    if tool in _IDLE_TOOLS or (tool == "process" and _first(arguments, "action") in _IDLE_ACTIONS):
        return ""
    if tool in _SHELLS or command:
        title = title or _first(arguments, "description")
        if not title and _IDLE_COMMAND.fullmatch(command):
            return ""
        line = f"{title or 'Run'}: {command}" if command and command_text else title or "Run a command"
    else:
        line = title or _from_arguments(name, arguments)
    return one_line(line, LONGEST)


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
    """Only the host: a path or query can be a credential."""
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
    for name in names:
        value = arguments.get(name)
        if isinstance(value, list):
            value = " ".join(word for word in value[:50] if isinstance(word, str))
        if isinstance(value, str) and value.strip():
            return redacted_excerpt(storable(value[:5000]), 1000)
    return ""
