"""Keeps credentials out of the log, whichever library writes the line."""

import logging
import re

from lifecycle import environment
from lifecycle.core.redaction import MASK, redact

_HOLDS_A_SECRET = re.compile(r"_BOT_TOKEN|^UTILITY_MODEL_KEY|_HEARTBEAT_URL$")


class RedactingFormatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")

    def format(self, record: logging.LogRecord) -> str:
        return without_secrets(super().format(record))


def without_secrets(line: str) -> str:
    for name in filter(_HOLDS_A_SECRET.search, environment.names()):
        if len(secret := environment.get(name)) >= 8:
            line = line.replace(secret, MASK)
    return redact(line)
