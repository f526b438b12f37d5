from django.http import HttpRequest, JsonResponse
from django.urls import include, path

from lifecycle import db
from lifecycle.models import Pulse


def healthz(request: HttpRequest) -> JsonResponse:
    try:
        Pulse.objects.exists()
    except db.OUTAGES:
        return JsonResponse({"status": "the database is unreachable"}, status=503)
    return JsonResponse({"status": "ok"})


urlpatterns = [
    path("", include("lifecycle.urls")),
    path("", include("feed.urls")),
    path("", include("narration.urls")),
    path("healthz", healthz),
    path("", include("feed.pages.urls")),
    path("", include("feed.sign_in.urls")),
    path("", include("feed.admin.urls")),
]
