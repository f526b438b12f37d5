"""What a Hermes home has that we need too, and what in it must change."""

from dataclasses import dataclass, field
from typing import Any

import yaml

from lifecycle import environment
from lifecycle.sources.hermes.home import PLUGIN, Home
from lifecycle.sources.hermes.yaml_text import get

PLATFORMS = ("discord", "telegram")
ENABLED, DISABLED = ("plugins", "enabled"), ("plugins", "disabled")
_OFF = ("false", "0", "no")


@dataclass(slots=True)
class Survey:
    variables: dict[str, str] = field(default_factory=dict)  # for our `.env`
    settings: dict[tuple[str, ...], Any] = field(default_factory=dict)  # what must change in Hermes's config
    switches: dict[str, str] = field(default_factory=dict)  # variables that must be false in its `.env`, as they are
    gaps: list[str] = field(default_factory=list)  # what the operator has to supply


def survey(home: Home, source: str) -> Survey:
    config, variables, found = yaml.safe_load(home.config_text()), home.variables(), Survey()
    if PLUGIN not in (enabled := names_in(config, ENABLED)):
        found.settings[ENABLED] = [*enabled, PLUGIN]
    if PLUGIN in (disabled := names_in(config, DISABLED)):
        found.settings[DISABLED] = [name for name in disabled if name != PLUGIN]
    served = [platform for platform in PLATFORMS if _take_bot(found, config, variables, platform, source)]
    for platform in served:
        _switch_off_progress(found, config, variables, platform)
    if not served and not found.gaps:
        names = " or ".join(environment.variable(f"{platform.upper()}_BOT_TOKEN", source) for platform in PLATFORMS)
        found.gaps.append(
            f"{home.env_file} has no token for Discord or Telegram, so turns will show on the dashboard only. "
            f"If Hermes gets one elsewhere, set {names} in {environment.env_file()}, and connect again."
        )
    return found


def names_in(config: Any, keys: tuple[str, ...]) -> list[Any]:
    """Hermes ignores anything but a list here."""
    names = get(config, keys)
    return names if isinstance(names, list) else []


def _take_bot(found: Survey, config: Any, variables: dict[str, str], platform: str, source: str) -> bool:
    """Return whether we will be able to act as this bot. It is the account that is named after the source."""
    prefix = platform.upper()
    ours = environment.variable(f"{prefix}_BOT_TOKEN", source)
    token = variables.get(f"{prefix}_BOT_TOKEN") or get(config, ("platforms", platform, "token"))
    if not token or not isinstance(token, str):
        return bool(environment.get(ours))
    if platform == "telegram":
        # There is one address for each platform, and a token must never be shown to another server.
        own = str(get(config, ("platforms", platform, "extra", "base_url")) or "").removesuffix("/bot")
        if _server(own) != _server(environment.get("TELEGRAM_API_URL")):
            found.gaps.append(
                f"Hermes's Telegram bot is at {_server(own)}, so it is only observed. To serve it, set "
                f"TELEGRAM_API_URL to that address in {environment.env_file()}, and connect again."
            )
            return False
    found.variables[ours] = token
    if proxy := variables.get(f"{prefix}_PROXY"):
        found.variables[environment.variable(f"{prefix}_PROXY", source)] = proxy
    return True


def _server(telegram_url: str) -> str:
    return telegram_url.rstrip("/") or "https://api.telegram.org"


def _switch_off_progress(found: Survey, config: Any, variables: dict[str, str], platform: str) -> None:
    """Our reactions and draft take the place of Hermes's reactions, tool progress and streamed answers."""
    display = ("display", "platforms", platform)
    wanted = {(platform, "reactions"): False, (*display, "tool_progress"): "off", (*display, "streaming"): False}
    found.settings |= {keys: value for keys, value in wanted.items() if get(config, keys) not in (value, False)}
    name = f"{platform.upper()}_REACTIONS"  # which overrides the config
    if variables.get(name, "false").lower() not in _OFF:
        found.switches[name] = variables[name]
