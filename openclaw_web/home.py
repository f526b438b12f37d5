"""Reads the variables that settings are made of, and prepares the data folder."""

import os
import re
import secrets
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dj_database_url
from django.core.exceptions import ImproperlyConfigured
from filelock import FileLock

from lifecycle import environment

_CELERY_VARIABLE = re.compile(r"(CELERY|KOMBU)_.*|C_(BENCH|IMPDEBUG|REMDEBUG|STRICT_APP|WARN_APP)")


def drop_celery_variables() -> None:
    """Remove Celery's own variables from this process. Call it before Celery is imported.

    They were set for some other program, and Celery puts them above any configuration.
    """
    for name in list(filter(_CELERY_VARIABLE.fullmatch, os.environ)):
        del os.environ[name]


def prepare() -> Path:
    home = environment.home()
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if home.stat().st_mode & 0o077:
            home.chmod(0o700)
    except OSError as error:
        raise _unusable(home, error) from None
    return home


def _unusable(home: Path, error: OSError) -> ImproperlyConfigured:
    return ImproperlyConfigured(f"OPENCLAW_WEB_HOME: cannot use {home}: {error.strerror}.")


def secret_key(home: Path) -> str:
    if given := environment.get("OPENCLAW_WEB_SECRET_KEY"):
        return given
    path = home / "secret-key"
    try:
        with FileLock(home / "secret-key.lock"):
            if not (path.exists() and path.read_text()):
                path.touch(mode=0o600)
                path.write_text(secrets.token_urlsafe(50))
            return path.read_text().strip()
    except OSError as error:
        raise _unusable(home, error) from None


def url(name: str, *schemes: str) -> str:
    value = environment.get(name)
    if value and not value.startswith(tuple(f"{scheme}://" for scheme in schemes)):
        raise ImproperlyConfigured(f"{name} must start with {schemes[0]}://")
    try:
        urlsplit(value).port  # noqa: B018
    except ValueError:
        raise ImproperlyConfigured(f"{name} is not a valid URL. Percent-encode any password in it.") from None
    return value


def site_url(name: str) -> str:
    """Pages, static files and sockets are all served from the root of their host."""
    parts = urlsplit(value := url(name, "https", "http"))
    if value and (not parts.hostname or parts.path.strip("/") or parts.query or parts.fragment):
        raise ImproperlyConfigured(f"{name} must name a host and have no path, like https://claw.example.com")
    return value.rstrip("/")


def last_address() -> str:
    """Where `serve` last listened, for the links that other commands and workers make. Empty if it has not run."""
    path = environment.address_file()
    return path.read_text().strip() if path.exists() else ""


def whole_number(name: str, default: int, most: int) -> int:
    value = environment.get(name, str(default))
    if not value.isdecimal() or int(value) > most:
        raise ImproperlyConfigured(f"{name} must be a whole number from 0 to {most}, not {value!r}.")
    return int(value)


def choice(name: str, default: str, among: tuple[str, ...]) -> str:
    value = environment.get(name, default)
    if value.lower() not in among:
        raise ImproperlyConfigured(f"{name} must be one of {', '.join(among)}, not {value!r}.")
    return value.lower()


def database(home: Path) -> dict[str, Any]:
    if address := url("DATABASE_URL", "postgres", "postgresql"):
        postgres: dict[str, Any] = dict(dj_database_url.parse(address))
        if not (postgres["NAME"] or "service" in postgres.get("OPTIONS", {})):
            raise ImproperlyConfigured("DATABASE_URL must end in a database's name, like postgres://user@host/name")
        pool = {"min_size": 2, "max_size": 15, "timeout": 10, "reconnect_timeout": 3}
        # A connection to a host that has vanished fails within about 15 s, instead of the system's many minutes.
        timeouts = {"connect_timeout": 5, "keepalives_idle": 5, "keepalives_interval": 2, "tcp_user_timeout": 15_000}
        return {**postgres, "OPTIONS": {**timeouts, "pool": pool, **postgres.get("OPTIONS", {})}}
    pragmas = "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA wal_autocheckpoint=8000"
    return {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": home / "openclaw-web.sqlite3",
        "CONN_MAX_AGE": None,
        "OPTIONS": {"transaction_mode": "IMMEDIATE", "timeout": 20, "init_command": pragmas},
    }
