"""Channels and agents. Both appear by themselves when first seen."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse

from feed.admin import settings_form
from feed.admin.site import Section
from lifecycle import channel_settings, db, environment
from lifecycle.core.text import clip
from lifecycle.models import Agent, Channel
from narration.models import Narration
from narration.narrator.client import UtilityModel

# An agent's last request to its utility model is looked for among this many.
RECENT_NARRATIONS = 200


class ChannelAdmin(Section):
    about = "A channel inherits from its platform, and that from the defaults. Each appears here when it is first seen."
    form = settings_form.LevelForm
    list_display = ("level", "platform_name", "key", "set_here")
    search_fields = ("name", "key", "platform")
    ordering = ("platform", "name", "key")

    @admin.display(description="Level")
    def level(self, row: Channel) -> str:
        return row.level_name

    @admin.display(description="Platform")
    def platform_name(self, row: Channel) -> str:
        return row.platform.capitalize()

    @admin.display(description="Set here")
    def set_here(self, row: Channel) -> str:
        return clip(", ".join(f"{name}: {settings_form.describe(value)}" for name, value in row.overrides.items()), 120)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        """The defaults and each platform are listed even before anything is set on them."""
        platforms = {"", *settings_form.known_platforms()}
        if missing := platforms - set(Channel.objects.filter(key="").values_list("platform", flat=True)):
            with db.transaction():
                Channel.objects.bulk_create([Channel(platform=name) for name in missing], ignore_conflicts=True)
        return super().changelist_view(request, extra_context)

    def get_fieldsets(self, request: HttpRequest, obj: Channel | None = None) -> Any:
        identity: tuple[str, ...] = ("platform", "key", "name")
        if obj:
            identity = ("name",) if obj.key else ()
        groups = [(None, identity), *settings_form.GROUPS.items()]
        return [(title, {"fields": names}) for title, names in groups if names]

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("obj"):
            context["about"] = "A field left empty inherits. Changes apply at once, to open turns too."
        return super().render_change_form(request, context, *args, **kwargs)

    def has_delete_permission(self, request: HttpRequest, obj: Channel | None = None) -> bool:
        """Keep a thread, which needs its row to inherit grants and settings, and keep the known platforms."""
        if obj is None:
            return True
        if obj.key:
            return not obj.parent
        return obj.platform not in ("", *settings_form.known_platforms())

    def save_model(self, request: HttpRequest, obj: Channel, form: Any, change: bool) -> None:
        if "name" in form.changed_data:
            obj.name_is_typed = bool(obj.name)
        if not change or "name" in form.changed_data:
            obj.save(update_fields=["name", "name_is_typed"] if change else None)
        channel_settings.configure(obj.platform, obj.key, form.changes)


class AgentAdmin(Section):
    about = "An agent is narrated only by a model named here or in a channel’s settings, never by its own."
    when_empty = "Each appears here with its first request, or you can add one ahead of that."
    list_display = ("name", "narrated_by", "address", "last_request")
    search_fields = ("name",)
    ordering = ("name",)

    @admin.display(description="Utility model")
    def narrated_by(self, agent: Agent) -> str:
        return agent.utility_model or "Uses the channel’s model, if any"

    @admin.display(description="Address")
    def address(self, agent: Agent) -> str:
        if not agent.utility_model:
            return ""
        variable = UtilityModel(agent.utility_model, agent.utility_provider).url_variable
        return variable if environment.get(variable) else f"⚠️ {variable} is not set"

    @admin.display(description="Last request to the model")
    def last_request(self, agent: Agent) -> str:
        recent = Narration.objects.order_by("-pk").values("pk")[:RECENT_NARRATIONS]
        for narration in Narration.objects.filter(pk__in=recent, turn__agent=agent.name).order_by("-pk"):
            if (problem := narration.narrator.problem) is not None:
                return f"⚠️ Failed: {problem}" if problem else "Answered"
        return ""

    def get_readonly_fields(self, request: HttpRequest, obj: Agent | None = None) -> tuple[str, ...]:
        return ("name",) if obj else ()  # turns refer to it

    def get_fields(self, request: HttpRequest, obj: Agent | None = None) -> Any:
        return ("name", "utility_model", "utility_provider")
