from importlib.util import find_spec

from django.urls import include, path

from lifecycle import sources
from lifecycle.api import configuration, context, ingest, traces

urlpatterns = [
    path("api/v1/events", ingest.EventsView.as_view()),
    path("api/v1/context", context.ContextView.as_view()),
    path("api/v1/transcript", context.TranscriptView.as_view()),
    path("api/v1/settings", configuration.SettingsView.as_view()),
    path("api/v1/settings/<platform>", configuration.SettingsView.as_view()),
    path("api/v1/settings/<platform>/<channel>", configuration.SettingsView.as_view()),
    path("api/v1/agents/<name>", configuration.AgentView.as_view()),
    path("v1/traces", traces.TracesView.as_view()),
    *(
        path(f"api/v1/{name}/", include(f"{package}.urls"))
        for name, package in sources.packages().items()
        if find_spec(f"{package}.urls")
    ),
]
