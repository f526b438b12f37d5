from django.urls import path

from narration.progress import report
from narration.sources import hermes, openclaw

urlpatterns = [
    path("api/v1/progress", report.ProgressView.as_view()),
    path("api/v1/hermes/receipt", hermes.ReceiptView.as_view()),
    path("api/v1/openclaw/records", openclaw.RecordsView.as_view()),
]
