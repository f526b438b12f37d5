"""Finds the secrets in a table's column whose heading is a label."""

import re
from collections.abc import Iterator
from itertools import pairwise

from lifecycle.core.redaction.judging import Link, is_secret
from lifecycle.core.redaction.labels import Kind, Label
from lifecycle.core.redaction.reading import read_value, whole
from lifecycle.core.redaction.values import Span

# Markdown and drawn boxes, tabs, aligned columns, and CSV.
_DIVIDERS = [re.compile(source) for source in (r"(?<!\\)[|｜│┃]", r"\t", r"(?<=\S) {2,}+(?=\S)", r",(?! )", r";(?! )")]
_RULE = re.compile(r"[\s|:+=│─━┼├┤╋╇┡┩-]*[-=─━][\s|:+│┼┤┩]*")
_AFTER_LABEL = re.compile(r"""[\s*_`"]*+(?:[(（][^)）]{0,30}[)）])?[\s*]*+""")  # markup, and an aside in brackets
_HEADING = re.compile(r"""[\s*_`"]*+(?!\w{5,40}\d)(?:[^\W\d][\w ./-]{0,40}+|#)?""" + _AFTER_LABEL.pattern)
_LONGEST_RULE = 1000


def find(text: str, labels: list[Label]) -> Iterator[Span]:
    """Yield each secret that stands below one of these labels."""
    if "\n" not in text:
        return
    kinds = {label.end: label.kind for label in labels}
    read_until = 0
    for label in labels:
        if label.start < read_until:
            continue
        heading = _line(text, text.rfind("\n", 0, label.start) + 1)
        read_until = heading[1]
        divider = next((divider for divider in _DIVIDERS if divider.search(text, *heading)), None)
        if divider and (columns := _labelled_columns(text, _cells(text, heading, divider), kinds)):
            ruled = _is_rule(text, _line(text, heading[1] + 1))
            if not ruled and _continues_a_table(text, heading, divider):
                continue
            for row in _rows(text, heading, divider):
                read_until = row[-1][1]
                yield from _secrets(text, row, columns, Link.FIELD if ruled else Link.LOOSE)


def _line(text: str, start: int) -> Span:
    end = text.find("\n", start)
    return start, len(text) if end < 0 else end


def _is_rule(text: str, line: Span) -> bool:
    return bool(_RULE.fullmatch(text[line[0] : line[1]][:_LONGEST_RULE]))


def _continues_a_table(text: str, line: Span, divider: re.Pattern[str]) -> bool:
    end = max(0, line[0] - 1)
    above = text.rfind("\n", 0, end) + 1, end
    return len(_cells(text, above, divider)) == len(_cells(text, line, divider))


def _cells(text: str, line: Span, divider: re.Pattern[str]) -> list[Span]:
    edges = [(line[0], line[0]), *(found.span() for found in divider.finditer(text, *line)), (line[1], line[1])]
    return [(left[1], right[0]) for left, right in pairwise(edges)]


def _labelled_columns(text: str, headings: list[Span], kinds: dict[int, Kind]) -> dict[int, Kind]:
    """The kind of label that ends each heading, by column. It is empty if these cells are not all headings."""
    if not all(_HEADING.fullmatch(text, *cell) for cell in headings):
        return {}
    return {
        column: kinds[position]
        for column, (start, end) in enumerate(headings)
        for position in range(start + 1, end + 1)
        if position in kinds and _AFTER_LABEL.fullmatch(text, position, end)
    }


def _rows(text: str, heading: Span, divider: re.Pattern[str]) -> Iterator[list[Span]]:
    line = heading
    while line[1] < len(text):
        line = _line(text, line[1] + 1)
        if _is_rule(text, line):
            continue
        cells = _cells(text, line, divider)
        if len(cells) == 1:
            return
        yield cells


def _secrets(text: str, row: list[Span], columns: dict[int, Kind], link: Link) -> Iterator[Span]:
    for column, (start, end) in enumerate(row):
        if column in columns:
            cell = text[start:end]
            value = read_value(cell, len(cell) - len(cell.lstrip()))
            # A column of tokens is as often a lexer's, a currency's or a style sheet's.
            kind = Kind.VAGUE if columns[column] is Kind.TOKEN else columns[column]
            if value and is_secret(value, kind, link):
                first, last = whole(cell, value)
                yield start + first, start + last
