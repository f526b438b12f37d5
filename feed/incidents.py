"""What the dashboard and alerts both say of an incident: what to do about it, and which of a group comes first."""

from django.db.models import Q

from lifecycle.core.states import IncidentKind, Reason, TurnState
from lifecycle.models import Incident

# While one of these lasts, the incidents that it causes are in its group.
ROOT_CAUSES = (IncidentKind.SOURCE_DOWN, IncidentKind.BOT_REFUSED)
# The open turns of a source that is down or has restarted.
CUT_OFF = Q(state=TurnState.TIMEOUT, reason=Reason.SOURCE_DOWN)

_ADVICE: dict[str, str] = {
    IncidentKind.SOURCE_DOWN: "Nobody who asks it gets an answer. Start it again, or retire it if it is gone for good.",
    IncidentKind.BOT_REFUSED: "This bot can post nothing until it has a new token. No restart is needed.",
    IncidentKind.TURN_APPROVAL: "Approve or deny the step where the agent asked for it.",
    IncidentKind.TURN_UNDELIVERED: "Remove the obstacle and retry, or pass the answer on yourself.",
    IncidentKind.DELIVERY_FAILED: "Remove the obstacle and retry, or pass the message on yourself.",
    IncidentKind.DELIVERY_DELAYED: "We keep trying for an hour. Check the platform's status and the network.",
    IncidentKind.TURN_TIMEOUT: "See what the agent last did, and stop it if it is stuck.",
    IncidentKind.TURN_ERROR: "Fix what stopped the agent, and have the request made again.",
    IncidentKind.JOB_FAILED: "Read the run's summary. The next run that succeeds ends this.",
    IncidentKind.JOB_MISSED: "Check that the agent's scheduler is running.",
    IncidentKind.SUBAGENT_STALLED: "See what the sub-agent last did, and stop it if it is stuck.",
    IncidentKind.SPEND_HIGH: "Nothing was stopped. See what is spending, or raise the budget.",
    IncidentKind.NARRATION_FAILING: "Drafts show tool lines meanwhile. Check the model's name, address and key.",
}
_ADVICE_BY_REASON: dict[str, str] = {
    Reason.WITHHELD: "Pass the answer on yourself, or tell the agent to use its message tool in this chat.",
    Reason.SOURCE_DOWN: "If the agent does not resume it, have the request made again.",
}
_URGENCY = list(IncidentKind)


def advice(incident: Incident) -> str:
    if incident.kind == IncidentKind.DELIVERY_FAILED and incident.job_id:
        return "Check where the job sends its message."
    return incident.advice or _ADVICE_BY_REASON.get(incident.reason) or _ADVICE[incident.kind]


def urgency(kind: str) -> int:
    """Lower is more urgent."""
    return _URGENCY.index(IncidentKind(kind))
