"""What `doctor` checks in each Hermes home that was connected."""

from collections.abc import Iterator

from lifecycle import environment
from lifecycle.findings import Finding
from lifecycle.sources import ConnectError
from lifecycle.sources.hermes import journal
from lifecycle.sources.hermes.home import Home
from lifecycle.sources.hermes.survey import DISABLED, ENABLED, survey

SUBJECT = "Hermes"
TESTED_WITH = "0.19.0"


def diagnose() -> Iterator[Finding]:
    try:
        for path, connection in journal.load().items():
            yield from _check(Home(path), connection.source)
    except ConnectError as error:
        yield Finding(SUBJECT, "Its set-up cannot be checked.", str(error))


def _check(home: Home, source: str) -> Iterator[Finding]:
    prefix = "" if home == Home.find() else f"HERMES_HOME={home.path} "
    connect = f"Run `{prefix}openclaw-web connect hermes`, and then `hermes gateway restart`."
    if not home.config_file.exists():
        yield Finding(SUBJECT, f"{home.config_file} is gone.", f"Run `{prefix}openclaw-web disconnect hermes`.")
        return
    found = survey(home, source)
    if found.settings.keys() & {ENABLED, DISABLED}:
        yield Finding(SUBJECT, f"{home.config_file} does not enable the plugin.", connect)
    if not home.has_current_plugin():
        yield Finding(SUBJECT, f"The plugin in {home.plugin} is missing, or from another version.", connect)
    if shown := [*(".".join(keys) for keys in found.settings if keys not in (ENABLED, DISABLED)), *found.switches]:
        detail = f"Its own progress can show beside ours, because these are not off: {', '.join(shown)}."
        yield Finding(SUBJECT, detail, connect, serious=False)
    if stale := [name for name, value in found.variables.items() if environment.get(name) != value]:
        yield Finding(SUBJECT, f"These differ from what Hermes has: {', '.join(stale)}.", connect)
    for gap in found.gaps:
        yield Finding(SUBJECT, "The chat will show nothing from us.", gap, serious=False)
    for fault in home.faults():
        yield Finding(SUBJECT, fault, f"Update openclaw-web, or use Hermes {TESTED_WITH}.")
    if not (token := home.token()):
        yield Finding(SUBJECT, "The plugin's token is unknown or revoked.", connect)
    elif token.source.heard_at:
        yield Finding(SUBJECT, f"{home.path} is connected as the source {source}.")
    else:
        fix = f"Run `hermes gateway restart`, and check that this service is at {home.connection().get('url')}."
        yield Finding(SUBJECT, "The plugin has not reported yet.", fix, serious=False)
