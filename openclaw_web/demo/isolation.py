"""Keeps the demo away from everything real. It runs before Django's settings are loaded, and imports nothing of it."""

import atexit
import os
import re
import shutil
import signal
import tempfile

_REAL = re.compile(
    r"^(DATABASE_URL|REDIS_URL|OPENCLAW_WEB_(SECRET_KEY|HEARTBEAT_URL))$|_BOT_TOKEN|_API_URL$|^UTILITY_MODEL"
)

_homes: list[str] = []


def enter() -> None:
    for name in list(filter(_REAL.search, os.environ)):
        del os.environ[name]
    _homes.append(tempfile.mkdtemp(prefix="openclaw-web-demo-"))
    os.environ["OPENCLAW_WEB_HOME"] = os.environ["OPENCLAW_WEB_DEMO"] = _homes[0]
    os.environ["no_proxy"] = "*"  # its one call is to its own narrator
    os.environ.setdefault("OPENCLAW_WEB_LOG_LEVEL", "error")  # a warning about a staged failure would look real
    atexit.register(leave)
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):  # until the server takes the first two over
        if stop := getattr(signal, name, None):  # Windows has no SIGHUP
            signal.signal(stop, _quit)


def leave() -> None:
    """Removes only a folder that `enter` made."""
    for home in _homes:
        shutil.rmtree(home, ignore_errors=True)


def _quit(*_: object) -> None:
    leave()
    os._exit(0)
