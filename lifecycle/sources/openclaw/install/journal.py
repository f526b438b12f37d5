"""What `connect` changed for each gateway, and what was there before, so that `disconnect` can put it back."""

from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, TypeAdapter, ValidationError

from lifecycle import environment
from lifecycle.sources import ConnectError
from lifecycle.sources.openclaw.install.config import Edit


class Carried(NamedTuple):
    before: Any
    after: Any


class Connection(BaseModel):
    source: str
    plugin: Path
    edits: list[Edit] = []
    carried: dict[str, Carried] = {}  # by its key in `imported_settings`


_JOURNAL = TypeAdapter(dict[Path, Connection])  # by the gateway's config


def load() -> dict[Path, Connection]:
    try:
        return _JOURNAL.validate_json(_file().read_bytes())
    except FileNotFoundError:
        return {}
    except ValidationError:
        raise ConnectError(f"{_file()} is damaged. Remove it, and undo an earlier `connect` by hand.") from None


def store(config: Path, connection: Connection | None) -> None:
    connections = {path: entry for path, entry in {**load(), config: connection}.items() if entry}
    draft = _file().with_suffix(".new")
    draft.touch(mode=0o600)
    draft.write_bytes(_JOURNAL.dump_json(connections, indent=1))
    draft.replace(_file())


def _file() -> Path:
    return environment.home() / "openclaw-connections.json"
