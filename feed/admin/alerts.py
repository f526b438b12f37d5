"""Where alerts go, and how many failures of a job it takes."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string

from feed.access import Viewer
from feed.admin.settings_form import kinds_field
from feed.admin.site import Section
from feed.alerts import client, planning, sender
from feed.alerts.models import DEFAULT_KINDS, AlertTarget
from feed.pages import parts
from feed.pages.marks import Mark
from lifecycle import db
from lifecycle.core.states import IncidentKind
from lifecycle.core.text import count
from lifecycle.models import Job

ALERTS_SHOWN = 15
TEST_BUTTON = "Send a test"


class AlertTargetForm(forms.ModelForm):  # type: ignore[type-arg]
    # Not the model's own field, whose stored value would be written into the page.
    address = forms.CharField(
        label="URL",
        widget=forms.PasswordInput({"autocomplete": "new-password", "class": "vTextField"}),
        help_text='An <a href="https://github.com/caronc/apprise#supported-notifications">Apprise URL</a>, '
        "such as ntfys://ntfy.sh/TOPIC or mailtos://USER:PASSWORD@example.com.",
    )
    kinds = kinds_field(IncidentKind, help_text=f"Leave them all unticked for {DEFAULT_KINDS}.")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk:
            self.fields["address"].required = False
            self.fields["address"].widget.attrs["placeholder"] = self.instance.masked_url
            self.fields["address"].help_text = "Leave it empty to keep the stored one."

    def clean_address(self) -> str:
        try:
            return client.checked_url(self.cleaned_data["address"]) if self.cleaned_data["address"] else ""
        except ValueError as error:
            raise forms.ValidationError(f"This {error}.") from None


class AlertTargetAdmin(Section):
    about = "Phones, mailboxes and pagers that are told of incidents."
    when_empty = "Nobody is alerted yet. Add a target to hear of a dead agent or a lost answer."
    form = AlertTargetForm
    list_display = ("target", "told_of", "digest", "state")
    ordering = ("-pk",)

    def target(self, target: AlertTarget) -> str:
        return str(target)

    def told_of(self, target: AlertTarget) -> str:
        return ", ".join(target.kinds) or "What needs a person now"

    def state(self, target: AlertTarget) -> str:
        if not target.enabled:
            return parts.mark(Mark("Off", "idle", "pause"))
        return parts.mark(Mark("Failing", "bad", "cross") if target.last_error else Mark("On", "good", "check"))

    def recent_alerts(self, target: AlertTarget) -> str:
        alerts = target.alerts.defer("body").order_by("-pk")[:ALERTS_SHOWN]
        return render_to_string("admin/alerts.html", {"alerts": alerts, "target": target})

    def get_readonly_fields(self, request: HttpRequest, obj: AlertTarget | None = None) -> tuple[str, ...]:
        return ("recent_alerts",) if obj else ()

    def get_fields(self, request: HttpRequest, obj: AlertTarget | None = None) -> Any:
        editable = ("name", "address", "kinds", "quotes", "digest", "digest_hour", "time_zone", "enabled")
        return (*editable, *self.get_readonly_fields(request, obj))

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Without listing every alert that goes with it."""
        return [str(target) for target in objs], {}, set(), []

    def extra_button(self, row: AlertTarget) -> str:
        return TEST_BUTTON

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        return super().add_view(request, form_url, {"extra_button": TEST_BUTTON})

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        """The test is sent once the form's transaction is over, because it can take many seconds."""
        if request.method == "POST":
            client.load_library()
        response = super().changeform_view(request, *args, **kwargs)
        if target := getattr(response, "target_to_test", None):
            if error := sender.send_test(target):
                messages.error(request, f"The target is saved, but the test failed. {error}")
            else:
                messages.success(request, "The target is saved, and its service took the test message.")
        return response

    def save_model(self, request: HttpRequest, obj: AlertTarget, form: Any, change: bool) -> None:
        db.lock(planning.LOCK)
        obj.url = form.cleaned_data["address"] or obj.url
        obj.save()

    def response_add(self, request: HttpRequest, obj: AlertTarget, post_url_continue: Any = None) -> HttpResponse:
        return _to_test(obj) if "_extra" in request.POST else super().response_add(request, obj, post_url_continue)

    def response_change(self, request: HttpRequest, obj: AlertTarget) -> HttpResponse:
        return _to_test(obj) if "_extra" in request.POST else super().response_change(request, obj)


def _to_test(target: AlertTarget) -> HttpResponse:
    response: Any = redirect("admin:feed_alerttarget_change", target.pk)
    response.target_to_test = target
    return response  # type: ignore[no-any-return]


class JobAdmin(Section):
    about = "Each job's schedule comes from its agent. Here you choose when its failures are worth an alert."
    when_empty = "A job appears once its agent has announced it."
    list_display = ("name", "source", "threshold")
    fields = ("alert_after",)
    search_fields = ("name",)
    ordering = ("name",)

    @admin.display(ordering="alert_after")
    def threshold(self, job: Job) -> str:
        return f"Alert after {count(job.alert_after, 'failure')}"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Job]:
        return Viewer.of_user(request.user).jobs().select_related("source").order_by("name")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Job | None = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: Job, form: Any, change: bool) -> None:
        db.lock(f"source {obj.source_id}")
        obj.save(update_fields=["alert_after"])
