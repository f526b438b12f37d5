"""The names of the variables that configure the service, and that `.env` can hold."""

from lifecycle.work import proxies
from narration import platforms

# Each of these may have an account's or a provider's name after it.
_QUALIFIABLE = (
    *(f"{name.upper()}_{what}" for name in platforms.NAMES for what in ("BOT_TOKEN", "PROXY")),
    *("UTILITY_MODEL_URL", "UTILITY_MODEL_KEY"),
)
VARIABLES = (
    *_QUALIFIABLE,
    *(f"{name.upper()}_API_URL" for name in platforms.NAMES),
    *(f"OPENCLAW_WEB_{name}" for name in ("URL", "SECRET_KEY", "RETENTION_DAYS", "LOG_LEVEL", "HEARTBEAT_URL")),
    *("FORWARDED_ALLOW_IPS", "DATABASE_URL", "REDIS_URL"),
    *proxies.VARIABLES,
)


def is_ours(name: str) -> bool:
    known_names = *VARIABLES, *map(str.lower, proxies.VARIABLES)
    return name in known_names or name.startswith(tuple(f"{known}_" for known in _QUALIFIABLE))
