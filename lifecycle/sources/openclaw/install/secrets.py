"""Follows the references that OpenClaw's config may hold in place of a secret."""

import json
import os
import re
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from lifecycle.sources.openclaw.install.config import Config, dig, state_folder

_VARIABLE = re.compile(r"\$(\$?)\{([A-Z_][A-Z0-9_]*)\}|\A\$()([A-Z][A-Z0-9_]*)\Z")


class UnreadableError(Exception):
    """Says why, to follow "because"."""


def variable(config: Config, name: str) -> str:
    """In the order in which OpenClaw looks."""
    try:
        stored = dotenv_values(state_folder() / ".env", interpolate=False)
    except (OSError, UnicodeDecodeError):
        raise UnreadableError(f"{state_folder() / '.env'} cannot be read as UTF-8 text") from None
    places = os.environ.get(name), stored.get(name), config.get("env", "vars", name), config.get("env", name)
    return next((value.strip() for value in places if isinstance(value, str) and value.strip()), "")


def reveal(config: Config, value: Any) -> str:
    if not isinstance(value, dict):
        return _VARIABLE.sub(lambda found: _substitute(config, found), str(value or "").strip())
    source, name = value.get("source"), str(value.get("id"))
    if source == "env":
        return _required(config, name)
    if source == "file":
        return _from_provider_file(config.section("secrets", "providers", str(value.get("provider"))), name)
    raise UnreadableError(f"it comes from OpenClaw's `{source}` secret provider, which only OpenClaw should use")


def file_text(path: str) -> str:
    try:
        return Path(path).expanduser().read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeDecodeError):
        raise UnreadableError(f"{path} cannot be read") from None


def _substitute(config: Config, found: re.Match[str]) -> str:
    return found[0][1:] if found[1] else _required(config, found[2] or found[4])


def _required(config: Config, name: str) -> str:
    if value := variable(config, name):
        return value
    raise UnreadableError(f"{name} is set neither here nor in OpenClaw's .env")


def _from_provider_file(provider: dict[str, Any], pointer: str) -> str:
    path = str(provider.get("path"))
    text = file_text(path)
    if provider.get("mode") == "singleValue":
        return text
    try:
        found = dig(json.loads(text), *(key.replace("~1", "/").replace("~0", "~") for key in pointer.split("/")[1:]))
    except ValueError:
        raise UnreadableError(f"{path} is not JSON") from None
    if not isinstance(found, str):
        raise UnreadableError(f"{path} has nothing at {pointer}")
    return found
