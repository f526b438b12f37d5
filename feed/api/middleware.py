"""Middleware for requests under /api."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import resolve
from rest_framework.response import Response
from rest_framework.views import APIView

_DETAILS = {
    400: "The request is malformed, or its Host is not this service's. Set OPENCLAW_WEB_URL to the address in use.",
    404: "There is no such route. Paths have no trailing slash, and /api/v1/schema lists them all.",
    500: "Something went wrong here. The service's log has the cause.",
}


def json_errors(handle: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Turn the errors that Django answers by itself into JSON."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = handle(request)
        status = response.status_code
        if status >= 400 and request.path.startswith("/api/") and "json" not in response.get("Content-Type", ""):
            return JsonResponse({"detail": _DETAILS.get(status, response.reason_phrase)}, status=status)
        return response

    return middleware


def skip_browser_middleware(handle: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Take a POST with a token straight to its API view. The middleware after this is for cookies and static files."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if request.method == "POST" and request.path.startswith("/api/") and request.META.get("HTTP_AUTHORIZATION"):
            request.resolver_match = match = resolve(request.path_info)
            if issubclass(getattr(match.func, "cls", object), APIView):
                response: HttpResponse = match.func(request, *match.args, **match.kwargs)
                return response.render() if isinstance(response, Response) else response
        return handle(request)

    return middleware
