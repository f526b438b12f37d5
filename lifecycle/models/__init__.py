from lifecycle.models.activity import Activity
from lifecycle.models.deliveries import Delivery
from lifecycle.models.jobs import Job, JobRun
from lifecycle.models.setup import Agent, Channel, Memo, Pulse, Scope, Source, Token
from lifecycle.models.turns import Event, Message, SubAgent, Turn

__all__ = [
    "Activity",
    "Agent",
    "Channel",
    "Delivery",
    "Event",
    "Job",
    "JobRun",
    "Memo",
    "Message",
    "Pulse",
    "Scope",
    "Source",
    "SubAgent",
    "Token",
    "Turn",
]
