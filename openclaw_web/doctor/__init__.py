"""What `doctor` checks. No check posts in a chat, and one that breaks does not stop the rest."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from lifecycle import sources
from lifecycle.core.text import one_line
from lifecycle.findings import Finding
from openclaw_web.doctor import agents, alerts, bots, service


def examine() -> Iterator[Finding]:
    yield from _run("Settings", service.env_file)
    yield from _run("Disk", service.disk)
    database = list(_run("Database", service.database))
    yield from database
    yield from _run("Queue", service.queue)
    working: set[str] = set()
    yield from _run("Bots", partial(bots.tokens, working))
    if any(finding.fix for finding in database):
        fix = "Run `doctor` again once the database is back."
        yield Finding("Other checks", "They need the database, and were left out.", fix, serious=False)
        return
    yield from _run("Service", service.processes)
    yield from _run("Channels", partial(bots.channels, working))
    yield from _run("Refusals", bots.refusals)
    yield from _run("Utility models", agents.utility_models)
    yield from _run("Sources", agents.health)
    yield from _run("Alerts", alerts.targets)
    for name in sources.packages():
        yield from _run(name, sources.connector(name).diagnose)


def _run(subject: str, check: Callable[[], Iterable[Finding]]) -> Iterator[Finding]:
    try:
        yield from check()
    except Exception as error:
        detail = f"The check broke off with {type(error).__name__}: {one_line(str(error), 1000)}"
        yield Finding(subject, detail, "Put right what that names, and run `doctor` again.")
