"""The admin site's form for `forget`. It shows what it found, and erases only when that is confirmed."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse

from feed import forgetting
from feed.admin.settings_form import known_platforms
from feed.admin.site import site


def _platforms() -> list[tuple[str, str]]:
    return [*((name, name.capitalize()) for name in known_platforms()), (forgetting.NO_PLATFORM, "No chat")]


class PersonForm(forms.Form):
    platform = forms.ChoiceField(choices=_platforms)
    sender = forms.CharField(label="Sender’s id", max_length=255)


def forget_view(request: HttpRequest) -> HttpResponse:
    form = PersonForm(request.POST or request.GET or None)
    person = forgetting.Person.named(**form.cleaned_data) if form.is_valid() else None
    if person and request.method == "POST":
        messages.success(request, forgetting.forget(person).describe())
        return redirect("admin-forget")
    context = {
        "title": "Forget a person",
        "about": "To fill this in, click their name in History and then “Forget this person”.",
        "form": form,
        "found": person.describe() if person else "",
        "what_stays": forgetting.WHAT_STAYS,
    }
    return TemplateResponse(request, "admin/forget.html", site.each_context(request) | context)
