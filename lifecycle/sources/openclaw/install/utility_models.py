"""Finds the utility models in an OpenClaw config, and an OpenAI-compatible address and key for each."""

import re
from collections.abc import Iterator
from ipaddress import ip_address
from urllib.parse import urlsplit

from lifecycle.sources.openclaw.install import secrets
from lifecycle.sources.openclaw.install.config import Config, dig
from lifecycle.sources.openclaw.install.secrets import UnreadableError

# Providers that OpenClaw knows without being told, at their OpenAI-compatible addresses.
_PROVIDERS = {
    "anthropic": ("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
    "deepseek": ("https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"),
    "google": ("https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    "groq": ("https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "mistral": ("https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    "openai": ("https://api.openai.com/v1", "OPENAI_API_KEY"),
    "openrouter": ("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "xai": ("https://api.x.ai/v1", "XAI_API_KEY"),
}
# `@work` names one of OpenClaw's logins. A date or a quantisation, as in `@20250101` or `@q4_k_m`, is part of the name.
_WITH_PROFILE = re.compile(
    r"(?P<name> .*/ [^/@]+ (?:@\d{8}(?=@|$))?+ (?:@(?:i?q\d+(?:_[a-z\d]+)*|\d+bit)(?=@|$))?+ ) @[^/]+",
    re.VERBOSE | re.IGNORECASE,
)
# What OpenClaw writes as `apiKey` where the credential is a login or is kept elsewhere.
_NOT_A_KEY = re.compile(r"oauth:.*|[a-z-]+-oauth|secretref-managed|codex-app-server|gcp-vertex-credentials")
_LOCAL_NAMES = (".local", ".localhost", ".internal", ".lan", ".home.arpa", ".ts.net")


def references(config: Config) -> Iterator[tuple[str, str]]:
    """Yield each agent that names a utility model, with that name. An empty name turns it off for the agent."""
    listed = {entry.get("id"): entry for entry in config.items("agents", "list") if isinstance(entry, dict)}
    for name, agent in (config.section("agents", "entries") or listed or {"main": {}}).items():
        own = dig(agent, "utilityModel")
        if model := own if own is not None else config.get("agents", "defaults", "utilityModel"):
            yield str(name).lower(), str(model)


def resolve(config: Config, reference: str) -> tuple[str, str]:
    """Return the provider and the model that an alias or a `provider/model@profile` stands for."""
    aliases = {dig(entry, "alias"): name for name, entry in config.section("agents", "defaults", "models").items()}
    reference = secrets.reveal(config, reference)
    reference = aliases.get(reference) or aliases.get(reference.partition("@")[0]) or reference
    if found := _WITH_PROFILE.fullmatch(reference):
        reference = found["name"]
    provider, _, model = reference.partition("/")
    if not model:
        raise UnreadableError("it does not name its provider")
    return provider, model


def address(config: Config, provider: str) -> str:
    """Return the base URL at which this provider serves OpenAI's chat completions."""
    settings = config.section("models", "providers", provider)
    url = secrets.reveal(config, settings.get("baseUrl")).rstrip("/")
    api, host = str(settings.get("api") or ""), _host(url)
    if host == "chatgpt.com" or api in ("openai-chatgpt-responses", "openai-codex-responses"):
        raise UnreadableError("it uses a ChatGPT login, which only OpenClaw can use")
    if not url:
        if provider not in _PROVIDERS:
            raise UnreadableError("its address is not in OpenClaw's config")
        return _PROVIDERS[provider][0]
    if api == "ollama" or host == "api.anthropic.com":
        return f"{url.removesuffix('/v1')}/v1"
    if api == "google-generative-ai" or host == "generativelanguage.googleapis.com":
        return re.sub(r"(/v1(alpha|beta)?)?(/openai)?$", "", url) + "/v1beta/openai"
    if api == "anthropic-messages" or url.removesuffix("/v1").endswith("/anthropic"):
        raise UnreadableError("its address serves Anthropic's API, and not OpenAI's")
    if api not in ("", "openai-completions", "openai-responses"):
        raise UnreadableError(f"its API, {api}, is not compatible with OpenAI's")
    return url


def key(config: Config, provider: str, url: str) -> str:
    """Return the provider's API key. It is empty only for a server on the operator's own network."""
    found = secrets.reveal(config, config.get("models", "providers", provider, "apiKey"))
    if not found or _NOT_A_KEY.fullmatch(found):
        found = secrets.variable(config, _PROVIDERS[provider][1]) if provider in _PROVIDERS else ""
    if not found and not _is_local(_host(url)):
        raise UnreadableError("its API key is not in OpenClaw's config or environment")
    return found


def _host(url: str) -> str:
    try:
        host = urlsplit(url).hostname
    except ValueError:
        host = None
    if url and not host:
        raise UnreadableError("its baseUrl is not a URL")
    return host or ""


def _is_local(host: str) -> bool:
    try:
        return not ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith(_LOCAL_NAMES)
