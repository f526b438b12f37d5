"""The OpenAPI schema, and a page for reading and trying it."""

import threading
from functools import cache
from typing import Any

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from feed.api.base import ReadView

# Swagger UI draws its icons from data: URLs.
POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

_generating = threading.Lock()  # the generator keeps its state on the views


@cache
def schema() -> Any:
    return SchemaGenerator().get_schema(public=True)  # type: ignore[no-untyped-call]


class SchemaView(ReadView):
    @extend_schema(responses=dict[str, Any], tags=["status"])
    def get(self, request: Request) -> Response:
        """This description, as OpenAPI 3.1."""
        with _generating:
            return Response(schema())


@login_required
def docs_page(request: HttpRequest) -> HttpResponse:
    response = render(request, "api/docs.html")
    response["Content-Security-Policy"] = POLICY
    return response
