"""The messages that OpenClaw has begun to send, and whose outcome it has not reported."""

from lifecycle.sources.openclaw.translate.memory import Memory, Outbox, Send, SendText, Uptime
from lifecycle.sources.openclaw.translate.translator import digest

SENDS_KEPT = 500


def sends(memory: Memory) -> list[Send]:
    """List them, oldest first."""
    pending = memory.get(Outbox).sends
    for send in pending:
        if not send.id:  # stored by 0.1.0
            send.id, send.uptime = send.key, -send.waited
            set_text(memory, send, send.text)
            send.text, send.waited = "", 0
    return [*pending]


def add(memory: Memory, send: Send, text: str) -> None:
    send.uptime = memory.get(Uptime).seconds
    set_text(memory, send, text)
    memory.get(Outbox).sends.append(send)
    for oldest in sends(memory)[:-SENDS_KEPT]:
        remove(memory, oldest)


def remove(memory: Memory, send: Send) -> str:
    """Forget a send, and return its text."""
    memory.get(Outbox).sends.remove(send)
    stored = memory.get(SendText, send.id)
    text, stored.text = stored.text, ""
    return text


def text_of(memory: Memory, send: Send) -> str:
    return memory.get(SendText, send.id).text


def set_text(memory: Memory, send: Send, text: str) -> None:
    memory.get(SendText, send.id).text = text
    send.digest = digest(text)


def seconds_waited(memory: Memory, send: Send) -> float:
    return memory.get(Uptime).seconds - send.uptime
