"""Tokens and webhooks. Each has a secret that is shown once."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import Prefetch
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.loader import render_to_string
from django.template.response import TemplateResponse
from django.urls import URLPattern, path

from feed.admin.settings_form import kinds_field
from feed.admin.site import Section
from feed.models import Webhook, WebhookAttempt, new_secret
from feed.pages import parts
from feed.pages.marks import Mark
from lifecycle import clock, db
from lifecycle.core.text import count
from lifecycle.models import Scope, Source, Token

CALLS_SHOWN = 15


class _Names(forms.CharField):
    """A list, typed with commas or spaces between."""

    def prepare_value(self, value: Any) -> Any:
        return ", ".join(map(str, value)) if isinstance(value, list) else value

    def to_python(self, value: Any) -> Any:
        return str(super().to_python(value)).replace(",", " ").split()

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool(self.to_python(self.prepare_value(initial)) != self.to_python(data))


class TokenForm(forms.ModelForm):  # type: ignore[type-arg]
    accounts = _Names(required=False, help_text="The bot accounts that it may post through. Empty for all.")
    channels = _Names(required=False, help_text="The ids of the channels that it may report on. Empty for all.")

    def clean(self) -> dict[str, Any] | None:
        limited = self.cleaned_data.get("accounts") or self.cleaned_data.get("channels")
        if limited and self.cleaned_data.get("scope", self.instance.scope) in (Scope.READ, Scope.ADMIN):
            raise forms.ValidationError("Only an ingest token can be limited. To limit a reader, add a user.")
        return super().clean()


class NewTokenForm(TokenForm):
    name = forms.CharField(max_length=100, help_text="The source that its events belong to, new or existing.")
    scope = forms.ChoiceField(
        choices=Scope.choices, help_text="Ingest posts events, read reads every turn, and admin may do all."
    )


class TokenAdmin(Section):
    about = "Only a hash of each is kept. Revoking one also closes its sockets."
    when_empty = "Connecting an agent makes its token. Add one here for a script or a monitor."
    list_display = ("source", "scope", "begins", "limits", "created", "state")
    list_select_related = ("source",)
    search_fields = ("source__name", "hint")
    ordering = ("-pk",)

    @admin.display(description="Token")
    def begins(self, token: Token) -> str:
        return f"{token.hint}…"

    @admin.display(description="Limited to")
    def limits(self, token: Token) -> str:
        sizes = {"account": len(token.accounts), "channel": len(token.channels)}
        return ", ".join(count(size, noun) for noun, size in sizes.items() if size)

    @admin.display(ordering="created_at")
    def created(self, token: Token) -> str:
        return parts.when(token.created_at)

    def state(self, token: Token) -> str:
        return parts.mark(Mark("Revoked", "idle", "barred") if token.revoked_at else Mark("Active", "good", "check"))

    def get_form(self, request: HttpRequest, obj: Token | None = None, change: bool = False, **kwargs: Any) -> Any:
        return super().get_form(request, obj, change, **{**kwargs, "form": TokenForm if obj else NewTokenForm})

    def get_fields(self, request: HttpRequest, obj: Token | None = None) -> Any:
        return (*(self.get_readonly_fields(request, obj) or ("name", "scope")), "accounts", "channels")

    def get_readonly_fields(self, request: HttpRequest, obj: Token | None = None) -> tuple[str, ...]:
        return ("scope", "created", "state") if obj else ()

    def has_delete_permission(self, request: HttpRequest, obj: Token | None = None) -> bool:
        return bool(obj and obj.revoked_at)

    def extra_button(self, row: Token) -> str:
        return "" if row.revoked_at else "Revoke…"

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        if not change:
            obj.source = Source.objects.get_or_create(name=form.cleaned_data["name"])[0]
            obj.secret = obj.generate()
        obj.save(update_fields=["accounts", "channels"] if change else None)

    def response_change(self, request: HttpRequest, obj: Token) -> HttpResponse:
        if "_extra" in request.POST:
            return redirect("admin:revoke_token", obj.pk)
        return super().response_change(request, obj)

    def get_urls(self) -> list[URLPattern]:
        revoke = path("<int:pk>/revoke/", self.admin_site.admin_view(self.revoke_view), name="revoke_token")
        return [revoke, *super().get_urls()]

    def revoke_view(self, request: HttpRequest, pk: int) -> HttpResponse:
        """Ask first, and revoke when the answer is posted."""
        token = get_object_or_404(Token, pk=pk)
        if request.method != "POST":
            context = self.admin_site.each_context(request) | {"title": f"Revoke the token “{token}”?"}
            return TemplateResponse(request, "admin/revoke.html", context)
        with db.transaction():
            token.revoked_at = token.revoked_at or clock.now()
            token.save(update_fields=["revoked_at"])
        messages.success(request, f"The token “{token}” is revoked.")
        return redirect(self.list_url)

    def response_add(self, request: HttpRequest, obj: Any, post_url_continue: str | None = None) -> HttpResponse:
        advice = "Send it in the Authorization header, after the word Bearer."
        return self.show_once(request, f"The new token for {obj.source}", obj.secret, advice)


class WebhookForm(forms.ModelForm):  # type: ignore[type-arg]
    kinds = kinds_field(help_text="Leave them all unticked to be told of everything.")


class WebhookAdmin(Section):
    about = "Each activity item is posted as signed JSON, and retried until it is taken."
    when_empty = "Add one to have another system told of failures, timeouts and lost answers."
    form = WebhookForm
    list_display = ("url", "told_of", "state")
    ordering = ("-pk",)

    def told_of(self, webhook: Webhook) -> str:
        return ", ".join(webhook.kinds) or "Everything"

    def state(self, webhook: Webhook) -> str:
        if not webhook.enabled:
            return parts.mark(Mark("Turned off after failures" if webhook.disabled_reason else "Off", "idle", "pause"))
        return parts.mark(Mark("Failing", "bad", "cross") if webhook.failing_since else Mark("On", "good", "check"))

    def recent_calls(self, webhook: Webhook) -> str:
        attempts = Prefetch("attempts", WebhookAttempt.objects.order_by("pk"))
        calls = webhook.calls.defer("body").prefetch_related(attempts).order_by("-item")[:CALLS_SHOWN]
        return render_to_string("admin/calls.html", {"calls": calls, "webhook": webhook})

    def get_readonly_fields(self, request: HttpRequest, obj: Webhook | None = None) -> tuple[str, ...]:
        return ("recent_calls",) if obj else ()

    def get_fields(self, request: HttpRequest, obj: Webhook | None = None) -> Any:
        return ("url", "kinds", "private_text", "enabled", *self.get_readonly_fields(request, obj))

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """List only the webhooks on the confirmation page, and not each of their calls."""
        return [str(webhook) for webhook in objs], {}, set(), []

    def extra_button(self, row: Webhook) -> str:
        return "Replace the secret"

    def save_model(self, request: HttpRequest, obj: Webhook, form: Any, change: bool) -> None:
        if "_extra" in request.POST:
            obj.secret = new_secret()
        obj.save()

    def response_add(self, request: HttpRequest, obj: Webhook, post_url_continue: str | None = None) -> HttpResponse:
        advice = "Give it to a Standard Webhooks library, to check that each call came from here."
        return self.show_once(request, "The webhook’s secret", obj.secret, advice)

    def response_change(self, request: HttpRequest, obj: Webhook) -> HttpResponse:
        return self.response_add(request, obj) if "_extra" in request.POST else super().response_change(request, obj)
