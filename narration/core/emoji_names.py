"""Slack and Mattermost know an emoji by its short name."""

import re

import emoji

_SKIN_TONE = re.compile("[\U0001f3fb-\U0001f3ff]")


def name_of(symbol: str) -> str:
    """A custom emoji is written as its name already, with or without colons."""
    return emoji.demojize(_SKIN_TONE.sub("", symbol), language="alias").strip(":")


def with_symbols(text: str) -> str:
    return emoji.emojize(text, language="alias")
