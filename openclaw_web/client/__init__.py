"""Reports a Python agent's work to openclaw-web, using only the standard library.

Nothing here raises into the agent, and reporting never waits. Faults go to the `openclaw_web.client` logger.

This folder is also built alone, as `openclaw_web_client`, so its imports are relative.
"""

from .blocks import SubAgent, Tool, Turn
from .reporting import Client
from .values import Chat, Message

__all__ = ["Chat", "Client", "Message", "SubAgent", "Tool", "Turn"]
