"""Users, and what each has been granted."""

from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.admin.widgets import AutocompleteSelect
from django.contrib.auth import admin as auth_admin
from django.contrib.auth import forms as auth_forms
from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html

from feed.admin.site import Section
from feed.models import Grant
from feed.pages import parts
from feed.sign_in import links

_WORDING = {
    "username": ("Username", ""),
    "usable_password": ("Use a password", "Without one, you get a one-time link to pass on, and they set their own."),
    "is_active": ("Active", "Turning this off signs them out everywhere, and ends their unused links."),
    "is_superuser": ("Admin", "Sees everything, and may change everything. Needs no grants."),
}


class GrantFormSet(forms.BaseInlineFormSet):  # type: ignore[type-arg]
    def clean(self) -> None:
        if any("id" in form.errors for form in self.initial_forms):  # a hidden field, whose error is not shown
            raise forms.ValidationError("One of these grants was deleted meanwhile. Open this user again.")
        super().clean()


class GrantInline(admin.TabularInline):  # type: ignore[type-arg]
    model = Grant
    formset = GrantFormSet
    extra = 1
    verbose_name_plural = "Grants: an agent, a channel, or one agent in one channel"

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        # With its initial values in the page, a row that was not edited is not saved over someone else's change.
        options = {"help_text": "", "show_hidden_initial": True}
        if db_field.name == "agent":
            return db_field.formfield(empty_label="Not chosen", **options)
        if db_field.name == "channel":  # a search box, since there can be thousands
            widget = AutocompleteSelect(db_field, self.admin_site)
            return db_field.formfield(widget=widget, **options)
        return super().formfield_for_dbfield(db_field, request, **kwargs)


class UserForm(auth_forms.UserChangeForm):  # type: ignore[type-arg]
    password = None  # type: ignore[assignment]  # Django's field shows the hash


class PasswordForm(auth_forms.AdminPasswordChangeForm):  # type: ignore[type-arg]
    usable_password_help_text = "Without a password, they sign in by a one-time link."


class UserAdmin(Section, auth_admin.UserAdmin):  # type: ignore[type-arg]
    about = "An admin sees everything. Anyone else sees only the agents and channels granted to them."
    list_display = ("username", "sees", "signed_in")
    list_filter = filter_horizontal = ()
    search_fields = ("username",)
    fieldsets = ((None, {"fields": ("username", "has_password", "is_active", "is_superuser")}),)
    add_fieldsets = ((None, {"fields": ("username", "is_superuser", "usable_password", "password1", "password2")}),)
    readonly_fields = ("has_password",)
    inlines = (GrantInline,)
    form, change_password_form = UserForm, PasswordForm

    @admin.display(description="Password")
    def has_password(self, user: User) -> str:
        state, action = ("Set", "Change it") if user.has_usable_password() else ("None", "Set one")
        return format_html('{}. <a href="../password/">{}</a>', state, action)

    def sees(self, user: User) -> str:
        if not user.is_active:
            return "Nothing (deactivated)"
        return "Everything (admin)" if user.is_superuser else "; ".join(map(str, user.grants.all())) or "Nothing yet"

    @admin.display(description="Last signed in", ordering="last_login")
    def signed_in(self, user: User) -> str:
        return parts.when(user.last_login) if user.last_login else "Never"

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        return User.objects.prefetch_related("grants__agent", "grants__channel").order_by("username")

    def get_form(self, request: HttpRequest, obj: User | None = None, *args: Any, **kwargs: Any) -> Any:
        form = super().get_form(request, obj, **kwargs)
        for name in _WORDING.keys() & form.base_fields.keys():
            field = form.base_fields[name]
            field.label, field.help_text = _WORDING[name]
            field.disabled = name.startswith("is_") and obj == request.user  # or they could lock themselves out
        return form

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        return {"usable_password": "false"}

    def has_delete_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return obj != request.user

    def extra_button(self, row: User) -> str:
        return "Save and make a sign-in link" if row.is_active else ""

    def response_add(self, request: HttpRequest, obj: User, post_url_continue: str | None = None) -> HttpResponse:
        return super().response_add(request, obj) if obj.has_usable_password() else self._link(request, obj)

    def response_change(self, request: HttpRequest, obj: User) -> HttpResponse:
        if "_extra" in request.POST and obj.is_active:
            return self._link(request, obj)
        return super().response_change(request, obj)

    def _link(self, request: HttpRequest, user: User) -> HttpResponse:
        advice = f"It works once, within {links.MINUTES} minutes. They can then set a password."
        return self.show_once(request, f"A sign-in link for {user}", links.link_for(user), advice)
