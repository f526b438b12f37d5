"""What usually goes wrong between OpenClaw and us."""

from collections.abc import Iterator
from pathlib import Path

from lifecycle import clock
from lifecycle.core.states import Reason
from lifecycle.core.text import duration
from lifecycle.findings import Finding
from lifecycle.models import Source, TranslatorState, Turn
from lifecycle.sources import ConnectError
from lifecycle.sources.openclaw.install import bridge, journal
from lifecycle.sources.openclaw.install.config import Config, config_path
from lifecycle.sources.openclaw.install.survey import survey
from lifecycle.sources.openclaw.intake import memory_of
from lifecycle.sources.openclaw.translate.memory import Gateway

CONNECT = "Run `openclaw-web connect openclaw`."
SILENT_SECONDS = 60


def diagnose() -> Iterator[Finding]:
    """Gateways on this machine are checked by their config, and every gateway by what it has sent."""
    heard = Source.objects.filter(pk__in=TranslatorState.objects.filter(key="gateway").values("source"))
    sources = {source.name: source for source in heard.filter(tokens__revoked_at=None)}
    try:
        connections = journal.load()
        if not (connections or sources) and config_path().exists():
            yield Finding("OpenClaw", f"{config_path()} is not connected.", CONNECT, serious=False)
        for path, connection in connections.items():
            yield from _check_config(Config(path), connection.plugin)
            if connection.source not in sources:
                fix = "Run `openclaw-web serve`, restart the gateway, and look for it in `openclaw plugins list`."
                yield Finding("OpenClaw", "The bridge has never reported, so it may not be loaded.", fix)
    except ConnectError as error:
        yield Finding("OpenClaw", "Its config cannot be checked.", str(error))
    for source in sources.values():
        if not source.retired_at:
            yield from _check_gateway(source)


def _check_config(config: Config, plugin: Path) -> Iterator[Finding]:
    allowed, found = config.items("plugins", "allow"), survey(config)
    is_loaded = (
        config.get(*bridge.ENTRY, "enabled")
        and str(plugin) in config.items("plugins", "load", "paths")
        and (not allowed or bridge.ID in allowed)
        and bridge.ID not in config.items("plugins", "deny")
        and config.get("plugins", "enabled") is not False
    )
    loud = [".".join(keys) for keys, value in found.switches.items() if config.get(*keys) != value]
    faults = {
        "The bridge plugin is not enabled.": not is_loaded,
        f"The plugin in {plugin} is missing or from another version.": not bridge.is_current(plugin),
        "The bridge's token is missing or revoked.": not bridge.token_in(config),
        "The bridge is denied conversation access, so the agent gets no delivery notes.": (
            config.get(*bridge.ENTRY, "hooks", "allowConversationAccess") is not True
        ),
        f"OpenClaw's own draft or reactions are on, and would double ours: {', '.join(loud)}.": bool(loud),
    }
    yield from (Finding("OpenClaw", fault, CONNECT) for fault, is_present in faults.items() if is_present)
    if config.get(*bridge.ENTRY, "hooks", "allowPromptInjection") is False:
        fix = f"Remove {'.'.join(bridge.ENTRY)}.hooks.allowPromptInjection from {config.path}."
        yield Finding("OpenClaw", "The bridge may not add to prompts, so the agent gets no delivery notes.", fix)
    elif not any(faults.values()):
        yield Finding("OpenClaw", f"{config.path} is set up for the bridge.")
    yield from (Finding("OpenClaw", "Something was not carried over.", gap, serious=False) for gap in found.gaps)


def _check_gateway(source: Source) -> Iterator[Finding]:
    gateway, subject = memory_of(source.pk).get(Gateway), f"OpenClaw ({source.name})"
    silence = clock.now() - (source.heard_at or clock.now())
    if source.down_since or silence.total_seconds() > SILENT_SECONDS:
        fix = "Check that the gateway and `openclaw-web serve` are running, and that the plugin's url is right."
        yield Finding(subject, f"The bridge last reported {duration(silence)} ago.", fix)
    else:
        yield Finding(subject, f"The bridge is reporting from version {gateway.version}.")
    if gateway.bridge < bridge.VERSION:
        fix = "Run `openclaw-web connect openclaw` where the gateway runs, and then `openclaw gateway restart`."
        yield Finding(subject, "The bridge that it has loaded is older than this service.", fix, serious=False)
    newest = Turn.objects.filter(source=source).order_by("pk").last()
    if newest and newest.reason == Reason.STALLED and newest.record.started_at is None and not newest.record.waiting:
        fix = "If `openclaw channels status` says that a reload is deferred, run `openclaw gateway restart`."
        yield Finding(subject, "The gateway has taken in its latest message, but has not begun to work on it.", fix)
    if gateway.runs_unprompted:
        fix = f"Set {'.'.join(bridge.ENTRY)}.hooks.allowConversationAccess to true in its config."
        yield Finding(subject, "Its last run did not ask for a delivery note.", fix)
    if gateway.version != bridge.TESTED_WITH:
        detail = f"Version {gateway.version} is untested. The bridge was tested with {bridge.TESTED_WITH}."
        yield Finding(subject, detail, f"If turns look wrong, install openclaw@{bridge.TESTED_WITH}.", serious=False)
