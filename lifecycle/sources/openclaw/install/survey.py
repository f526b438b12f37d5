"""What an OpenClaw config has that we need too: bots, their progress settings, and utility models."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from lifecycle import environment
from lifecycle.core.text import one_line, storable
from lifecycle.sources.openclaw.install import secrets, utility_models
from lifecycle.sources.openclaw.install.config import Config, dig
from lifecycle.sources.openclaw.install.secrets import UnreadableError


@dataclass(frozen=True, slots=True)
class Names:
    """What OpenClaw calls one platform's settings."""

    token: str
    address: str = ""
    address_variable: str = ""
    acknowledges: bool = True


PLATFORMS = {
    "discord": Names("token", address_variable="DISCORD_API_URL"),
    "slack": Names("botToken", address_variable="SLACK_API_URL"),
    "telegram": Names("botToken", "apiRoot"),
    "mattermost": Names("botToken", "baseUrl", "MATTERMOST_URL", acknowledges=False),
}
TELEGRAM_WEBHOOK_PORT = 8787

_NOT_CHANNELS = {"defaults", "modelByChannel"}  # other keys of `channels`


@dataclass(slots=True)
class Survey:
    variables: dict[str, str] = field(default_factory=dict)
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)  # by platform
    models: dict[str, tuple[str, str]] = field(default_factory=dict)  # by agent: model and provider
    switches: dict[tuple[str, ...], Any] = field(default_factory=dict)  # what must be so in OpenClaw's config
    gaps: list[str] = field(default_factory=list)  # what the operator has to supply
    unserved: list[str] = field(default_factory=list)  # channels and accounts where we have no bot


def survey(config: Config) -> Survey:
    found = Survey()
    for platform in config.section("channels"):
        channel = config.section("channels", platform)
        accounts = dict(_accounts(channel))
        if platform not in PLATFORMS:
            if accounts and platform not in _NOT_CHANNELS:
                found.unserved.append(platform)
            continue
        served = [name for name, account in accounts.items() if _take_bot(found, config, platform, name, account)]
        found.unserved += [f"the {platform} account {name}" for name in accounts if name not in served]
        if served:
            _take_progress(found, platform, channel)
            found.switches.update(_switches(platform, channel, served))
    for agent, model in utility_models.references(config):
        _take_model(found, config, agent, model)
    return found


def telegram_webhook_ports(config: Config) -> set[str]:
    """The ports on which the gateway listens for Telegram."""
    accounts = [account for _, account in _accounts(config.section("channels", "telegram"))]
    return {str(account.get("webhookPort", TELEGRAM_WEBHOOK_PORT)) for account in accounts if account.get("webhookUrl")}


def _accounts(channel: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """List the enabled accounts. A named account inherits everything but the token."""
    if not channel or channel.get("enabled") is False:
        return
    listed = channel["accounts"] if isinstance(channel.get("accounts"), dict) else {}
    named = {name: own for name, own in listed.items() if isinstance(own, dict)}
    credentials = ("token", "botToken", "tokenFile")
    shared = {key: value for key, value in channel.items() if key not in credentials}
    if "default" in named or not named or any(key in channel for key in credentials):
        named = {"default": {}, **named}
    for name, own in named.items():
        if own.get("enabled") is not False:
            yield name, {**(channel if name == "default" else shared), **own}


def _take_bot(found: Survey, config: Config, platform: str, name: str, account: dict[str, Any]) -> bool:
    """Return whether we will be able to act as this bot."""
    names, plain = PLATFORMS[platform], f"{platform.upper()}_BOT_TOKEN"
    variable = environment.variable(plain, "" if name == "default" else name)
    try:
        token = secrets.file_text(account["tokenFile"]) if account.get("tokenFile") else ""
        token = token or secrets.reveal(config, account.get(names.token))
        token = token or (secrets.variable(config, plain) if name == "default" else "")
        if not token:
            raise UnreadableError("OpenClaw's config has none")
        address = secrets.reveal(config, account.get(names.address)) or secrets.variable(config, names.address_variable)
        proxy = secrets.reveal(config, account.get("proxy"))
        # There is one address for each platform, and a token must never be shown to another server.
        if found.variables.setdefault(f"{platform.upper()}_API_URL", address) != address:
            found.gaps.append(f"The {platform} account {name} is on another server, so it is only observed.")
            return False
    except UnreadableError as reason:
        if environment.get(variable):
            return True
        found.gaps.append(
            f"The token of the {platform} account {name} is not carried over, because {reason}. Until {variable} is "
            f"set in {environment.env_file()} and you connect again, that bot is only observed."
        )
        return False
    found.variables[variable] = token
    found.variables[environment.variable(f"{platform.upper()}_PROXY", "" if name == "default" else name)] = proxy
    return True


def _take_progress(found: Survey, platform: str, channel: dict[str, Any]) -> None:
    places = [channel, *(account for _, account in _accounts(channel))]
    progress: dict[str, Any] = next(filter(None, (dig(place, "streaming", "progress") for place in places)), {})
    label, settings = progress.get("label"), dict[str, Any]()
    if isinstance(progress.get("narration"), bool):
        settings["narration"] = progress["narration"]
    if label is False or (isinstance(label, str) and label != "auto"):
        settings["label"] = one_line(storable(label or ""), 100)
    if progress.get("commandText") == "raw":
        settings["command_text"] = True
    found.settings[platform] = settings


def _switches(platform: str, channel: dict[str, Any], served: list[str]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """List the settings that turn off OpenClaw's own draft and reactions for the accounts that we serve.

    An empty `ackReaction` also ends its status reactions. Their own switch is global, and would affect every platform.
    """
    top = ("channels", platform)
    everyone = len(served) == len([*_accounts(channel)])
    yield (*top, "streaming", "mode"), "off"
    if everyone and PLATFORMS[platform].acknowledges:
        yield (*top, "ackReaction"), ""
    for name in served:
        own = dig(channel, "accounts", name)
        if own and "streaming" in own:
            yield (*top, "accounts", name, "streaming", "mode"), "off"
        if PLATFORMS[platform].acknowledges and (not everyone or "ackReaction" in (own or {})):
            yield (*top, *(("accounts", name) if own is not None else ()), "ackReaction"), ""


def _take_model(found: Survey, config: Config, agent: str, reference: str) -> None:
    try:
        provider, model = utility_models.resolve(config, reference)
    except UnreadableError as reason:
        found.gaps.append(f"The utility model {reference} of the agent {agent} is not carried over, because {reason}.")
        return
    url_variable, key_variable = (environment.variable(f"UTILITY_MODEL_{part}", provider) for part in ("URL", "KEY"))
    try:
        url = utility_models.address(config, provider)
        found.variables |= {key_variable: utility_models.key(config, provider, url), url_variable: url}
    except UnreadableError as reason:
        if not environment.get(url_variable):
            gap = (
                f"Narration with {provider} needs {url_variable} and {key_variable} in {environment.env_file()}, "
                f"because {reason}. Until they are set and you connect again, its models are not carried over."
            )
            if gap not in found.gaps:
                found.gaps.append(gap)
            return
    found.models[agent] = model, provider
