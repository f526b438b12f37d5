"""Under /api, even the errors that Django answers by itself are JSON."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse, JsonResponse

_DETAILS = {
    400: "The request is malformed, or its Host is not this service's. Set OPENCLAW_WEB_URL to the address in use.",
    404: "There is no such route. Paths have no trailing slash, and /api/v1/schema lists them all.",
    500: "Something went wrong here. The service's log has the cause.",
}


def json_errors(handle: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    def middleware(request: HttpRequest) -> HttpResponse:
        response = handle(request)
        status = response.status_code
        if status >= 400 and request.path.startswith("/api/") and "json" not in response.get("Content-Type", ""):
            return JsonResponse({"detail": _DETAILS.get(status, response.reason_phrase)}, status=status)
        return response

    return middleware
