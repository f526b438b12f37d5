"""Reports a Python agent's work to openclaw-web, using only the standard library.

Nothing here raises into the agent, and reporting never waits. Faults go to the `openclaw_web.client` logger.
"""

from openclaw_web.client.reporting import Chat, Client, Message, SubAgent, Tool, Turn

__all__ = ["Chat", "Client", "Message", "SubAgent", "Tool", "Turn"]
