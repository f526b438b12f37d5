"""One package for each kind of agent, translating what it emits into our events.

A package is found by being here. Its name, with dashes for underscores, is what follows `connect`. It has:

- `connect.py`, which satisfies `Connector`;
- `urls.py`, if its agent needs routes of its own. They are served under `/api/v1/<name>/`.
"""

import pkgutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Protocol, cast

from lifecycle.findings import Finding


@dataclass(frozen=True, slots=True)
class Plan:
    """Shown to the operator first, and applied only if they agree. Never put a secret in its lines."""

    changes: Sequence[str]
    apply: Callable[[], None]
    notes: Sequence[str] = ()  # consequences, shown with the changes
    next_steps: Sequence[str] = ()


class ConnectError(Exception):
    """Says what is wrong and how to put it right."""


class Connector(Protocol):
    def plan_connect(self, url: str) -> Plan: ...

    def plan_disconnect(self) -> Plan: ...

    def diagnose(self) -> Iterable[Finding]:
        """Nothing, where this agent is not in use."""


def packages() -> dict[str, str]:
    found = pkgutil.iter_modules(__path__)
    return {module.name.replace("_", "-"): f"{__name__}.{module.name}" for module in found if module.ispkg}


def connector(name: str) -> Connector:
    return cast("Connector", import_module(f"{packages()[name]}.connect"))
