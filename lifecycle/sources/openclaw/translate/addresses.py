"""OpenClaw's names for chats and agents."""

import re

from lifecycle.core.events import Chat
from lifecycle.sources.openclaw.translate.records import InChat

# OpenClaw's own web page. It shows the agent's transcript, so nothing is ever sent to it.
WEBCHAT = "webchat"

_ADDRESS = re.compile(r"(?:channel:|group:|chat:)?(?P<channel>.*?)(?::(?:direct-)?topic:(?P<topic>\d+))?", re.DOTALL)


def chat_of(record: InChat, name: str = "") -> Chat | None:
    address = _ADDRESS.fullmatch(record.to.removeprefix(f"{record.platform}:"))
    if record.platform == WEBCHAT or not (address and address["channel"]):
        return None
    channel = address["channel"]
    return Chat(
        platform=record.platform,
        channel=channel,
        # A Discord thread is a channel, and OpenClaw does not say whose child it is.
        thread="" if record.platform == "discord" else address["topic"] or record.thread,
        account=record.account,
        direct=channel.startswith("user:") or (record.platform == "telegram" and channel.isdecimal()),
        name=name,
    )


def same_room(one: Chat | None, other: Chat | None, alias: str = "") -> bool:
    """Sends leave out the thread, and name a direct chat by its user or by its own id, the `alias`."""
    if one is None or other is None or (one.platform, one.account) != (other.platform, other.account):
        return False
    renamed = one.direct and other.channel == alias
    return (renamed or one.channel == other.channel) and (not other.thread or one.thread == other.thread)


def agent_of(session: str) -> str:
    """Session keys look like `agent:main:discord:channel:1`."""
    parts = session.split(":")
    return parts[1] if parts[0] == "agent" and len(parts) > 2 else "main"
