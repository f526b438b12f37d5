"""Writes the files that belong to an agent."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lifecycle.sources import ConnectError


def replace_file(path: Path, content: bytes, mode: int) -> None:
    """Write a file all at once, since a running agent may reload it, and through any link into someone's dotfiles."""
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=target.parent, delete=False) as file:
        file.write(content)
    Path(file.name).chmod(mode)
    if target.exists() and os.geteuid() == 0:  # under sudo, or its owner could no longer read it
        os.chown(file.name, target.stat().st_uid, target.stat().st_gid)
    Path(file.name).replace(target)


@contextmanager
def explained(path: Path | None = None) -> Iterator[None]:
    """Turn a failure to write into an error for the operator. It names `path`, or else the file that failed."""
    try:
        yield
    except OSError as error:
        raise ConnectError(f"{path or error.filename} cannot be written: {error.strerror}.") from None
