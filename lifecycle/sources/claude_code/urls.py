"""Where Claude Code posts its hooks."""

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from lifecycle import clock, ledger
from lifecycle.api.auth import Ingests, token_of
from lifecycle.api.errors import Problem
from lifecycle.api.parsing import JSONParser, body_of
from lifecycle.models import Memo
from lifecycle.sources.claude_code.translation import HOOKS, Hook, Session, translate


class HookParser(JSONParser):
    max_body = 64 << 20  # a hook carries the whole of a tool's result, images included


class HooksView(APIView):
    permission_classes = (Ingests,)
    parser_classes = (HookParser,)

    @extend_schema(request=Hook, responses={200: dict, 400: Problem, 413: Problem}, tags=["events"])
    def post(self, request: Request) -> Response:
        """For Claude Code's hooks alone. The answer is always empty, since any field of it could steer the agent."""
        body, source_id = body_of(request), token_of(request).source_id
        if body.get("hook_event_name") in HOOKS:
            hook = Hook.model_validate(body)
            with ledger.writing(source_id, clock.now()) as book:
                name = {"source_id": source_id, "key": f"claude-code {hook.session_id}"}
                memo = Memo.objects.filter(**name).first() or Memo(**name, value={})
                session = Session.model_validate(memo.value)
                book.record(translate(hook, session))
                memo.value, memo.updated_at = session.model_dump(exclude_defaults=True), book.now
                memo.save()
        return Response({})


urlpatterns = [path("hooks", HooksView.as_view())]
