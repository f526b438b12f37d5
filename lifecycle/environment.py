"""Configuration from outside: the process environment first, then `.env` in the home folder.

The file is read again whenever it changes, so a new bot token needs no restart.
"""

import os
import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured
from dotenv import dotenv_values, set_key, unset_key


def home() -> Path:
    return Path(os.environ.get("OPENCLAW_WEB_HOME") or "~/.openclaw-web").expanduser().absolute()


def env_file() -> Path:
    return home() / ".env"


def address_file() -> Path:
    """Where `serve` writes the address at which it listens, for the commands that run beside it."""
    return home() / "address"


def get(name: str, default: str = "") -> str:
    return (os.environ.get(name) or stored().get(name) or default).strip()


def names() -> set[str]:
    return {*os.environ, *stored()}


def variable(name: str, qualifier: str = "") -> str:
    """The variable for one of several accounts or providers, like `DISCORD_BOT_TOKEN_OPS_BOT`."""
    return f"{name}_{re.sub(r'[^A-Z0-9]', '_', qualifier.upper())}" if qualifier else name


def stored() -> Mapping[str, str | None]:
    path = env_file()
    try:
        status = path.stat()
    except FileNotFoundError:
        return {}
    return _read(path, status.st_mtime_ns, status.st_size)


def store(name: str, value: str | None) -> None:
    """Set a line of `.env`, or with None remove it, and leave the rest as it was written."""
    path = env_file()
    path.touch(mode=0o600)
    if value is not None:
        set_key(path, name, value)
    elif name in stored():
        unset_key(path, name)


@lru_cache(maxsize=1)
def _read(path: Path, *_version: int) -> Mapping[str, str | None]:
    try:
        return dotenv_values(path, interpolate=False)
    except UnicodeDecodeError:
        raise ImproperlyConfigured(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
