"""Erases a person from what the translator remembers, without disturbing the conversations that it follows."""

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
