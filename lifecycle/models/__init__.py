from lifecycle.models.activity import Activity
from lifecycle.models.counts import StateCount
from lifecycle.models.deliveries import Delivery, DeliveryAttempt, DeliveryPart, DeliveryText
from lifecycle.models.incidents import ApprovalWait, Incident
from lifecycle.models.jobs import Job, JobRun, RunStep
from lifecycle.models.search import SearchEntry
from lifecycle.models.setup import Agent, Channel, Scope, ServiceHeartbeat, Source, Token, TranslatorState
from lifecycle.models.turns import ChatCheck, Event, Message, SubAgent, ToolCall, Turn
from lifecycle.models.usage import DailyUsage, ModelCall

__all__ = [
    "Activity",
    "Agent",
    "ApprovalWait",
    "Channel",
    "ChatCheck",
    "DailyUsage",
    "Delivery",
    "DeliveryAttempt",
    "DeliveryPart",
    "DeliveryText",
    "Event",
    "Incident",
    "Job",
    "JobRun",
    "Message",
    "ModelCall",
    "RunStep",
    "Scope",
    "SearchEntry",
    "ServiceHeartbeat",
    "Source",
    "StateCount",
    "SubAgent",
    "Token",
    "ToolCall",
    "TranslatorState",
    "Turn",
]
