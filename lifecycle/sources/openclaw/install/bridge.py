"""The plugin's place in an OpenClaw installation."""

import shutil
from pathlib import Path

from lifecycle.models import Scope, Token
from lifecycle.sources.openclaw.install import secrets
from lifecycle.sources.openclaw.install.config import Config

ID = "openclaw-web"
ENTRY = ("plugins", "entries", ID)
VERSION = 2  # `plugin/index.js` reports the same number
TESTED_WITH = "2026.9.6"
BACKLOG = "openclaw-web-backlog.jsonl"  # in the state folder; `plugin/index.js` has the same name
SHIPPED = Path(__file__).parents[1] / "plugin"


def is_current(copy: Path) -> bool:
    return all((copy / f.name).is_file() and (copy / f.name).read_bytes() == f.read_bytes() for f in SHIPPED.iterdir())


def install(copy: Path) -> None:
    """Copy the plugin out of our virtualenv, because OpenClaw refuses to start once a plugin's folder is gone."""
    copy.mkdir(mode=0o755, parents=True, exist_ok=True)
    for file in SHIPPED.iterdir():
        shutil.copyfile(file, copy / file.name)
        (copy / file.name).chmod(0o644)  # OpenClaw loads nothing that others can write to


def uninstall(copy: Path) -> None:
    shutil.rmtree(copy, ignore_errors=True)
    for file in copy.parent.glob(f"{BACKLOG}*"):
        file.unlink(missing_ok=True)


def token_in(config: Config) -> Token | None:
    """The plugin's token, if it still works. The operator may have moved it behind a variable."""
    try:
        token = Token.find(secrets.reveal(config, config.get(*ENTRY, "config", "token")))
    except secrets.UnreadableError:
        return None
    return token if token and token.grants(Scope.INGEST) else None
