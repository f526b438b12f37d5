from django.urls import path

from feed.api import alerts, docs, incidents, metrics, overview, turns, webhooks

urlpatterns = [
    path("api/v1/turns", turns.TurnsView.as_view()),
    path("api/v1/turns/<int:id>", turns.TurnView.as_view()),
    path("api/v1/messages/<platform>/<channel>/<message>", turns.MessageView.as_view()),
    path("api/v1/feed", overview.FeedView.as_view()),
    path("api/v1/subagents", overview.SubAgentsView.as_view()),
    path("api/v1/jobs", overview.JobsView.as_view()),
    path("api/v1/jobs/<int:id>", incidents.JobView.as_view()),
    path("api/v1/jobs/<int:id>/runs", overview.RunsView.as_view()),
    path("api/v1/status", overview.StatusView.as_view()),
    path("api/v1/sources/<path:name>/retire", incidents.RetireView.as_view()),
    path("api/v1/incidents", incidents.IncidentsView.as_view()),
    path("api/v1/incidents/<int:id>", incidents.IncidentView.as_view()),
    path("api/v1/alerts", alerts.AlertTargetsView.as_view()),
    path("api/v1/alerts/<int:id>", alerts.AlertTargetView.as_view()),
    path("api/v1/alerts/<int:id>/test", alerts.AlertTestView.as_view()),
    path("api/v1/webhooks", webhooks.WebhooksView.as_view()),
    path("api/v1/webhooks/<int:id>", webhooks.WebhookView.as_view()),
    path("api/v1/webhooks/<int:id>/calls", webhooks.CallsView.as_view()),
    path("api/v1/schema", docs.SchemaView.as_view(), name="api-schema"),
    path("api/v1/docs", docs.docs_page, name="api-docs"),
    path("metrics", metrics.MetricsView.as_view()),
]
