"""Claude Code's settings, with and without our hooks."""

import copy
import hashlib
import json
import os
import re
import shutil
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from lifecycle import environment
from lifecycle.sources import ConnectError
from lifecycle.sources.claude_code import telemetry
from lifecycle.sources.claude_code.versions import EVENTS_SINCE
from lifecycle.sources.files import replace_file

ROUTE = "/api/v1/claude-code/hooks"
ALLOWED_URLS = "allowedHttpHookUrls"
# Claude Code waits for each hook, by default for ten minutes.
TIMEOUT_SECONDS = 2

Settings = dict[str, Any]


def location() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser().absolute() / "settings.json"


def read(path: Path) -> Settings:
    try:
        content = path.read_bytes()
        settings = json.loads(content) if content.strip() else {}
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise ConnectError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise ConnectError(f"{path} is not plain JSON, which Claude Code needs: {error}.") from None
    if not isinstance(settings, dict):
        raise ConnectError(f"{path} must hold a JSON object.")
    hooks = settings.get("hooks") or {}
    if not (isinstance(hooks, dict) and all(isinstance(hooks.get(name, []), list) for name in EVENTS_SINCE)):
        raise ConnectError(f'In {path}, "hooks" must be an object with a list for each event.')
    return settings


def our_hooks(settings: Settings) -> dict[str, dict[str, Any]]:
    """Our hook for each event that has one, whichever release wrote it."""
    events = {name: groups for name, groups in (settings.get("hooks") or {}).items() if isinstance(groups, list)}
    return {name: hook for name in events for group in events[name] for hook in _hooks(group) if _is_ours(hook)}


def allows(settings: Settings, url: str) -> bool:
    patterns = settings.get(ALLOWED_URLS)
    return not isinstance(patterns, list) or any(url == p or fnmatchcase(url, str(p)) for p in patterns)


def with_hooks(settings: Settings, url: str, secret: str, names: Collection[str], *, usage: bool) -> Settings:
    """The settings with our hook for each of the named events and for no other, and if `usage` with our telemetry."""
    hook = {"type": "http", "url": url, "timeout": TIMEOUT_SECONDS, "headers": {"Authorization": f"Bearer {secret}"}}
    variables = telemetry.variables(url.removesuffix(ROUTE), secret) if usage else {}
    is_current = our_hooks(settings) == dict.fromkeys(names, hook) and telemetry.ours(settings) == variables
    if is_current and allows(settings, url):
        return settings
    changed = without_hooks(settings)
    events = changed["hooks"] = changed.get("hooks") or {}
    for name in names:
        events.setdefault(name, []).append({"hooks": [hook]})
    if variables:
        changed["env"] = {**(changed.get("env") or {}), **variables}
    if not allows(changed, url):
        changed[ALLOWED_URLS].append(url)
    return changed


def without_hooks(settings: Settings) -> Settings:
    changed = copy.deepcopy(settings)
    telemetry.remove(changed)
    events = changed.get("hooks") or {}
    for name in our_hooks(settings):
        for group in [group for group in events[name] if any(map(_is_ours, _hooks(group)))]:
            group["hooks"] = [hook for hook in group["hooks"] if not _is_ours(hook)]
            if not group["hooks"]:
                events[name].remove(group)
        if not events[name]:
            del events[name]
            if not events:
                del changed["hooks"]
    if isinstance(changed.get(ALLOWED_URLS), list):
        changed[ALLOWED_URLS] = [url for url in changed[ALLOWED_URLS] if not str(url).endswith(ROUTE)]
    return changed


def write(path: Path, settings: Settings) -> None:
    """Save the settings, and keep a copy of the file without our hooks for `restore`."""
    if not path.exists():
        _original(path).unlink(missing_ok=True)
    elif not our_hooks(read(path)):
        shutil.copy(path, _original(path))
    replace_file(path, _as_written(path, settings), 0o600)  # it now holds a token


def restore(path: Path, url: str, secret: str) -> None:
    current, original = read(path), _original(path)
    cleaned, usage = without_hooks(current), bool(telemetry.ours(current))
    if original.exists() and current == with_hooks(read(original), url, secret, our_hooks(current), usage=usage):
        replace_file(path, original.read_bytes(), original.stat().st_mode)
    elif cleaned or original.exists():
        replace_file(path, _as_written(path, cleaned), path.stat().st_mode)
    else:
        path.resolve().unlink()
    original.unlink(missing_ok=True)


def _original(path: Path) -> Path:
    return environment.home() / f"claude-settings-{hashlib.sha256(bytes(path)).hexdigest()[:12]}.json"


def _as_written(path: Path, settings: Settings) -> bytes:
    indent = re.search(rb'\n([ \t]+)"', path.read_bytes() if path.exists() else b"")
    text = json.dumps(settings, indent=indent[1].decode() if indent else 2, ensure_ascii=False)
    return f"{text}\n".encode(errors="backslashreplace")


def _hooks(group: Any) -> list[Any]:
    return group["hooks"] if isinstance(group, dict) and isinstance(group.get("hooks"), list) else []


def _is_ours(hook: Any) -> bool:
    return isinstance(hook, dict) and str(hook.get("url")).endswith(ROUTE)
