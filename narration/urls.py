from django.urls import path

from narration.sources import openclaw

urlpatterns = [path("api/v1/openclaw/records", openclaw.RecordsView.as_view())]
