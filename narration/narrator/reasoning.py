"""Separates a model's answer from the reasoning that it wrote in the same text."""

import re

# Some models mark their reasoning with tokens that are not tags.
_OPENERS = re.compile(
    r"""
      \[THINK(?:ING)?\] | ◁think▷ | <\|(?:begin_of_thought|start_thinking|think)\|> | ```thinking
    | <\|channel\|?>(?:analysis|thought) | \Aanalysis(?-i:(?=[A-Z])) | \AThinking\.\.\.\n
    """,
    re.VERBOSE | re.IGNORECASE,
)
_CLOSERS = re.compile(
    r"""
      \[/THINK(?:ING)?\] | ◁/think▷ | <\|(?:end_of_thought|end_thinking|/think)\|>
    | <\|channel\|>final<\|message\|> | <channel\|> | assistantfinal | \.\.\.done[ ]thinking\.
    """,
    re.VERBOSE | re.IGNORECASE,
)
_HARMLESS_TOKENS = re.compile(
    r"<\|(?:im_end|eot_id|endoftext|return|(?:begin|end)_of_solution|(?:start|end)_response)\|>|<end_of_turn>",
    re.IGNORECASE,
)
_TAG = re.compile(r"<(?P<closes>/?)(?P<name>[a-z][\w:-]{0,40})(?:\s[^<>\n]{0,100})?>", re.IGNORECASE)
_ANSWER_TAGS = frozenset({"answer", "final", "final_answer", "output", "response", "status"})
_STYLE_TAGS = frozenset({"b", "br", "code", "em", "i", "p", "s", "strong", "u"})
# How reasoning begins a sentence when it has no marker at all.
_UNMARKED = re.compile(
    r"""
    (?:^|[.!?]\s|[。！？]) [ *_#]{0,5}
    (?: (?:okay|ok|alright|so|wait|first),[ ] | hm+\b | let(?:[ ]me|['’]s)\b | (?:i|we)[ ](?:need|should|must)\b
      | the[ ]user[ ](?:wants|asks|asked|is[ ]asking|needs)\b
      | (?:thinking|thoughts?|reasoning|analysis)(?:[ ]process)?\*{0,2}: | 好的，|嗯|首先，|用户(?:想|要求|希望|问)|让我
    )
    """,
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)


def without_reasoning(output: str) -> str:
    """Return the answer alone, or nothing if it cannot be told from the reasoning."""
    text = _CLOSERS.sub("</think>", _OPENERS.sub("<think>", _HARMLESS_TOKENS.sub("", output.strip())))
    answer = _outside_tags(text).strip()
    return "" if "<|" in answer or _UNMARKED.search(answer) else answer


def _outside_tags(text: str) -> str:
    """The text outside reasoning tags. Models name those as they like, so any unknown tag counts as one."""
    kept: list[str] = []
    inside, position = "", 0
    for tag in _TAG.finditer(text):
        name = tag["name"].lower()
        if not inside:
            kept.append(text[position : tag.start()])
        position = tag.end()
        if inside:
            if tag["closes"] and name == inside:
                inside = ""
        elif name in _ANSWER_TAGS:
            if not tag["closes"]:
                kept.clear()
        elif name not in _STYLE_TAGS:
            if tag["closes"]:  # the server's chat template opened it, before the text that we see
                kept.clear()
            else:
                inside = name
    return "" if inside else "".join([*kept, text[position:]])
