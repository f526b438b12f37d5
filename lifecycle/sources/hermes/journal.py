"""What `connect` changed for each Hermes home, and what was there before, so that `disconnect` can put it back."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from lifecycle import environment
from lifecycle.sources import ConnectError
from lifecycle.sources.files import replace_file


class Edit(BaseModel):
    keys: tuple[str, ...]
    before: Any
    after: Any


class Connection(BaseModel):
    source: str
    original: str = ""  # the config's text before our edits
    written: str = ""  # and after them
    edits: list[Edit] = []
    switches: dict[str, str] = {}  # what each variable in Hermes's `.env` was
    variables: dict[str, str | None] = {}  # what each in ours was


_JOURNAL = TypeAdapter(dict[Path, Connection])


def load() -> dict[Path, Connection]:
    try:
        return _JOURNAL.validate_json(_file().read_bytes())
    except FileNotFoundError:
        return {}
    except ValidationError:
        raise ConnectError(f"{_file()} is damaged. Remove it, and undo an earlier `connect` by hand.") from None


def store(home: Path, connection: Connection | None) -> None:
    connections = {path: entry for path, entry in {**load(), home: connection}.items() if entry}
    replace_file(_file(), _JOURNAL.dump_json(connections, indent=1), 0o600)


def _file() -> Path:
    return environment.home() / "hermes-connections.json"
