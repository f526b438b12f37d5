"""What a state means, in the words that askers and operators read."""

from lifecycle.core import loops, verdict
from lifecycle.core.facts import SUBAGENTS_SHOWN, TurnFacts
from lifecycle.core.states import Reason, TurnState

_EXPLANATIONS: dict[str, str] = {
    Reason.QUEUE: "Queued behind earlier work.",
    Reason.RETRY: "The model provider is having trouble, and the agent is retrying.",
    Reason.APPROVAL: "Waiting for a person's approval.",
    Reason.COMPACTION: "The agent is summarising the conversation so far, to make room.",
    Reason.DELIVERING: "The answer is ready and is being delivered.",
    Reason.STALLED: "The agent has gone quiet and may be stuck.",
    Reason.LOOPING: "The agent keeps repeating the same step and may be stuck.",
    Reason.OVERDUE: "This is taking longer than it should, and there is no answer yet.",
    Reason.SOURCE_DOWN: "The agent went offline. It may pick this up again when it is back.",
    Reason.UNREPORTED: "The agent finished. It does not report its replies.",
    Reason.INCOMPLETE: "The end of this turn was never reported.",
    Reason.INTERRUPTED: "The agent was interrupted and did not pick this up again. Please ask again.",
    Reason.ABANDONED: "The agent never came back to this. Please ask again.",
    Reason.OFFLINE: "The agent was offline and did not see this message. Its sender has been told so.",
    Reason.PAIRING: "The sender is not paired. The agent sees none of their messages until that is approved.",
    Reason.FAILED: "The answer could not be delivered.",
    Reason.WITHHELD: "The agent wrote a reply but did not send it to this chat.",
    Reason.PARTIAL: "Only part of the answer could be delivered.",
    Reason.UNKNOWN: "The answer may not have arrived: its delivery could not be confirmed.",
}


def explain(state: str, reason: str) -> str:
    """One sentence, or none where the state speaks for itself."""
    if (state, reason) == (TurnState.ERROR, Reason.FAILED):
        return "The agent stopped with an error."
    if (state, reason) == (TurnState.ERROR, Reason.UNKNOWN):
        return "We lost contact with the agent, and cannot tell whether it answered."
    return _EXPLANATIONS.get(reason, "")


def headline(state: str, reason: str) -> str:
    """`explain`, for an operator, who did not ask."""
    return explain(state, reason).removesuffix(" Please ask again.")


def cause(facts: TurnFacts, state: str, reason: str) -> str:
    """The particulars behind `explain`: the agent's error, the platform's refusal or the quiet sub-agents."""
    record = facts.record
    if state == TurnState.ERROR and record.ending:
        return record.ending.error
    if state == TurnState.UNDELIVERED and (reply := verdict.missing_reply(facts)):
        # Whoever may see this turn need not be allowed to see that agent's messages.
        return reply.reason if reply.agent in (None, facts.agent) else "The reply was another agent's."
    if reason == Reason.LOOPING:
        return _repeated_steps(facts)
    if reason == Reason.STALLED and record.subagents_running:
        named = sorted(facts.running_subagents, key=lambda subagent: subagent.spawned_at)[:SUBAGENTS_SHOWN]
        tasks = [subagent.task or "" for subagent in named]
        if others := record.subagents_running - len(named):
            tasks.append(f"{others:,} more")
        return f"Waiting on {'; '.join(tasks)}"
    return ""


def _repeated_steps(facts: TurnFacts) -> str:
    for owner, loop in loops.current(facts).items():
        own = [(call.started_at, call.line) for call in facts.calls.values() if call.subagent == owner and call.line]
        if lines := sorted({line for _, line in sorted(own)[-loop.cycle :]}):
            return f"Repeating: {'; '.join(lines)}"
    return ""
