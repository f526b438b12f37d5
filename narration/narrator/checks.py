"""Decides what the chat may show of the model's answer, which is untrusted and may have been steered by the request.

A dropped line costs little, because the draft then lists the tool calls. So when in doubt, a line is dropped.
"""

import re

from lifecycle.core.redaction import redact
from lifecycle.core.text import is_silence, one_line, storable
from narration.narrator.outcomes import claims_an_outcome
from narration.narrator.prompt import EXAMPLES, Work
from narration.narrator.reasoning import without_reasoning

LONGEST_OUTPUT = 280
_LONGEST_ANSWER = 2000

_CAPTION = re.compile(r"\A(?:[-•>#]+ )?(?:\**status\**:\**\s*)?", re.IGNORECASE)
_PROMPT_CAPTION = re.compile(r"\b(?:Request|Earlier steps|Current step):")
_LINK_SCHEME = re.compile(r"https?://", re.IGNORECASE)
_SENTENCE_END = re.compile(
    r"""
      (?<!\b[A-Z]\.) (?<!\b[A-Z][a-z]\.) (?<!\bvs\.) (?<!\.[a-z]\.)   # not after J., St., vs. or e.g.
      (?<=[.!?।؟]) \s+ (?![a-z\d])
    | (?<=[。！？])(?![”」』]) | \n
    """,
    re.VERBOSE,
)
_QUOTED = re.compile(r"“[^“”]*”|`[^`]*`")
_ENGLISH = re.compile(r"\b(?:the|and|with|you|your|this|that|are|have|it is|it's|here is|i am|i'm)\b", re.IGNORECASE)
_WORK_IN_PROGRESS = re.compile(
    r"\W*(?:(?:now|still|currently|i am|i['’]m|it is|(?:the )?agent is) )*(?!\w*thing\b)[a-z-]{2,}ing\b", re.IGNORECASE
)


class DroppedError(Exception):
    """Says why a line cannot be shown, to follow "because". It never quotes the line."""


def status_line(output: str, work: Work) -> str:
    """Return the first sentence of the model's answer, made safe to show, or raise `DroppedError`."""
    answer = without_reasoning(storable(output))
    if not answer:
        raise DroppedError("no answer could be told apart from its reasoning")
    if len(answer) > _LONGEST_ANSWER:
        raise DroppedError("it is far too long")
    answer = _unquoted(_CAPTION.sub("", answer))
    line = _SENTENCE_END.split(answer, maxsplit=1)[0]
    if is_silence(line):
        raise DroppedError("it says nothing")
    if claims_an_outcome(answer, work):
        raise DroppedError("it speaks of a failure or a success")
    if _PROMPT_CAPTION.search(line) or any(line == shown and work != example for example, shown in EXAMPLES):
        raise DroppedError("it repeats the prompt")
    # Only in English can we tell a status from an answer to the request by its grammar.
    if _ENGLISH.search(_QUOTED.sub("", line)) and not _WORK_IN_PROGRESS.match(line):
        raise DroppedError("it does not describe work in progress")
    return one_line(_LINK_SCHEME.sub("", redact(line)), LONGEST_OUTPUT)


def _unquoted(text: str) -> str:
    if text.startswith(('"', "“")) and text.endswith(('"', "”")):
        return text[1:-1]
    return text
