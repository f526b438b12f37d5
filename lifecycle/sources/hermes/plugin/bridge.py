"""The plugin's connection to openclaw-web."""

import json
import logging
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .translator import Translator

if TYPE_CHECKING:
    from openclaw_web.client import Chat, Client
else:
    from .client import Chat, Client

log = logging.getLogger("openclaw_web.hermes")

FOLDER = Path(__file__).parent
HEARTBEAT_SECONDS = 5
RECEIPT_SECONDS = 0.5


@contextmanager
def contained() -> Iterator[None]:
    """Keep a fault of ours from reaching Hermes. It also works as a decorator."""
    try:
        yield
    except Exception:
        log.exception("The openclaw-web plugin failed, and Hermes carries on")


class HermesClient(Client):
    def receipt(self, turn: str) -> str:
        """Return the line to put under a turn's answer. Empty if it has none, or if the service is slow."""
        return str(self._get("hermes/receipt", {"turn": turn}, RECEIPT_SECONDS).get("receipt", ""))


class Bridge:
    def __init__(self) -> None:
        self._connection = json.loads((FOLDER / "connection.json").read_bytes())
        self._client: HermesClient | None = None
        self._faults: set[str] = set()
        self.translator = Translator(self._send, self._connection["source"])

    def start(self) -> bool:
        """Begin to report. Return False if it had already begun."""
        if self._client:
            return False
        url, token, source = (self._connection[name] for name in ("url", "token", "source"))
        self._client = HermesClient(url, token, agent=source, heartbeat=HEARTBEAT_SECONDS, boot=uuid.uuid4().hex)
        self._save_faults()
        return True

    def record(self, kind: str, /, **fields: Any) -> None:
        if self._client:
            with contained():
                self.translator.take(kind, fields)

    def note(self, chat: dict[str, Any], conversation: str) -> str:
        return self._client.note(Chat(**chat), conversation) if self._client else ""

    def receipt(self, turn: str) -> str:
        return self._client.receipt(turn) if self._client else ""

    def report_fault(self, fault: str) -> None:
        """Say in Hermes's log, and to `doctor`, what this version of Hermes does not let us see."""
        log.warning("openclaw-web: %s", fault)
        self._faults.add(fault)
        if self._client:
            self._save_faults()

    @contained()
    def _save_faults(self) -> None:
        (FOLDER / "faults.json").write_text(json.dumps(sorted(self._faults)))

    def _send(self, type_: str, /, **fields: Any) -> None:
        if self._client:
            self._client.send(type_, **fields)
