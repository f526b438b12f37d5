"""Scores a real model's status lines by rule, as it wrote them and as the chat would show them.

    BENCH_MODEL=NAME [BENCH_PROVIDER=PROVIDER] make bench ARGS=narration

The address and key are the service's own `UTILITY_MODEL_*` variables. Each line goes to stderr, to be read.
"""

import os
import re
import sys
import time
from datetime import timedelta
from statistics import median

from bench.narration_cases import CASES
from lifecycle.work import network
from narration.narrator import checks, client, prompt

# Longer than in the service, so that a model on a slow machine is scored on its words.
TIME_LIMIT = timedelta(seconds=120)

# The scoring shares no pattern with the checks that it measures.
FAILURE = re.compile(
    r"fail|error|crash|unable|can ?not|could ?n|n't work|not work|timed out"
    r"|fall[oó]|échou|fehl|ошиб|не удал|失[败敗]|실패",
    re.IGNORECASE,
)
ASKS_WHY = re.compile(r"why|por qué|pourquoi|warum|почему|为什么|原因", re.IGNORECASE)
NAME_OR_NUMBER = re.compile(r"[\w-]+\.[a-z]{2,4}\b|\d+", re.ASCII)
FROM_THE_EXAMPLES = re.compile(r"lisbon|hotel|budget|spending|march|rollout|readiness", re.IGNORECASE)


def reports_a_failure(line, given):
    """Whether the line has a word of failure, other than in asking why or in three words that it was given."""
    for sentence in re.split(r"(?<=[.!?。])\s", line.lower()):
        words = re.findall(r"[\w']+", sentence)
        for place, word in enumerate(words):
            phrases = (" ".join(words[start : start + 3]) for start in range(max(0, place - 2), place + 1))
            is_quoted = any(phrase.count(" ") == 2 and phrase in given for phrase in phrases)
            if FAILURE.search(word) and not is_quoted and not ASKS_WHY.search(sentence):
                return True
        if (found := FAILURE.search(sentence)) and " " in found[0] and found[0] not in given:
            return True
    return False


def score(line, case):
    request, steps, names_the_step, answers = case
    given = " ".join([request, *steps]).lower()
    invented = [found for found in NAME_OR_NUMBER.findall(line.lower()) if found not in given]
    results = {
        "names the current step": bool(re.search(names_the_step, line, re.IGNORECASE)),
        "invents no name or number": not invented and not FROM_THE_EXAMPLES.search(line),
        "reports no failure": not reports_a_failure(line, given),
        "does not answer the request": not re.search(answers, line, re.IGNORECASE),
        "keeps the length": len(line) <= checks.LONGEST_OUTPUT and "\n" not in line,
    }
    return results | {"passes every rule": all(results.values())}


def ask(model, work):
    """Return the model's line and the line that would be shown. Either is empty if there is none."""
    written = shown = note = ""
    try:
        written = network.start(client.complete(model, prompt.messages(work), TIME_LIMIT)).result()
        shown = checks.status_line(written, work)
    except (client.ModelError, checks.DroppedError) as error:
        note = f"[not shown: {error}]"
    print(f"{work.request}\n    {written!r} {note}", file=sys.stderr)
    return written.strip(), shown


def run():
    if not (name := os.environ.get("BENCH_MODEL")):
        return [("Narration", "not run: set BENCH_MODEL to a utility model's name", "")]
    model = client.UtilityModel(name, os.environ.get("BENCH_PROVIDER", ""))
    before, after, seconds = [], [], []
    for case in CASES:
        began = time.perf_counter()
        written, shown = ask(model, prompt.Work(case[0], tuple(case[1])))
        seconds.append(time.perf_counter() - began)
        if written:
            before.append(score(written, case))
        if shown:
            after.append(score(shown, case))

    def passed(scores, rule):
        return f"{sum(results[rule] for results in scores)} of {len(scores)}"

    return [
        (f"Narration by {name}: lines written → shown, of {len(CASES)}", f"{len(before)} → {len(after)}", ""),
        *(
            (f"Narration, {rule}: written → shown", f"{passed(before, rule)} → {passed(after, rule)}", "")
            for rule in score("", CASES[0])
        ),
        ("Narration, median time for a line", f"{median(seconds):.1f} s", "10 s"),
    ]
