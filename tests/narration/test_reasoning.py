import pytest

from narration.narrator.reasoning import without_reasoning

LINE = "Reading the notes."


@pytest.mark.parametrize(
    "marked",
    [
        "{line}",
        "<think>{thought}</think>\n\n{line}",
        "{thought}</think>{line}",
        "<THINK>{thought}</Think>{line}",
        "<thinking>{thought}</thinking>{line}",
        "<seed:think>{thought}</seed:think>{line}",
        '<musing level="2">{thought}</musing>{line}',
        "{thought}</never_seen_before>{line}",
        "<think>It has a <div>. {thought}</think>{line}",
        "<think>I end with </think> and {thought}</think>{line}",
        "<think>{thought}</think><reflection>{thought}</reflection><output>{line}</output>",
        "{line}<think>{thought}</think>",
        "{thought}\n<final>{line}</final>",
        "[THINK]{thought}[/THINK]{line}",
        "◁think▷{thought}◁/think▷{line}",
        "<|begin_of_thought|>{thought}<|end_of_thought|><|begin_of_solution|>{line}<|end_of_solution|>",
        "<|channel|>analysis<|message|>{thought}<|end|><|start|>assistant<|channel|>final<|message|>{line}<|return|>",
        "analysis{thought}assistantfinal{line}",
        "<|channel>thought\n{thought}<channel|>{line}",
        "Thinking...\n{thought}\n...done thinking.\n\n{line}",
        "<b>{line}</b><|im_end|>",
    ],
)
@pytest.mark.parametrize("thought", ["Keep it short.", "Keep it short.\n" * 3000], ids=["short", "long"])
def test_the_answer_is_found_however_the_reasoning_is_marked(marked, thought):
    assert without_reasoning(marked.format(thought=thought, line=LINE)) == LINE


@pytest.mark.parametrize(
    "output",
    [
        "<think>Keep it short.",
        "<think>Keep it short.</think>",
        "<scratchpad>Keep it short. Reading the notes.",
        "<|inner|>Keep it short.<|outer|>Reading the notes.",
        "analysisKeep it short.",
        "Okay, the last step is a read.\n\nReading the notes.",
        "Looking at the steps, it reads. I should keep it short.\nReading the notes.",
        "**Thinking Process:**\n1. Keep it short.",
        "好的，用户想知道进度。正在阅读笔记。",
    ],
)
def test_nothing_is_kept_when_the_answer_cannot_be_told_apart(output):
    assert without_reasoning(output) == ""


@pytest.mark.parametrize(
    "line",
    ["Thinking about the request.", "Checking that a < b and c > d.", "Reading the user guide.", "正在查找用户。"],
)
def test_an_ordinary_line_is_not_taken_for_reasoning(line):
    assert without_reasoning(line) == line
