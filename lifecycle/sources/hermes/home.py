"""A Hermes home folder: its config, its `.env`, and our plugin's place in it."""

import json
import os
import re
import shutil
from dataclasses import dataclass
from importlib.resources import files
from io import StringIO
from pathlib import Path
from typing import Any

import yaml
from dotenv import dotenv_values

from lifecycle.models import Scope, Token
from lifecycle.sources import ConnectError
from lifecycle.sources.files import replace_file

PLUGIN = "openclaw-web"


@dataclass(frozen=True, slots=True)
class Home:
    path: Path

    @classmethod
    def find(cls) -> "Home":
        """The home that `hermes gateway run` would use, which is that of the active profile."""
        root = Path(os.environ.get("HERMES_HOME") or "~/.hermes").expanduser().absolute()
        profile = _text_of(root / "active_profile").strip()
        return cls(root if profile in ("", "default") else root / "profiles" / profile)

    @property
    def config_file(self) -> Path:
        return self.path / "config.yaml"

    @property
    def env_file(self) -> Path:
        return self.path / ".env"

    @property
    def plugin(self) -> Path:
        return self.path / "plugins" / PLUGIN

    def config_text(self) -> str:
        """The config as it is written, once it is known to be valid."""
        text = _text_of(self.config_file)
        try:
            data = yaml.safe_load(text)
        except yaml.YAMLError as error:
            # The error's own text quotes the line, which may hold a secret.
            mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "it has control characters")
            line = f" on line {mark.line + 1}" if mark else ""
            raise ConnectError(f"{self.config_file} is not valid YAML{line}: {problem}.") from None
        if not isinstance(data or {}, dict):
            raise ConnectError(f"{self.config_file} must hold a mapping of settings.")
        return text

    def variables(self) -> dict[str, str]:
        text = _text_of(self.env_file, errors="surrogateescape").removeprefix("\ufeff")
        if "\0" in text:
            raise ConnectError(f"{self.env_file} is not UTF-8 text. Save it as UTF-8.")
        return {name: value.strip() for name, value in dotenv_values(stream=StringIO(text)).items() if value}

    def set_variable(self, name: str, value: str) -> None:
        """Change the value of a one-word variable that `.env` already has, and no other byte."""
        line = re.compile(rf"((?:^|\r)\ufeff?[ \t]*(?:export[ \t]+)?{name}[ \t]*=[ \t]*['\"]?)[^\s'\"]*", re.MULTILINE)
        text = line.sub(lambda found: found[1] + value, _text_of(self.env_file, errors="surrogateescape"))
        replace_file(self.env_file, text.encode(errors="surrogateescape"), self.env_file.stat().st_mode)

    def save_config(self, text: str) -> None:
        replace_file(self.config_file, text.encode(), self.config_file.stat().st_mode)

    def connection(self) -> dict[str, str]:
        """The address, token and source name that the plugin was given."""
        found = self._plugin_json("connection.json")
        return found if isinstance(found, dict) else {}

    def token(self) -> Token | None:
        """The plugin's token, if it still works."""
        token = Token.find(str(self.connection().get("token", "")))
        return token if token and token.grants(Scope.INGEST) else None

    def faults(self) -> list[str]:
        """What the plugin has found that it cannot watch, since the gateway last started."""
        return list(self._plugin_json("faults.json") or [])

    def has_current_plugin(self) -> bool:
        copies = {self.plugin / name: content for name, content in _shipped().items()}
        return all(copy.is_file() and copy.read_bytes() == content for copy, content in copies.items())

    def install_plugin(self, connection: dict[str, str]) -> None:
        (self.plugin / "client").mkdir(parents=True, exist_ok=True)
        for name, content in _shipped().items():
            (self.plugin / name).write_bytes(content)
        replace_file(self.plugin / "connection.json", json.dumps(connection).encode(), 0o600)
        if os.geteuid() == 0:  # under sudo, or Hermes could not read its token
            owner = self.path.stat()
            for path in (self.plugin.parent, self.plugin, *self.plugin.rglob("*")):
                os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)

    def remove_plugin(self) -> None:
        shutil.rmtree(self.plugin, ignore_errors=True)

    def _plugin_json(self, name: str) -> Any:
        try:
            return json.loads(_text_of(self.plugin / name))
        except ValueError:
            return None


def _shipped() -> dict[str, bytes]:
    """The plugin's files. It brings a copy of the client, so that nothing is installed in Hermes's environment."""
    folders = {"": files(__package__) / "plugin", "client/": files("openclaw_web") / "client"}
    return {
        prefix + file.name: file.read_bytes()
        for prefix, folder in folders.items()
        for file in folder.iterdir()
        if file.name.endswith((".py", ".yaml"))
    }


def _text_of(path: Path, errors: str = "strict") -> str:
    try:
        return path.read_bytes().decode(errors=errors)
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise ConnectError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConnectError(f"{path} is not UTF-8 text, which Hermes needs. Save it as UTF-8.") from None
