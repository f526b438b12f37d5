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
        if _read_alone("MEDIA:/a.pdf\n![b](https://b.test/b.png)") != [real("/a.pdf"), "https://b.test/b.png"]:
            return False
        return _read(text) == {real("/a.pdf"): "failed", real("b.pdf"): "failed"}
    except Exception:
        return False


def files_in(text: str) -> dict[str, str]:
    """Map each file to its outcome if it is never sent: `unknown` where the tag may be only a mention."""
    return _read(text) if can_be_read() else {}


def files_alone(text: str) -> list[str]:
    """The files and images of an answer that leaves Hermes no text to send. Empty for any other answer."""
    return _read_alone(text) if can_be_read() else []


def real(path: str) -> str:
    """The path that Hermes would send."""
    try:
        return str(Path(path).expanduser().resolve())
    except (OSError, RuntimeError, ValueError):
        return path


def _parser() -> Any:
    return import_module("gateway.platforms.base").BasePlatformAdapter


def _read_alone(text: str) -> list[str]:
    base = _parser()
    tagged, rest = base.extract_media(text)
    images, rest = base.extract_images(rest)
    untagged, rest = base.extract_local_files(rest)
    if rest.strip():
        return []
    return [*(real(path) for path, _ in tagged), *(url for url, _ in images), *map(real, untagged)]


def _read(text: str) -> dict[str, str]:
    base = _parser()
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
