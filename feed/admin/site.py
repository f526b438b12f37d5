"""Django's admin site behind our own sign-in, and what its pages have in common."""

from typing import Any

from django.contrib import admin, messages
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils.html import escape

from feed.access import Viewer
from feed.admin import resubmission

SECTIONS = (
    ("lifecycle_channel", "Channels", "What each chat shows, its deadlines and its activity channel."),
    ("lifecycle_agent", "Agents", "The utility model that narrates for each agent."),
    ("lifecycle_token", "Tokens", "What agents and scripts use to reach the API."),
    ("feed_alerttarget", "Alerts", "Phones, mailboxes and pagers that are told of incidents."),
    ("lifecycle_job", "Jobs", "How many failures of each job it takes to alert."),
    ("feed_webhook", "Webhooks", "Addresses that are told of each activity item."),
    ("auth_user", "Users", "Who may sign in, and which agents and channels they see."),
)


class Site(admin.AdminSite):
    site_title = site_header = "openclaw-web"
    index_title = "Admin"
    enable_nav_sidebar = False

    def has_permission(self, request: HttpRequest) -> bool:
        return Viewer.of_user(request.user).is_admin

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if request.user.is_authenticated and not self.has_permission(request):
            raise PermissionDenied
        return redirect_to_login(request.GET.get("next") or reverse("admin:index"))

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        sections = [(reverse(f"admin:{model}_changelist"), title, about) for model, title, about in SECTIONS]
        sections.append((reverse("admin-forget"), "Forget", "Erase what is held of one person."))
        return {**super().each_context(request), "page": "admin", "sections": sections}


site = Site()


class Section(admin.ModelAdmin):  # type: ignore[type-arg]
    about = when_empty = ""
    show_facets = admin.ShowFacets.NEVER
    list_per_page = 50
    actions = None
    empty_value_display = ""

    @property
    def list_url(self) -> str:
        return reverse(f"admin:{self.opts.app_label}_{self.opts.model_name}_changelist")

    def extra_button(self, row: Any) -> str:
        """The label of one more way to submit a row's form. It arrives as `_extra`."""
        return ""

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        title = str(self.opts.verbose_name_plural).capitalize()
        return super().changelist_view(request, {"title": title, "about": self.about, **(extra_context or {})})

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        try:
            return super().changeform_view(request, *args, **kwargs)
        except resubmission.AlreadySavedError:
            messages.warning(request, "That form was already saved, so nothing changed. A secret is shown only once.")
            return redirect(self.list_url)

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        form = super().get_form(request, obj, change=change, **kwargs)
        return type(form.__name__, (resubmission.SavesOnlyEdits, form), {}) if change else form

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        kwargs.setdefault("help_text", escape(db_field.help_text))  # Django takes it for HTML
        return super().formfield_for_dbfield(db_field, request, **kwargs)

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        resubmission.record_submission(request)
        super().save_related(request, form, formsets, change)

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        if row := kwargs.get("obj"):
            context.update(title=str(row), subtitle=None, extra_button=self.extra_button(row))
        context["show_save_and_add_another"] = context["show_save_and_continue"] = False
        return super().render_change_form(request, context, *args, **kwargs)

    def show_once(self, request: HttpRequest, title: str, secret: str, advice: str) -> HttpResponse:
        """Show a secret in the response itself. A message after a redirect would leave it in a cookie."""
        context = {"title": title, "secret": secret, "advice": advice, "back": self.list_url}
        return TemplateResponse(request, "admin/secret.html", self.admin_site.each_context(request) | context)
