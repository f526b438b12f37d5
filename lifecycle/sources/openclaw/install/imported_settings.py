"""The settings that `connect` imports from OpenClaw, each read and written by a key. None means unset."""

from collections.abc import Iterator
from typing import Any

from lifecycle import channel_settings, environment
from lifecycle.models import Agent, Channel
from lifecycle.sources.openclaw.install.survey import Survey


def wanted(found: Survey) -> Iterator[tuple[str, Any]]:
    yield from ((f"variable {name}", value) for name, value in found.variables.items() if value)
    for platform, settings in found.settings.items():
        yield from ((f"setting {platform} {name}", value) for name, value in settings.items())
    yield from ((f"model {agent}", [*model]) for agent, model in found.models.items())


def read(key: str) -> Any:
    match key.split(" ", 2 if key.startswith("setting") else 1):
        case ["variable", name]:
            return environment.stored().get(name)
        case ["setting", platform, name]:
            level = Channel.objects.filter(platform=platform, key="").first()
            return level and level.overrides.get(name)
        case parts:
            agent = Agent.objects.filter(name=parts[1]).exclude(utility_model="").first()
            return agent and [agent.utility_model, agent.utility_provider]


def write(key: str, value: Any) -> None:
    match key.split(" ", 2 if key.startswith("setting") else 1):
        case ["variable", name]:
            environment.store(name, value)
        case ["setting", platform, name]:
            channel_settings.configure(platform, "", {name: value})
        case parts:
            model, provider = value or ("", "")
            Agent.objects.update_or_create(
                name=parts[1], defaults={"utility_model": model, "utility_provider": provider}
            )


def describe(key: str, value: Any) -> str:
    """It never shows a variable's value."""
    kind, name = key.split(" ", 1)
    if kind == "variable":
        return f"{'Remove' if value is None else 'Set'} {name} in {environment.env_file()}"
    if kind == "model":
        return (
            f"Narrate the agent {name} with {f'{value[1]}/{value[0]}'.lstrip('/') if value else 'no model of its own'}"
        )
    platform, setting = name.split(" ")
    return f"Set our {setting} on {platform} to {'its default' if value is None else repr(value)}"
