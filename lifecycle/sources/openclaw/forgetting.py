"""Erases a person from what the translator remembers, without disturbing the conversations that it follows."""

from lifecycle.core.events import DIRECT
from lifecycle.models import TranslatorState


def forget_sender(source_id: int, platform: str, sender: str) -> None:
    """Blank their messages that no run has taken up. The caller holds the source's lock."""
    for state in TranslatorState.objects.filter(
        source=source_id, key__startswith="session ", value__has_key="requests"
    ):
        theirs = [
            request
            for request in state.value["requests"]
            if request.get("sender") == sender and request.get("chat", {}).get("platform", "") == platform
        ]
        for request in theirs:
            request.update(text="", sender="", sender_name="")
        if theirs:
            state.save(update_fields=["value"])


def forget_turns(source_id: int, keys: list[str]) -> None:
    """Drop the tasks that these turns' runs have written for sub-agents. The caller holds the source's lock."""
    for state in TranslatorState.objects.filter(source=source_id, key__startswith="run ", value__has_key="spawns"):
        if state.value.get("turn") in keys:
            del state.value["spawns"]
            state.save(update_fields=["value"])


def forget_direct_chat(source_id: int, platform: str, channel: str) -> None:
    """Drop the runs and the session of a chat in which nothing is going on. The caller holds the source's lock."""
    user = channel.removeprefix(DIRECT).lower()
    here = TranslatorState.objects.filter(source=source_id, value__chat__platform=platform)
    for state in [state for state in here if state.value["chat"]["channel"] == channel]:
        if state.key.startswith("run ") or user in state.key.lower().split(":"):
            state.delete()
        else:  # a session that other chats share
            del state.value["chat"]
            state.save(update_fields=["value"])
