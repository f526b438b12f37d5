"""Where Claude Code posts its hooks and its log."""

from collections.abc import Sequence
from functools import partial

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from lifecycle.api.auth import Ingests, token_of
from lifecycle.api.errors import Problem
from lifecycle.api.parsing import JSONParser, body_of
from lifecycle.core.events import Event
from lifecycle.ledger.entrance import States, ingest
from lifecycle.sources.claude_code import usage
from lifecycle.sources.claude_code.translation import Hook, Session, translate
from lifecycle.sources.claude_code.versions import EVENTS_SINCE


class HookParser(JSONParser):
    max_body = 64 << 20  # a hook carries the whole of a tool's result, images included


class HooksView(APIView):
    permission_classes = (Ingests,)
    parser_classes = (HookParser,)

    @extend_schema(request=Hook, responses={200: dict, 400: Problem, 413: Problem}, tags=["events"])
    def post(self, request: Request) -> Response:
        """For Claude Code's hooks alone. The answer is always empty, since any field of it could steer the agent."""
        body = body_of(request)
        if str(body.get("hook_event_name")) in EVENTS_SINCE:
            hook = Hook.model_validate(body)
            ingest(token_of(request), partial(_translate, hook), about_turn=hook.prompt_id)
        return Response({})


class LogsView(APIView):
    permission_classes = (Ingests,)

    @extend_schema(request=usage.ClaudeCodeLog, responses={200: dict, 400: Problem, 413: Problem}, tags=["events"])
    def post(self, request: Request) -> Response:
        """For Claude Code's OpenTelemetry log alone. Only the tokens and cost of its model calls are kept."""
        if calls := list(usage.ClaudeCodeLog.model_validate(body_of(request)).api_requests()):
            ingest(token_of(request), partial(_usage, calls))
        return Response({})


def _key(session_id: str) -> str:
    return f"claude-code {session_id}"


def _usage(calls: list[usage.ApiRequest], states: States) -> Sequence[Event]:
    sessions = {name: Session.model_validate(states.get(_key(name)) or {}) for name in {call.session for call in calls}}
    return [event for call in calls if (event := usage.translate(call, sessions[call.session]))]


def _translate(hook: Hook, states: States) -> Sequence[Event]:
    key = _key(hook.session_id)
    session = Session.model_validate(states.get(key) or {})
    events = translate(hook, session)
    states.update({key: session.model_dump(exclude_defaults=True)})
    return events


urlpatterns = [path("hooks", HooksView.as_view()), path("logs", LogsView.as_view())]
