"""The sources of events, and the models that narrate for their agents."""

from collections.abc import Iterator

from django.db.models import Q

from lifecycle import clock, environment
from lifecycle.core.text import duration
from lifecycle.findings import Finding
from lifecycle.models import Agent, Channel, Scope, Source, Token
from lifecycle.work import network
from narration.narrator import checks, prompt
from narration.narrator.client import ModelError, UnfinishedError, UtilityModel, complete

_SAMPLE = prompt.Work("Check the release notes for typos", ("Find files “*.md”", "Read CHANGELOG.md"))


def utility_models() -> Iterator[Finding]:
    named = Agent.objects.exclude(utility_model="").values_list("utility_model", "utility_provider")
    levels = Channel.objects.filter(overrides__has_key="utility_model").values_list("overrides", flat=True)
    models = {*named, *((level["utility_model"], "") for level in levels if level["utility_model"])}
    if not models:
        yield Finding("Utility model", "None is set, so drafts show tool lines.")
    yield from (_try(UtilityModel(*model)) for model in sorted(models))


def health() -> Iterator[Finding]:
    now = clock.now()
    senders = Token.objects.filter(Q(scope=Scope.INGEST) | Q(source__heard_at__isnull=False), revoked_at=None)
    if not (found := Source.objects.filter(pk__in=senders.values("source"), retired_at=None).order_by("name")):
        fix = "Run `openclaw-web connect openclaw` (or hermes, or claude-code), or `token NAME --scope ingest`."
        yield Finding("Sources", "No agent is connected.", fix, serious=False)
    for source in found:
        subject = f"Source {source.name}"
        if source.down_since:
            detail = f"It has been down for {duration(now - source.down_since)}."
            yield Finding(subject, detail, "Start the agent. If it is gone for good, retire it on the dashboard.")
        elif source.heard_at:
            yield Finding(subject, f"Last heard from {duration(now - source.heard_at)} ago.")
        else:
            fix = "Start the agent, and check the address and the token that it was given."
            yield Finding(subject, "It has sent nothing yet.", fix, serious=False)


def _try(model: UtilityModel) -> Finding:
    subject, key = f"Utility model {model.name}", environment.variable("UTILITY_MODEL_KEY", model.provider)
    try:
        model.client()
    except (LookupError, ValueError) as error:
        return Finding(subject, f"{error}.", f"Set {model.url_variable} to an OpenAI-compatible URL ending in /v1.")
    try:
        line = checks.status_line(_narrate_sample(model), _SAMPLE)
    except checks.DroppedError as reason:
        fix = "Choose a model that follows instructions better. While its lines are dropped, drafts show tool lines."
        return Finding(subject, f"Its line for a sample turn was dropped, because {reason}.", fix, serious=False)
    except UnfinishedError as error:
        return Finding(subject, f"It did not answer: {error}.", "Choose a model that is quicker, or reasons less.")
    except ModelError as error:
        fixes = {
            401: f"Correct {key}.",
            403: f"Check that {key} may use this model.",
            404: f"Check the model's name, and that {model.url_variable} ends in /v1.",
        }
        fix = fixes.get(error.status, f"Check {model.url_variable}, and that its server is up.")
        return Finding(subject, f"It did not answer: {error}", fix)
    return Finding(subject, f"It narrates a sample turn: {line}")


def _narrate_sample(model: UtilityModel) -> str:
    """Ask as the service does. Only a second request allows for a model that has turned out to reason."""
    try:
        return network.wait(complete(model, prompt.messages(_SAMPLE)))
    except UnfinishedError:
        return network.wait(complete(model, prompt.messages(_SAMPLE)))
