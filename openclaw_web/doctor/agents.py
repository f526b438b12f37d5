"""The sources of events, and the models that narrate for their agents."""

from collections.abc import Iterator

from django.db.models import Q

from lifecycle import clock, environment
from lifecycle.core.text import duration
from lifecycle.findings import Finding
from lifecycle.models import Agent, Channel, Scope, Source, Token
from lifecycle.work import network
from narration import utility_model
from narration.utility_model import ModelError, UnfinishedError, UtilityModel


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
    if not (found := Source.objects.filter(pk__in=senders.values("source")).order_by("name")):
        fix = "Run `openclaw-web connect openclaw`, `connect claude-code`, or `token NAME --scope ingest` for your own."
        yield Finding("Sources", "No agent is connected.", fix, serious=False)
    for source in found:
        subject = f"Source {source.name}"
        if source.down_since:
            detail = f"It has been down for {duration(now - source.down_since)}."
            yield Finding(subject, detail, "Start the agent. If it is gone for good, revoke its token.")
        elif source.heard_at:
            yield Finding(subject, f"Last heard from {duration(now - source.heard_at)} ago.")
        else:
            fix = "Start the agent, and check the address and the token that it was given."
            yield Finding(subject, "It has sent nothing yet.", fix, serious=False)


def _try(model: UtilityModel) -> Finding:
    subject, key = f"Utility model {model.name}", environment.variable("UTILITY_MODEL_KEY", model.provider)
    try:
        client = model.client()
    except (LookupError, ValueError) as error:
        return Finding(subject, f"{error}.", f"Set {model.url_variable} to an OpenAI-compatible URL ending in /v1.")
    try:
        network.wait(utility_model.complete(client, model.name, [{"role": "user", "content": "Say OK."}]))
    except UnfinishedError as error:
        return Finding(subject, f"It did not answer: {error}.", "Choose a model that does not think at length first.")
    except ModelError as error:
        fixes = {
            401: f"Correct {key}.",
            403: f"Check that {key} may use this model.",
            404: f"Check the model's name, and that {model.url_variable} ends in /v1.",
        }
        fix = fixes.get(error.status, f"Check {model.url_variable}, and that its server is up.")
        return Finding(subject, f"It did not answer: {error}", fix)
    return Finding(subject, "It answers.")
