"""The service's own parts."""

import io
import os
import ssl
from collections.abc import Iterator
from datetime import timedelta
from difflib import get_close_matches

import psycopg
import redis
from django.conf import settings
from django.core.management import CommandError
from django.db import DatabaseError, connection
from dotenv.parser import parse_stream

from lifecycle import clock, environment
from lifecycle.core.text import count, one_line
from lifecycle.findings import Finding
from lifecycle.management.base import migrate
from lifecycle.models import Delivery, ServiceHeartbeat
from narration.models import Draft
from openclaw_web import health, redis_url
from openclaw_web.variables import VARIABLES, is_ours

LOW_ON_SPACE = 50 << 20
HEARTBEAT_WAIT_SECONDS = 6
WORK_WITHIN = timedelta(seconds=30)

_NAME_THE_CA = "If a CA of your own signed the certificate, add ?ssl_ca_certs=/path/to/ca.pem to the URL."


def env_file() -> Iterator[Finding]:
    """A bad line is named by its number, since it may hold a secret."""
    if not (path := environment.env_file()).exists():
        return
    for line in parse_stream(io.StringIO(path.read_text(encoding="utf-8-sig"))):
        if line.error or (line.key and line.value is None):
            text = line.original.string  # which begins with any blank lines before it
            number = line.original.line + text[: len(text) - len(text.lstrip())].count("\n")
            fix = "Write it as NAME=value, and close any quotes."
            yield Finding("Settings", f"Line {number} of {path} cannot be read, and is ignored.", fix)
    for name, value in environment.stored().items():
        if value and os.environ.get(name, "") not in ("", value):
            detail = f"{name} is also set in the environment, to something else, and that wins over {path}."
            yield Finding("Settings", detail, "Remove one of the two.", serious=False)
        elif value and (fix := _misnamed(name)):
            yield Finding("Settings", f"{name} in {path} is not read.", fix, serious=False)


def _misnamed(name: str) -> str:
    """The fix for a name that was meant for us. Any other is left alone, since the agent may share the file."""
    if name == "OPENCLAW_WEB_HOME":
        return "Set it in the environment instead."
    if is_ours(name) or name == "OPENCLAW_WEB_TOKEN":
        return ""
    return "".join(f"Did you mean {meant}?" for meant in get_close_matches(name.upper(), VARIABLES, 1, cutoff=0.8))


def database() -> Iterator[Finding]:
    name, postgres = connection.settings_dict["NAME"], connection.vendor == "postgresql"
    try:
        if postgres:  # the pool would only say that it timed out
            psycopg.connect(**connection.get_connection_params()).close()
        migrate()
        ServiceHeartbeat.objects.exists()
    except (psycopg.Error, DatabaseError, CommandError) as error:
        file_fix = f"Check the disk and the permissions of {name}. If it is damaged, restore a backup."
        fix = "Start Postgres, or correct DATABASE_URL." if postgres else file_fix
        yield Finding("Database", one_line(str(error), 400), fix)
    else:
        yield Finding("Database", f"{connection.display_name}, {name}.")


def queue() -> Iterator[Finding]:
    if not settings.REDIS_URL:
        yield Finding("Queue", "Inside the serving process.")
        return
    try:
        with redis.Redis.from_url(settings.REDIS_URL, socket_connect_timeout=3, socket_timeout=3) as server:
            server.ping()
    except redis.RedisError as error:
        fix = "Start Redis, or correct REDIS_URL."
        if isinstance(error.__context__, ssl.SSLCertVerificationError):
            fix = f"In REDIS_URL, use the host name that is on the certificate. {_NAME_THE_CA}"
        yield Finding("Queue", f"Redis cannot be used: {error}", fix)
        return
    if redis_url.skips_verification(settings.REDIS_URL):
        fix = f"Remove ssl_cert_reqs and ssl_check_hostname from REDIS_URL. {_NAME_THE_CA}"
        yield Finding("Queue", "Redis answers, but its identity is not verified.", fix, serious=False)
    else:
        yield Finding("Queue", "Redis answers.")


def disk() -> Iterator[Finding]:
    if (free := health.free_bytes()) is None:
        return
    fix = "Free some space there, or lower OPENCLAW_WEB_RETENTION_DAYS."
    if free < health.LEAST_FREE_BYTES:
        yield Finding("Disk", f"The disk that holds {settings.HOME} is full, so events are refused.", fix)
    elif free < LOW_ON_SPACE:
        yield Finding("Disk", f"The disk that holds {settings.HOME} has {free >> 20} MB left.", fix, serious=False)


def processes() -> Iterator[Finding]:
    now = clock.now()
    if not _heartbeat_advances():
        fix = "Run `openclaw-web serve`, with the same OPENCLAW_WEB_HOME and DATABASE_URL. If it runs, read its log."
        yield Finding("Service", "It is not running, or it cannot write to the database's disk.", fix)
    elif late := sum(rows.objects.filter(due_at__lt=now - WORK_WITHIN).count() for rows in (Delivery, Draft)):
        fix = "Run `openclaw-web worker` with the same REDIS_URL, or `serve` without --no-worker."
        yield Finding("Service", f"No worker is taking its tasks: {count(late, 'task')} overdue.", fix)
    else:
        yield Finding("Service", "It is running.")


def _heartbeat_advances() -> bool:
    """Wait for the next heartbeat, since a service that has only just died left a recent one."""
    if not (first := health.last_heartbeat(clock.now())):
        return False
    for _ in range(HEARTBEAT_WAIT_SECONDS * 5):
        clock.sleep(0.2)
        if health.last_heartbeat(clock.now()) not in (first, None):
            return True
    return False
