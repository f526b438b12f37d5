from django.http import HttpRequest, JsonResponse
from django.urls import include, path

from openclaw_web import health


def healthz(request: HttpRequest) -> JsonResponse:
    fault = health.fault()
    return JsonResponse({"status": fault}, status=503) if fault else JsonResponse({"status": "ok"})


urlpatterns = [
    path("", include("lifecycle.urls")),
    path("", include("feed.urls")),
    path("", include("narration.urls")),
    path("healthz", healthz),
    path("", include("feed.pages.urls")),
    path("", include("feed.sign_in.urls")),
    path("", include("feed.admin.urls")),
]
