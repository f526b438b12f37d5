"""What a state means, in the words that askers and operators read."""

from lifecycle.core.facts import Facts

_REASONS = {
    "queue": "Queued behind earlier work.",
    "retry": "The model provider is having trouble, and the agent is retrying.",
    "approval": "Waiting for a person's approval.",
    "delivering": "The answer is ready and is being delivered.",
    "stalled": "The agent has gone quiet and may be stuck.",
    "overdue": "This is taking longer than it should, and there is no answer yet.",
    "source_down": "The agent went offline. It may pick this up again when it is back.",
    "interrupted": "The agent was interrupted and did not pick this up again. Please ask again.",
    "abandoned": "The agent never came back to this. Please ask again.",
    "withheld": "The agent wrote a reply but did not send it to this chat.",
    "partial": "Only part of the answer could be delivered.",
    "unknown": "The answer may not have arrived: its delivery could not be confirmed.",
}


def explain(state: str, reason: str) -> str:
    """One sentence, or none where the state speaks for itself."""
    if reason == "failed":
        return "The agent stopped with an error." if state == "error" else "The answer could not be delivered."
    return _REASONS.get(reason, "")


def cause(facts: Facts, state: str, reason: str) -> str:
    """The particulars behind `explain`: the agent's error, the platform's refusal or the quiet sub-agents."""
    if state == "error":
        return facts.ending.error if facts.ending else ""
    if state == "undelivered":
        return next((answer.reason for answer in facts.answers.values() if answer.state == reason), "")
    if reason == "stalled" and facts.running:
        return "Waiting on " + "; ".join(child.task or "" for child in facts.running.values())
    return ""
