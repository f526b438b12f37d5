"""Finds the files that an answer names with `MEDIA:`. Hermes's own parser says which tags are only quoted."""

import os
import re
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

# Hermes leaves a tag in the text if it is in bold, ends a sentence or has a relative path. It also leaves one whose
# file it cannot send, if it does not know the file's type.
_LEFT = re.compile(r"""\bMEDIA:(?:[* `"']*((?:~?/|[A-Za-z]:[/\\])\S+)|([\w./-]+\.\w+))""")
_INLINE_CODE = re.compile(r"`MEDIA: *([^`\n]+)`")
_PUNCTUATION = "*`\"',.;:!?)]}"


@cache
def can_be_read() -> bool:
    """Whether the parts of Hermes that we use still do what we expect."""
    text = 'MEDIA:/a.pdf\nMEDIA:b.pdf\n```\nMEDIA:c.pdf\n```\n{"d": "MEDIA:/d.pdf"}'
    try:
        return _read(text) == {real("/a.pdf"): "failed", real("b.pdf"): "failed"}
    except Exception:
        return False


def files_in(text: str) -> dict[str, str]:
    """Map each file to its outcome if it is never sent: `unknown` where the tag may be only a mention."""
    return _read(text) if can_be_read() else {}


def real(path: str) -> str:
    """The path that Hermes would send."""
    try:
        return str(Path(path).expanduser().resolve())
    except (OSError, RuntimeError, ValueError):
        return path


def _read(text: str) -> dict[str, str]:
    base: Any = import_module("gateway.platforms.base").BasePlatformAdapter
    taken, rest = base.extract_media(text)
    # Hermes erases a tag in backticks and sends nothing. If the file exists, the tag may have been no example.
    erased = map(real, _INLINE_CODE.findall(rest))
    files = {path: "unknown" for path in erased if os.path.isfile(path)}  # noqa: PTH113  # `Path.is_file` can raise
    for line in base._mask_json_string_media(base._mask_protected_spans(rest)).splitlines():
        for tag in _LEFT.finditer(line):
            is_alone = not line.replace(tag[0], "").strip(f" -{_PUNCTUATION}")
            path = (tag[1] or tag[2]).rstrip(_PUNCTUATION)
            files[real(path)] = "failed" if is_alone else "unknown"
    return files | {real(path): "failed" for path, _ in taken}
