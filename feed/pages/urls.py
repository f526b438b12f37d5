from django.urls import path

from feed.pages import actions, conversation, export, history, incidents, insights, job, jobs, now, subagents, turn
from feed.pages.page import Page

urlpatterns = [
    path("", Page("now", now.load), name="now"),
    path("incidents", Page("incidents", incidents.load), name="incidents"),
    path("incidents/<int:incident_id>", Page("incident", incidents.load_one), name="incident"),
    path("incidents/<int:incident_id>/<slug:action>", actions.act_on_incident, name="incident-action"),
    path("history", Page("history", history.load), name="history"),
    path("history.csv", export.history_csv, name="history-csv"),
    path("subagents", Page("subagents", subagents.load), name="subagents"),
    path("jobs", Page("jobs", jobs.load), name="jobs"),
    path("jobs/<int:job_id>", Page("job", job.load), name="job"),
    path("jobs/<int:job_id>/runs/<int:run_id>", Page("run", job.load_run), name="run"),
    path("insights", Page("insights", insights.load, rest=15), name="insights"),
    path("turns/<int:turn_id>", Page("turn", turn.load), name="turn"),
    path("turns/<int:turn_id>/conversation", Page("conversation", conversation.load), name="conversation"),
    path("deliveries/<int:delivery_id>", Page("delivery", turn.load_delivery), name="delivery"),
    path("deliveries/<int:delivery_id>/text", actions.whole_text, name="delivery-text"),
    path("deliveries/<int:delivery_id>/retry", actions.retry, name="retry"),
]
