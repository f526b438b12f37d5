"""The variables in Claude Code's settings that send its OpenTelemetry log to us."""

import os
from typing import Any

ROUTE = "/api/v1/claude-code/logs"

_SWITCH = "CLAUDE_CODE_ENABLE_TELEMETRY"
_ENDPOINT = "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT"


def variables(service_url: str, secret: str) -> dict[str, str]:
    return {
        _SWITCH: "1",
        "OTEL_LOGS_EXPORTER": "otlp",
        "OTEL_EXPORTER_OTLP_LOGS_PROTOCOL": "http/json",
        _ENDPOINT: service_url + ROUTE,
        "OTEL_EXPORTER_OTLP_LOGS_HEADERS": f"Authorization=Bearer {secret}",
    }


def ours(settings: dict[str, Any]) -> dict[str, str]:
    env = settings.get("env")
    if not isinstance(env, dict) or not str(env.get(_ENDPOINT)).endswith(ROUTE):
        return {}
    return {name: env[name] for name in variables("", "") if name in env}


def may_add(settings: dict[str, Any]) -> bool:
    """False if the user has set telemetry up or switched it off, since our variables would override that."""
    env = settings.get("env", {})
    if not isinstance(env, dict):
        return False
    return bool(ours(settings)) or not any(map(_is_telemetry, [*env, *os.environ]))


def remove(settings: dict[str, Any]) -> None:
    names = ours(settings).keys()
    if not names:
        return
    env = {name: value for name, value in settings["env"].items() if name not in names}
    if _SWITCH in names and any(map(_is_telemetry, env)):  # the user has since added variables that need it
        env[_SWITCH] = settings["env"][_SWITCH]
    if env:
        settings["env"] = env
    else:
        del settings["env"]


def _is_telemetry(name: str) -> bool:
    return name == _SWITCH or name.startswith("OTEL_")
