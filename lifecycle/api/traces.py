"""Where OpenTelemetry's exporters post: OTLP over HTTP, whose answers and errors are in the request's own format."""

import gzip
import io
import zlib
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import exceptions
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from lifecycle.api.auth import BearerAuthentication, Ingests, token_of
from lifecycle.api.parsing import JSONParser, TooLarge

PROTOBUF, JSON = "application/x-protobuf", "application/json"
MAX_BODY = 20 << 20  # as OTLP recommends, after decompression too


class LargeJSONParser(JSONParser):
    max_body = MAX_BODY


class ProtobufRenderer(BaseRenderer):
    media_type, charset = PROTOBUF, None

    def render(self, data: Any, accepted_media_type: str | None = None, renderer_context: Any = None) -> bytes:
        from lifecycle.sources import otlp

        message = otlp.failure(data["detail"]) if isinstance(data, dict) else data
        return otlp.encode(message, as_json=self.media_type == JSON)


class ProtobufJSONRenderer(ProtobufRenderer):
    media_type = JSON


class TracesView(APIView):
    authentication_classes = (BearerAuthentication,)
    permission_classes = (Ingests,)
    http_method_names = ("post",)

    @extend_schema(exclude=True)  # OTLP has its own schema
    def post(self, request: Request) -> Response:
        from lifecycle.sources import otlp

        try:
            return Response(otlp.export(token_of(request), _body_of(request)))
        except otlp.UndecodableError as error:
            raise exceptions.ParseError(str(error)) from None

    def perform_content_negotiation(self, request: Request, force: bool = False) -> tuple[BaseRenderer, str]:
        renderer = ProtobufRenderer() if _media_type(request) == PROTOBUF else ProtobufJSONRenderer()
        return renderer, renderer.media_type

    def finalize_response(self, request: Request, response: Response, *args: Any, **kwargs: Any) -> Response:
        super().finalize_response(request, response, *args, **kwargs).render()
        response["Content-Type"] = response.accepted_media_type  # DRF drops it from an empty body, as a success is
        return response


def _media_type(request: Request) -> str:
    return request.content_type.partition(";")[0].strip().lower()


def _body_of(request: Request) -> bytes | dict[str, Any]:
    if _media_type(request) not in (PROTOBUF, JSON):
        raise exceptions.UnsupportedMediaType("", f"The Content-Type must be {PROTOBUF} or {JSON}.")
    body = _within_limit(request.stream or io.BytesIO())
    encoding = request.headers.get("Content-Encoding", "").strip().lower()
    if encoding == "gzip":
        try:
            body = _within_limit(gzip.GzipFile(fileobj=io.BytesIO(body)))
        except (OSError, EOFError, zlib.error) as error:
            raise exceptions.ParseError(f"The body is not valid gzip: {error}") from None
    elif encoding not in ("", "identity"):
        raise exceptions.UnsupportedMediaType("", "The Content-Encoding must be gzip, or none.")
    if _media_type(request) == PROTOBUF:
        return body
    parsed = LargeJSONParser().parse(io.BytesIO(body or b"{}"))
    if not isinstance(parsed, dict):
        raise exceptions.ParseError("The body must be a JSON object.")
    return parsed


def _within_limit(stream: Any) -> bytes:
    body: bytes = stream.read(MAX_BODY + 1)
    if len(body) > MAX_BODY:
        raise TooLarge(f"The body is over {MAX_BODY >> 20} MB. Lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE.")
    return body
