"""Slack and Mattermost know an emoji by its short name in the emoji-data set."""

import re
from functools import cache

import emoji

NAME = r":[a-z0-9_+-]{1,80}:"

_TONES = "🏻🏼🏽🏾🏿"  # which the names number from 2
_NAMED = re.compile(rf"({NAME})(?::skin-tone-([2-6](?:-[2-6])?):)?")
_VARIANT = re.compile(f"[{_TONES}\ufe0f]")


def name_of(symbol: str) -> str:
    """A custom emoji is written as its name already, with or without colons."""
    bare = _VARIANT.sub("", symbol)
    return _names().get(bare) or emoji.demojize(bare, language="alias").strip(":")


def symbol_of(name: str) -> str:
    """The emoji that `:name:` stands for, or an empty string."""
    if symbol := _symbols().get(name.strip(":")):
        return symbol
    # An emoji that is newer than our copy of the set has its Unicode name there.
    symbol = emoji.emojize(name, language="alias")
    return symbol if emoji.is_emoji(symbol) else ""


def with_symbols(text: str) -> str:
    def symbol(named: re.Match[str]) -> str:
        if named[2] and (toned := _symbols().get(f"{named[1].strip(':')} {named[2]}")):
            return toned
        return symbol_of(named[1]) + (_TONES[int(named[2][0]) - 2] if named[2] else "")

    # One at a time, because the colon that ends `10:30:` may begin the `:tada:` after it.
    pieces, done, position = list[str](), 0, 0
    while named := _NAMED.search(text, position):
        position = named.end(1) - 1
        if symbol_of(named[1]):
            pieces += text[done : named.start()], symbol(named)
            done = position = named.end()
    return "".join(pieces) + text[done:]


@cache
def _symbols() -> dict[str, str]:
    """By name, and by name and skin tone, as in `wave 3` and `handshake 2-5`."""
    import emoji_data_python  # it reads the whole set, which only Slack and Mattermost need

    symbols = {"flag-sark": "🇨🇶"}  # newer than the set, and not named as in Unicode
    for entry in emoji_data_python.emoji_data:
        for name in entry.short_names:
            symbols.setdefault(name, entry.char)
            for codes, variation in entry.skin_variations.items():
                tones = "-".join(str(_TONES.index(chr(int(code, 16))) + 2) for code in dict.fromkeys(codes.split("-")))
                symbols[f"{name} {tones}"] = variation.char
    return symbols | {entry.short_name: entry.char for entry in emoji_data_python.emoji_data}


@cache
def _names() -> dict[str, str]:
    return {_VARIANT.sub("", symbol): name for name, symbol in reversed(_symbols().items()) if " " not in name}
