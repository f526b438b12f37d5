"""Looks for text that takes more than linear time in the code that reads it, by repeating random fragments."""

import random
from contextlib import suppress
from functools import partial

from bench.common import ms, timed
from lifecycle.core import note, redaction, text, tools
from narration.core import copies, markup, splitting
from narration.core.calls import Posted
from narration.narrator import checks, prompt
from narration.platforms.markdown.mattermost import to_mattermost
from narration.platforms.markdown.slack import to_slack

SMALL, LARGE = 10_000, 160_000
SEEDS = 300
FRAGMENTS = [
    *"aA1 \n\t_-.*`~|[]()<>@#:/\\=&?\"'😀\u200d\u0301⟦",
    *["```", "**", "](", "://", "sk-", "eyJ", "token=", "--", "password", "Bearer ", "cookie:", "123456:", "<think>"],
    *["-----BEGIN PRIVATE KEY-----", "-----END", "NO_REPLY", "⏱️ 1", "<@", "sleep 1", "authorization:"],
    *["密码", "| password |", "password,", " is ", "key", "</"],
]


def narration(sample):
    with suppress(checks.DroppedError):
        checks.status_line(sample, prompt.Work("Check the notes", ("Read notes.txt",)))


READERS = {
    "redaction": redaction.redact,
    "silence": text.is_silence,
    "summaries": lambda sample: tools.summarise("exec", "", {"command": sample}, command_text=True),
    "markers": note.disarm,
    "escaping": markup.escape,
    "narration": narration,
    "splitting": partial(splitting.split, limit=2000, footer="-# ⏱️ 1s"),
    "Slack": partial(to_slack, quiet=False),
    "Mattermost": to_mattermost,
    "copies": lambda sample: copies.find(sample, [Posted("1", sample[:2000])]),
}


def cost(read, unit, length):
    sample = (unit * length)[:length]
    return min(timed(lambda: read(sample)) for _ in range(2))


def worst(read):
    """Of the slowest units, the steepest growth in time per character, and the longest time."""
    chance = random.Random(0)
    units = FRAGMENTS + ["".join(chance.choices(FRAGMENTS, k=chance.randint(2, 5))) for _ in range(SEEDS)]
    slowest = sorted(((cost(read, unit, SMALL), unit) for unit in units), reverse=True)[:5]
    times = [(small, cost(read, unit, LARGE)) for small, unit in slowest]
    return max(large / small / (LARGE / SMALL) for small, large in times), max(large for _, large in times)


def run():
    results = {name: worst(read) for name, read in READERS.items()}
    return [
        (
            f"Worst text for {name}: time per character at 16× the length; time for 160,000",
            f"{growth:.1f}×; {ms(time)}",
            "1×",
        )
        for name, (growth, time) in results.items()
    ]
