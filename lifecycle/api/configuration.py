"""Settings and agents."""

from typing import Annotated, Any

from drf_spectacular.utils import extend_schema
from pydantic import BaseModel, ConfigDict, StringConstraints, create_model
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from lifecycle import channel_settings
from lifecycle.api.auth import ReadsOrAdministers
from lifecycle.api.errors import Problem
from lifecycle.api.parsing import body_of
from lifecycle.core.settings import ModelName, Settings, Short
from lifecycle.models import Agent

PathPart = Annotated[str, StringConstraints(max_length=255, pattern=r"^[^\x00]*$")]

_or_null: dict[str, Any] = {name: (f.rebuild_annotation() | None, None) for name, f in Settings.model_fields.items()}
SettingsChange = create_model("SettingsChange", __config__=ConfigDict(extra="forbid"), **_or_null)


class Level(BaseModel):
    platform: Annotated[PathPart, StringConstraints(max_length=40, to_lower=True)] = ""
    channel: PathPart = ""


class AgentChange(BaseModel):
    model_config = ConfigDict(extra="forbid")

    utility_model: ModelName | None = None
    utility_provider: Short | None = None


class AgentSettings(BaseModel):
    name: PathPart
    utility_model: str | None = None
    utility_provider: str | None = None


class SettingsView(APIView):
    permission_classes = (ReadsOrAdministers,)

    @extend_schema(responses={200: Settings, 400: Problem}, tags=["settings"])
    def get(self, request: Request, **path: str) -> Response:
        """The settings in force at this level, inherited ones included."""
        level = Level(**path)
        settings = channel_settings.settings_for(level.platform, level.channel)
        shown = settings.model_dump(mode="json")
        if chat := settings.activity_channel:
            shown["activity_channel"] = chat.model_dump(exclude_defaults=True)
        return Response(shown)

    @extend_schema(request=SettingsChange, responses={200: Settings, 400: Problem}, tags=["settings"])
    def patch(self, request: Request, **path: str) -> Response:
        """Override some settings at this level. `null` inherits again."""
        level = Level(**path)
        channel_settings.configure(level.platform, level.channel, body_of(request))
        return self.get(request, **path)


class AgentView(APIView):
    permission_classes = (ReadsOrAdministers,)

    @extend_schema(responses={200: AgentSettings, 400: Problem}, tags=["settings"])
    def get(self, request: Request, name: str) -> Response:
        """An agent's own utility model. With none, it uses the one in the settings."""
        shown = AgentSettings(name=name)
        if agent := Agent.objects.filter(name=name).first():
            shown.utility_model, shown.utility_provider = agent.utility_model or None, agent.utility_provider or None
        return Response(shown.model_dump())

    @extend_schema(request=AgentChange, responses={200: AgentSettings, 400: Problem}, tags=["settings"])
    def patch(self, request: Request, name: str) -> Response:
        """Set an agent's utility model, even before the agent is first seen."""
        changes = AgentChange.model_validate(body_of(request)).model_dump(exclude_unset=True)
        values = {field: value or "" for field, value in changes.items()}
        Agent.objects.update_or_create(name=AgentSettings(name=name).name, defaults=values)
        return self.get(request, name)
