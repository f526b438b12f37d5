"""Changes one value in a YAML file, and leaves its comments, order, quotes and line endings as they are."""

import copy
import json
import re
from collections.abc import Sequence
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

_NEWLINE = re.compile(r"\r\n|\n|\r")


class NotEditableError(Exception):
    """The change would alter something else as well, as it does under an anchor that is used elsewhere."""


def get(data: Any, keys: Sequence[str]) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def put(text: str, keys: Sequence[str], value: Any) -> str:
    """Set a value, or with None remove it and any sections that this leaves empty."""
    data = yaml.safe_load(text) or {}
    wanted = _with(data, keys, value)
    root = yaml.compose(text, yaml.SafeLoader)
    newline = next(iter(_NEWLINE.findall(text)), "\n")
    if isinstance(root, MappingNode) and root.value:
        changed = _rewrite(text, root, keys, wanted, newline)
    else:
        comments = text[: root.start_mark.index] if root else text
        changed = comments + (newline if comments.strip("\ufeff") else "") + _block(wanted, 0, newline) + newline
    try:
        if (yaml.safe_load(changed) or {}) == wanted:
            return changed
    except yaml.YAMLError:
        pass
    raise NotEditableError


def _with(data: Any, keys: Sequence[str], value: Any) -> dict[str, Any]:
    changed = copy.copy(data) if isinstance(data, dict) else {}
    changed[keys[0]] = _with(changed.get(keys[0]), keys[1:], value) if keys[1:] else value
    if value is None and not changed[keys[0]]:
        del changed[keys[0]]
    return changed


def _rewrite(text: str, section: MappingNode, keys: Sequence[str], wanted: dict[str, Any], newline: str) -> str:
    """Rewrite the innermost entry on the way to `keys` that the file has, or add the first that it lacks."""
    name, is_flow = keys[0], section.flow_style
    # Of two entries with one name, the last counts.
    key, node = next(((k, n) for k, n in reversed(section.value) if k.value == name), (None, None))
    column: int = section.value[0][0].start_mark.column
    entry = ""
    if name in wanted:
        entry = f'"{name}": {json.dumps(wanted[name])}' if is_flow else _block({name: wanted[name]}, column, newline)
    if key is None or node is None:
        if is_flow:
            at = section.value[0][0].start_mark.index
            return f"{text[:at]}{entry}, {text[at:]}"
        at = _line_end(text, _end(text, section))
        return text[:at] + newline + " " * column + entry + text[at:]
    start, end = key.start_mark.index, _entry_end(text, key, node)
    if not entry:
        if is_flow:
            return text[:start] + text[end:].lstrip(", ")
        return text[: start - column] + text[_line_end(text, end) :].removeprefix(newline)
    if not _is_alias(key, node) and isinstance(node, MappingNode) and node.value and keys[1:]:
        return _rewrite(text, node, keys[1:], wanted[name], newline)
    if not _is_alias(key, node) and isinstance(node, SequenceNode) and not node.flow_style:
        return _rewrite_items(text, node, wanted[name], newline) or text[:start] + entry + text[end:]
    return text[:start] + entry + text[end:]


def _rewrite_items(text: str, node: SequenceNode, wanted: Any, newline: str) -> str | None:
    """Add or remove one line of a list, so that the comments between its items stay."""
    items = [item.value for item in node.value]
    if isinstance(wanted, list) and wanted[:-1] == items:
        at = _line_end(text, _end(text, node))
        first = node.value[0].start_mark
        dash = text[first.index - first.column : first.index]
        return f"{text[:at]}{newline}{dash}{wanted[-1]}{text[at:]}"
    for index, item in enumerate(node.value):
        if wanted and wanted == items[:index] + items[index + 1 :]:
            start = item.start_mark.index - item.start_mark.column
            return text[:start] + text[_line_end(text, item.end_mark.index) :].removeprefix(newline)
    return None


def _block(data: dict[str, Any], column: int, newline: str) -> str:
    return (newline + " " * column).join(yaml.safe_dump(data, sort_keys=False, allow_unicode=True).splitlines())


def _is_alias(key: Node, node: Node) -> bool:
    """An alias gives the node of its anchor, which is earlier in the file."""
    return bool(node.start_mark.index < key.end_mark.index)


def _entry_end(text: str, key: Node, node: Node) -> int:
    if _is_alias(key, node) and (alias := re.compile(r"\*[\w-]+").search(text, key.end_mark.index)):
        return alias.end()
    return _end(text, node)


def _end(text: str, node: Node) -> int:
    """The end of a node's last value. A block's own end mark lies past the comments that follow it."""
    if isinstance(node, MappingNode) and not node.flow_style:
        return _entry_end(text, *node.value[-1])
    if isinstance(node, SequenceNode) and not node.flow_style:
        return _end(text, node.value[-1])
    if isinstance(node, ScalarNode) and node.style in ("|", ">"):
        return len(text[: node.end_mark.index].rstrip())
    return int(node.end_mark.index)


def _line_end(text: str, at: int) -> int:
    found = _NEWLINE.search(text, at)
    return found.start() if found else len(text)
