"""OpenClaw's names for chats and agents."""

import re

from lifecycle.core.events import Chat
from lifecycle.sources.openclaw.translate.memory import Placement
from lifecycle.sources.openclaw.translate.records import InChat, Received

# OpenClaw's own web page. It shows the agent's transcript, so nothing is ever sent to it.
WEBCHAT = "webchat"

_ADDRESS = re.compile(r"(?:channel:|group:|chat:)?(?P<channel>.*?)(?::(?:direct-)?topic:(?P<topic>\d+))?", re.DOTALL)
# On Enterprise Grid, a Slack address starts with its workspace. Ids are unique in the organisation without it.
_WORKSPACE = re.compile(r"\Ateam:[^:]+:")


def chat_of(record: InChat, name: str = "") -> Chat | None:
    to = record.to.removeprefix(f"{record.platform}:")
    address = _ADDRESS.fullmatch(_WORKSPACE.sub("", to) if record.platform == "slack" else to)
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


def where_answered(record: Received) -> tuple[Chat | None, Placement]:
    """The chat in which OpenClaw will answer a message, and for which of its replies that is certain.

    On Slack, a thread in a direct chat shows only as the message that is replied to. And `replyToMode` can put the
    answer to a message in a new thread under it, which no hook shows.
    """
    chat = chat_of(record, record.chat_name)
    if chat is None or chat.platform != "slack" or chat.thread:
        return chat, "known"
    if record.reply_to:
        return chat_of(record.model_copy(update={"thread": record.reply_to}), record.chat_name), "known"
    if record.reply_mode in ("first", "all"):
        chat = chat_of(record.model_copy(update={"thread": record.message}), record.chat_name)
        return chat, "first" if record.reply_mode == "first" else "known"
    return chat, "known" if record.reply_mode in ("", "off") else "unknown"


def same_room(one: Chat | None, other: Chat | None, alias: str = "") -> bool:
    """Whether `other`, a send's address, is the chat `one`.

    A send may leave out the thread, and names a direct chat either by its user or by its own id, the `alias`.
    """
    if one is None or other is None or (one.platform, one.account) != (other.platform, other.account):
        return False
    renamed = one.direct and other.channel == alias
    return (renamed or one.channel == other.channel) and (not other.thread or one.thread == other.thread)


def shares_runs(one: Chat | None, other: Chat | None) -> bool:
    """Whether a message in one chat can steer its session's run in the other. On Slack it can, across threads."""
    if one and other and one.platform == other.platform == "slack":
        return (one.account, one.channel) == (other.account, other.channel)
    return one == other


def same_session(own: str, reported: str) -> bool:
    """On Slack, the `sending` hook names the channel's session in place of the thread's."""
    return own == reported or own.startswith(f"{reported}:thread:")


def agent_of(session: str) -> str:
    """Session keys look like `agent:main:discord:channel:1`."""
    parts = session.split(":")
    return parts[1] if parts[0] == "agent" and len(parts) > 2 else "main"
