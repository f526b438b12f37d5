"""OpenClaw's config: where it is, what it says once includes are followed, and changes that can be undone."""

import json
import os
from functools import reduce
from pathlib import Path
from typing import Any

import json5
from pydantic import BaseModel

from lifecycle.sources import ConnectError
from lifecycle.sources.openclaw.install import editing
from lifecycle.sources.openclaw.install.editing import Keys

INCLUDE = "$include"
DEEPEST_INCLUDE = 10
LARGEST_FILE = 2 << 20

FileTexts = dict[Path, str]


class Edit(BaseModel):
    file: Path
    keys: list[str]
    value: Any
    is_item: bool = False  # it was added to a list
    existed: int  # how many of the keys were there before
    replaced: str | None = None  # as it was written


def state_folder() -> Path:
    if folder := os.environ.get("OPENCLAW_STATE_DIR"):
        return Path(folder).expanduser().absolute()
    profile = os.environ.get("OPENCLAW_PROFILE", "")
    name = ".openclaw" if profile.lower() in ("", "default") else f".openclaw-{profile}"
    return (Path(os.environ.get("OPENCLAW_HOME") or "~") / name).expanduser().absolute()


def config_path() -> Path:
    return Path(os.environ.get("OPENCLAW_CONFIG_PATH") or state_folder() / "openclaw.json").expanduser().absolute()


def dig(value: Any, *keys: str) -> Any:
    return reduce(lambda found, key: found.get(key) if isinstance(found, dict) else None, keys, value)


class Config:
    """Changes are held here until `save`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._read: dict[Path, str] = {}
        self._texts: dict[Path, str] = {}
        self._parsed: dict[str, Any] = {}
        self.values = self._resolve(self._document(path), path, 0)
        if not isinstance(self.values, dict):
            raise ConnectError(f"{path} does not hold an object, so it is not an OpenClaw config.")

    def get(self, *keys: str) -> Any:
        """The value as it was read, before any change."""
        return dig(self.values, *keys)

    def section(self, *keys: str) -> dict[str, Any]:
        found = self.get(*keys)
        return found if isinstance(found, dict) else {}

    def items(self, *keys: str) -> list[Any]:
        found = self.get(*keys)
        if not isinstance(found, list | None):
            raise ConnectError(f"{'.'.join(keys)} in {self.path} must be a list.")
        return found or []

    def set(self, keys: Keys, value: Any, *, is_item: bool = False) -> Edit:
        file, keys = self._owner(self.path, keys)
        text = self._texts[file]
        existed = editing.reach(text, keys)
        edit = Edit(file=file, keys=[*keys], value=value, is_item=is_item, existed=existed)
        here, missing, whole = keys[:existed], keys[existed:], [value] if is_item else value
        written = editing.source(text, here)
        if missing and written.startswith("{"):
            text = editing.insert(text, here, _nested(missing[1:], whole), missing[0])
        elif is_item and not missing and written.startswith("["):
            text = editing.insert(text, here, value)
        else:
            text, edit.replaced = editing.replace(text, here, json.dumps(_nested(missing, whole))), written
        self._texts[file] = text
        return edit

    def undo(self, edit: Edit) -> bool:
        """False if somebody has changed the value since, in which case theirs stays."""
        if not edit.file.exists():
            return False
        text, keys = self._text(edit.file), edit.keys
        if editing.reach(text, keys) < len(keys):
            return False
        current = json5.loads(editing.source(text, keys))
        if not (isinstance(current, list) and edit.value in current if edit.is_item else current == edit.value):
            return False
        if edit.replaced is not None:
            text = editing.replace(text, keys[: edit.existed], edit.replaced)
        else:
            text = editing.remove(text, keys, current.index(edit.value) if edit.is_item else None)
            for depth in range(len(keys) - (not edit.is_item), edit.existed, -1):
                if not json5.loads(editing.source(text, keys[:depth])):
                    text = editing.remove(text, keys[:depth])
        self._texts[edit.file] = text
        return True

    def changed_files(self) -> FileTexts:
        return {file: text for file, text in self._texts.items() if text != self._read[file]}

    def save(self, earlier: FileTexts | None = None) -> bool:
        """Write every change, or only those of an `earlier` result of `changed_files`. Return whether there was one."""
        changed = self.changed_files() if earlier is None else earlier
        for file, text in changed.items():
            json5.loads(text)
            if _read(file) != self._read[file]:
                raise ConnectError(f"{file} has changed in the meantime. Run this again.")
        for file, text in changed.items():
            file.write_bytes(text.encode())  # in place, which keeps its owner, its mode and any link to it
            self._read[file] = text
        return bool(changed)

    def _text(self, file: Path) -> str:
        if file not in self._texts:
            self._texts[file] = self._read[file] = _read(file)
            self._document(file)
        return self._texts[file]

    def _document(self, file: Path) -> Any:
        """The file as it was read."""
        self._text(file)
        if (text := self._read[file]) not in self._parsed:
            try:
                self._parsed[text] = json5.loads(text)
            except (ValueError, RecursionError) as error:
                reason = str(error).replace("<string>:", "line ")
                raise ConnectError(f"{file} is not valid JSON5: {reason}") from None
        return self._parsed[text]

    def _resolve(self, value: Any, file: Path, depth: int) -> Any:
        if isinstance(value, list):
            return [self._resolve(item, file, depth) for item in value]
        if not isinstance(value, dict):
            return value
        own = {key: self._resolve(item, file, depth) for key, item in value.items() if key != INCLUDE}
        if INCLUDE not in value:
            return own
        if depth >= DEEPEST_INCLUDE:
            raise ConnectError(f"The includes in {file} go round in a circle, or more than {DEEPEST_INCLUDE} deep.")
        names = value[INCLUDE] if isinstance(value[INCLUDE], list) else [value[INCLUDE]]
        files = [file.parent / str(name) for name in names]
        parts = [self._resolve(self._document(included), included, depth + 1) for included in files]
        return reduce(_merged, [*parts, own] if own or not parts else parts)

    def _owner(self, file: Path, keys: Keys) -> tuple[Path, Keys]:
        """Find the file to edit. An include is followed if it is its object's only key, since a sibling key wins."""
        document = self._document(file)
        for depth in range(len(keys) + 1):
            node = dig(document, *keys[:depth])
            if isinstance(node, dict) and node.keys() == {INCLUDE} and isinstance(node[INCLUDE], str):
                return self._owner(file.parent / node[INCLUDE], keys[depth:])
        return file, keys


def _read(file: Path) -> str:
    try:
        if file.stat().st_size > LARGEST_FILE:
            raise ConnectError(f"{file} is over 2 MB, which is too large for an OpenClaw config.")
        return file.read_bytes().decode()
    except UnicodeDecodeError:
        raise ConnectError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise ConnectError(f"{file} cannot be read: {error.strerror}.") from None


def _nested(keys: Keys, value: Any) -> Any:
    return reduce(lambda inner, key: {key: inner}, reversed(keys), value)


def _merged(under: Any, over: Any) -> Any:
    if isinstance(under, dict) and isinstance(over, dict):
        return {**under, **{key: _merged(under.get(key), value) for key, value in over.items()}}
    return [*under, *over] if isinstance(under, list) and isinstance(over, list) else over
