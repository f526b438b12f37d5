"""Turns a request's body and query into values that are safe to store."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import IO, Any, TypeVar

import pydantic
from drf_spectacular.utils import OpenApiParameter
from rest_framework import exceptions
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.parsers import BaseParser
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request

from lifecycle.core.text import storable

MAX_BODY = 8 << 20

Model = TypeVar("Model", bound=pydantic.BaseModel)

# A JSON escape for NUL or half a surrogate pair. The first two branches step over escapes that only look like one.
_UNSTORABLE_ESCAPE = re.compile(rb"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..|\\u0000)", re.IGNORECASE)


class TooLarge(exceptions.APIException):
    status_code = 413


class JSONParser(BaseParser):
    media_type = "*/*"  # JSON is all that we take, and curl calls it a form unless told otherwise
    max_body = MAX_BODY

    def parse(
        self, stream: IO[bytes], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> Any:
        body = stream.read(self.max_body + 1)
        if len(body) > self.max_body:
            raise TooLarge(f"The body is over {self.max_body >> 20} MB. Send it in smaller batches.")
        if b"\\u" in body:
            body = _UNSTORABLE_ESCAPE.sub(lambda found: rb"\ufffd" if found[1] else found[0], body)
        try:
            return json.loads(body.decode("utf-8-sig"))
        except (ValueError, RecursionError) as error:
            raise exceptions.ParseError(f"The body is not valid JSON: {error}") from None


class QuickNegotiation(DefaultContentNegotiation):
    """Each view has one parser and one renderer, so the usual headers need not be parsed."""

    def select_parser(self, request: Request, parsers: Iterable[BaseParser]) -> BaseParser:
        return next(iter(parsers))

    def select_renderer(
        self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: str | None = None
    ) -> tuple[BaseRenderer, str]:
        if request.META.get("HTTP_ACCEPT", "*/*") in ("*/*", "application/json"):
            renderer = next(iter(renderers))
            return renderer, renderer.media_type
        return super().select_renderer(request, renderers, format_suffix)


def body_of(request: Request) -> dict[str, Any]:
    if not isinstance(request.data, dict):
        raise exceptions.ParseError("The body must be a JSON object.")
    return request.data


def query_of(request: Request, model: type[Model]) -> Model:
    """An empty parameter counts as absent."""
    return model.model_validate({name: storable(value) for name, value in request.query_params.dict().items() if value})


def parameters(query: type[pydantic.BaseModel]) -> list[OpenApiParameter]:
    """A query's fields, for the schema. An optional one is left out, and never null."""
    schema, described = query.model_json_schema(), []
    for name, field in schema["properties"].items():
        shape = dict(field.get("anyOf", [field])[0])
        shape = schema["$defs"][shape["$ref"].rpartition("/")[2]] if "$ref" in shape else shape
        is_required = name in schema.get("required", ())
        described.append(OpenApiParameter(name, shape, required=is_required, description=field.get("description", "")))
    return described
