"""What drf-spectacular needs to describe this API exactly. Views state their successes; the errors are added here."""

import re
from typing import Any

from django.conf import settings
from drf_spectacular import openapi
from drf_spectacular.contrib.pydantic import PydanticExtension
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.plumbing import ResolvedComponent
from drf_spectacular.utils import Direction
from rest_framework.permissions import SAFE_METHODS

from lifecycle.api.errors import Problem

_ERRORS = {
    "400": "The request is invalid. `detail` names the field.",
    "401": "The token is missing, unknown or revoked.",
    "403": "The token has the wrong scope, or may not use this chat.",
    "404": "There is no such thing, or it is not yours to see.",
    "413": "The body is too large.",
    "503": "The database is unreachable. Try again.",
}


class AutoSchema(openapi.AutoSchema):
    def get_operation_id(self) -> str:
        """The three levels of settings share a view, and differ only in their parameters."""
        levels = re.findall(r"\{(\w+)\}", self.path) if "/settings/" in self.path else []
        return "_for_".join([super().get_operation_id(), *levels[-1:]])

    def get_auth(self) -> list[dict[str, Any]]:
        return [way for way in super().get_auth() if self.method in SAFE_METHODS or "login" not in way]

    def get_operation(self, path: str, path_regex: str, *args: Any, **kwargs: Any) -> dict[str, Any] | None:
        typed = re.sub(r"<(\w+)>", r"<str:\1>", path_regex)  # as Django reads it
        if not (operation := super().get_operation(path, typed, *args, **kwargs)):
            return None
        has_body = "requestBody" in operation
        if has_body:
            operation["requestBody"]["required"] = True
            operation["requestBody"]["content"] = {"application/json": operation["requestBody"]["content"]["*/*"]}
        applies = {"400": has_body or "parameters" in operation, "404": "{" in self.path, "413": has_body}
        content = {"application/json": {"schema": self.resolve_serializer(Problem, "response").ref}}  # type: ignore[arg-type]
        for status, meaning in _ERRORS.items():
            if applies.get(status, True):
                operation["responses"][status] = {"description": meaning, "content": content}
        return operation


class Pydantic(PydanticExtension):  # type: ignore[no-untyped-call]
    """The stock extension describes a request as it would be written back out, which leaves out a tool's `args`."""

    priority = 1

    def map_serializer(self, auto_schema: openapi.AutoSchema, direction: Direction) -> Any:
        mode = "validation" if direction == "request" else "serialization"
        schema = self.target.model_json_schema(ref_template="#/components/schemas/{model}", mode=mode)
        for name, part in schema.pop("$defs", {}).items():
            component = ResolvedComponent(name, ResolvedComponent.SCHEMA, part, name)  # type: ignore[no-untyped-call]
            auto_schema.registry.register_on_missing(component)
        return schema


class Bearer(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = "lifecycle.api.auth.BearerAuthentication"
    name = "token"

    def get_security_definition(self, auto_schema: openapi.AutoSchema) -> dict[str, Any]:
        return {"type": "http", "scheme": "bearer", "description": "From `openclaw-web token NAME --scope SCOPE`."}


class Login(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = "feed.api.auth.LoginAuthentication"
    name = "login"

    def get_security_definition(self, auto_schema: openapi.AutoSchema) -> dict[str, Any]:
        return {"type": "apiKey", "in": "cookie", "name": settings.SESSION_COOKIE_NAME}
