"""Tells what a person wrote from the prompts that Hermes writes itself, which can quote a command's output."""

import re

# Hermes appends such a prompt to a message that is waiting for the agent, so one can begin on any line.
_OWN_PROMPT = re.compile(r"^\[(?:ASYNC DELEGATION |IMPORTANT: Background process |Continuing toward ).*", re.MULTILINE)


def is_own_prompt(text: str) -> bool:
    return bool(_OWN_PROMPT.match(text))


def without_own_prompts(text: str) -> str:
    return _OWN_PROMPT.split(text, maxsplit=1)[0].rstrip()


def brings_result(text: str, delegation: str) -> bool:
    """Whether the text has the result of this delegation, whose id is in the result's heading."""
    return any(delegation in heading for heading in _OWN_PROMPT.findall(text))
