"""`connect claude-code`, `disconnect claude-code`, and what `doctor` checks."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from lifecycle import clock
from lifecycle.core.text import duration
from lifecycle.findings import Finding
from lifecycle.models import Scope, Source, Token
from lifecycle.sources import ConnectError, Plan
from lifecycle.sources.claude_code import settings_file, telemetry, versions
from lifecycle.sources.claude_code.settings_file import ALLOWED_URLS, ROUTE, Settings
from lifecycle.sources.claude_code.translation import AGENT
from lifecycle.sources.claude_code.versions import HTTP_HOOKS_SINCE, Installation
from lifecycle.sources.files import explained

SUBJECT = "Claude Code"
CONNECT = "Run `openclaw-web connect claude-code`."
PUT_ON_PATH = "Make `claude --version` work in this shell"
RISK = "An unknown hook can make it ignore the whole file, permission rules included, or stop at a warning."
NOTES = (
    "The hooks hold a token, so only you will be able to read the file. Keep it out of shared dotfiles.",
    "While openclaw-web is not running, Claude Code carries on, but shows a line for each hook that fails.",
)


def plan_connect(url: str) -> Plan:
    path, url = settings_file.location(), url + ROUTE
    settings, changes = settings_file.read(path), []
    claude, hooks = versions.installed(), settings_file.our_hooks(settings)
    if not claude.events:
        advice = f"{_too_old(claude)} Update it, and connect again."
        if hooks:
            return replace(plan_disconnect(), notes=[advice])
        raise ConnectError(advice)
    secret, new_token = _secret(settings), None
    if not _token(settings):
        new_token = Token(scope=Scope.INGEST)
        secret = new_token.generate()
        changes.append(f"Create an ingest token for the source {AGENT}")
    if unknown := [name for name in hooks if name not in claude.events]:
        changes.append(f"Remove the hooks that {_does_not_know(claude)}: {', '.join(unknown)}")
    usage = telemetry.may_add(settings)
    if (wanted := settings_file.with_hooks(settings, url, secret, claude.events, usage=usage)) != settings:
        verb = "Renew the" if hooks else "Add"
        changes.append(f"{verb} HTTP hooks in {path}, which post to {url}: {', '.join(claude.events)}")
    if usage and not telemetry.ours(settings):
        changes.append("Send its OpenTelemetry log there too, for tokens and cost, with five variables under env")
    if not settings_file.allows(settings, url):
        changes.append(f"Add that address to {ALLOWED_URLS}")

    def apply() -> None:
        with explained(path):
            settings_file.write(path, wanted)
        if new_token:
            new_token.source = Source.objects.get_or_create(name=AGENT)[0]
            new_token.save()

    notes = [*_left_out(claude), *(f"{fault.detail} {fault.fix}" for fault in _switched_off(path, settings))]
    if not usage:
        notes.append(
            "You have OpenTelemetry settings of your own. They are kept, so turns will show no tokens or cost."
        )
    if not changes:
        return Plan([], apply, notes)
    return Plan(changes, apply, [*NOTES, *notes], ["Start a Claude Code session: its turns show on the dashboard."])


def plan_disconnect() -> Plan:
    path = settings_file.location()
    settings = settings_file.read(path)
    if not (hooks := list(settings_file.our_hooks(settings).values())):
        return Plan([], lambda: None, [f"{path} has no hooks of ours."])
    token = _token(settings)

    def apply() -> None:
        with explained(path):
            settings_file.restore(path, hooks[0]["url"], _secret(settings))
        if token:
            Token.objects.filter(pk=token.pk).update(revoked_at=clock.now())

    changes = [f"Remove our hooks from {path}"]
    if token:
        changes.append("Revoke their token")
    return Plan(changes, apply)


def diagnose() -> Iterator[Finding]:
    path = settings_file.location()
    connected_once = Token.objects.filter(source__name=AGENT, revoked_at=None).exists()
    try:
        settings = settings_file.read(path)
    except ConnectError as error:
        if connected_once:
            yield Finding(SUBJECT, "Its settings cannot be checked.", str(error))
        return
    if not (hooks := settings_file.our_hooks(settings)):
        if connected_once:
            fix = f"{CONNECT} If its settings are elsewhere, set CLAUDE_CONFIG_DIR."
            yield Finding(SUBJECT, f"{path} has no hooks of ours.", fix, serious=False)
        return
    url, token = next(iter(hooks.values()))["url"], _token(settings)
    yield from _switched_off(path, settings)
    yield from _check_events(path, hooks.keys(), versions.installed())
    if not settings_file.allows(settings, url):
        yield Finding(SUBJECT, f"{ALLOWED_URLS} blocks the hooks.", CONNECT)
    if not token:
        yield Finding(SUBJECT, "The hooks' token is unknown or revoked.", CONNECT)
    elif heard_at := token.source.heard_at:
        yield Finding(SUBJECT, f"Its last hook came {duration(clock.now() - heard_at)} ago.")
    else:
        fix = f"Start a session and send a prompt. If nothing shows, check that this service is at {url}."
        yield Finding(SUBJECT, "No hook has arrived yet.", fix, serious=False)


def _check_events(path: Path, written: Collection[str], claude: Installation) -> Iterator[Finding]:
    if not claude.events:
        fix = "Update Claude Code, or run `openclaw-web disconnect claude-code`."
        yield Finding(SUBJECT, f"{_too_old(claude)} {path} has ours. {RISK}", fix)
        return
    if unknown := [name for name in written if name not in claude.events]:
        detail = f"{path} has hooks that {_does_not_know(claude)}: {', '.join(unknown)}. {RISK}"
        yield Finding(SUBJECT, detail, CONNECT if claude.version else f"{PUT_ON_PATH}, if you can. {CONNECT}")
    if missing := [name for name in claude.events if name not in written]:
        # Updating Claude Code brings new events, and the hooks that were written before still work.
        serious = any(name in versions.events_of(HTTP_HOOKS_SINCE) for name in missing)
        yield Finding(SUBJECT, f"These hooks are missing: {', '.join(missing)}.", CONNECT, serious)


def _left_out(claude: Installation) -> Iterator[str]:
    names = ", ".join(name for name in versions.EVENTS_SINCE if name not in claude.events)
    if not claude.version:
        yield (
            f"Claude Code could not be asked for its version, so these newer hooks are left out: {names}. "
            f"{PUT_ON_PATH}, and connect again to add them. "
            f"The rest need version {versions.dotted(HTTP_HOOKS_SINCE)} or later. {RISK}"
        )
    elif names:
        yield f"{claude} does not know these hooks, so they are left out: {names}. Connect again after you update it."


def _too_old(claude: Installation) -> str:
    return f"{claude} has no HTTP hooks, which came with {versions.dotted(HTTP_HOOKS_SINCE)}."


def _does_not_know(claude: Installation) -> str:
    return f"{claude} does not know" if claude.version else "Claude Code may not know, as its version is unknown"


def _switched_off(path: Path, settings: Settings) -> Iterator[Finding]:
    if settings.get("disableAllHooks"):
        yield Finding(SUBJECT, "All hooks are switched off.", f"Remove disableAllHooks from {path}.")


def _secret(settings: Settings) -> str:
    headers = next(iter(settings_file.our_hooks(settings).values()), {}).get("headers")
    return str(headers.get("Authorization", "")).removeprefix("Bearer ") if isinstance(headers, dict) else ""


def _token(settings: Settings) -> Token | None:
    token = Token.find(_secret(settings))
    return token if token and token.grants(Scope.INGEST) else None
