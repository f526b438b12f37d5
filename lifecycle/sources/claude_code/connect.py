"""`connect claude-code`, `disconnect claude-code`, and what `doctor` checks."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lifecycle import clock
from lifecycle.core.text import duration
from lifecycle.findings import Finding
from lifecycle.models import Scope, Source, Token
from lifecycle.sources import ConnectError, Plan
from lifecycle.sources.claude_code import settings_file
from lifecycle.sources.claude_code.settings_file import ALLOWED_URLS, ROUTE, Settings
from lifecycle.sources.claude_code.translation import AGENT, HOOKS

SUBJECT = "Claude Code"
CONNECT = "Run `openclaw-web connect claude-code`."
NOTES = (
    "The hooks hold a token, so only you will be able to read the file. Keep it out of shared dotfiles.",
    "While openclaw-web is not running, Claude Code carries on, but shows a line for each hook that fails.",
)


def plan_connect(url: str) -> Plan:
    path, url = settings_file.location(), url + ROUTE
    settings, changes = settings_file.read(path), []
    secret, new_token = _secret(settings), None
    if not _token(settings):
        new_token = Token(scope=Scope.INGEST)
        secret = new_token.generate()
        changes.append(f"Create an ingest token for the source {AGENT}")
    if (wanted := settings_file.with_hooks(settings, url, secret)) != settings:
        verb = "Renew the" if settings_file.our_hooks(settings) else "Add"
        changes.append(f"{verb} HTTP hooks in {path}, which post to {url}: {', '.join(HOOKS)}")
    if not settings_file.allows(settings, url):
        changes.append(f"Add that address to {ALLOWED_URLS}")

    def apply() -> None:
        with _explained(path):
            settings_file.write(path, wanted)
        if new_token:
            new_token.source = Source.objects.get_or_create(name=AGENT)[0]
            new_token.save()

    notes = [*NOTES * bool(changes), *(f"{fault.detail} {fault.fix}" for fault in _switched_off(path, settings))]
    return Plan(
        changes, apply, notes, ["Start a Claude Code session: its turns show on the dashboard."] * bool(changes)
    )


def plan_disconnect() -> Plan:
    path = settings_file.location()
    settings = settings_file.read(path)
    if not (hooks := list(settings_file.our_hooks(settings).values())):
        return Plan([], lambda: None, [f"{path} has no hooks of ours."])
    token = _token(settings)

    def apply() -> None:
        with _explained(path):
            settings_file.restore(path, hooks[0]["url"], _secret(settings))
        if token:
            Token.objects.filter(pk=token.pk).update(revoked_at=clock.now())

    return Plan([f"Remove our hooks from {path}", *["Revoke their token"] * bool(token)], apply)


def diagnose() -> Iterator[Finding]:
    path = settings_file.location()
    connected_once = Token.objects.filter(source__name=AGENT, revoked_at=None).exists()
    try:
        settings = settings_file.read(path)
    except ConnectError as error:
        yield from [Finding(SUBJECT, "Its settings cannot be checked.", str(error))] * connected_once
        return
    if not (hooks := settings_file.our_hooks(settings)):
        fix = f"{CONNECT} If its settings are elsewhere, set CLAUDE_CONFIG_DIR."
        yield from [Finding(SUBJECT, f"{path} has no hooks of ours.", fix, serious=False)] * connected_once
        return
    url, token = next(iter(hooks.values()))["url"], _token(settings)
    yield from _switched_off(path, settings)
    if missing := [name for name in HOOKS if name not in hooks]:
        yield Finding(SUBJECT, f"These hooks are missing: {', '.join(missing)}.", CONNECT)
    if not settings_file.allows(settings, url):
        yield Finding(SUBJECT, f"{ALLOWED_URLS} blocks the hooks.", CONNECT)
    if not token:
        yield Finding(SUBJECT, "The hooks' token is unknown or revoked.", CONNECT)
    elif heard_at := token.source.heard_at:
        yield Finding(SUBJECT, f"Its last hook came {duration(clock.now() - heard_at)} ago.")
    else:
        fix = f"Start a session and send a prompt. If nothing shows, check that this service is at {url}."
        yield Finding(SUBJECT, "No hook has arrived yet.", fix, serious=False)


def _switched_off(path: Path, settings: Settings) -> Iterator[Finding]:
    if settings.get("disableAllHooks"):
        yield Finding(SUBJECT, "All hooks are switched off.", f"Remove disableAllHooks from {path}.")


def _secret(settings: Settings) -> str:
    headers = next(iter(settings_file.our_hooks(settings).values()), {}).get("headers")
    return str(headers.get("Authorization", "")).removeprefix("Bearer ") if isinstance(headers, dict) else ""


def _token(settings: Settings) -> Token | None:
    token = Token.find(_secret(settings))
    return token if token and token.grants(Scope.INGEST) else None


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConnectError(f"{path} cannot be written: {error.strerror}.") from None
