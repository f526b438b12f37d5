"""Users, and what each has been granted."""

from typing import Any

from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from feed.admin.settings_form import level_name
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


class GrantInline(admin.TabularInline):  # type: ignore[type-arg]
    model = Grant
    extra = 1

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.name not in ("agent", "channel"):
            return super().formfield_for_dbfield(db_field, request, **kwargs)
        field = db_field.formfield(empty_label=f"Any {db_field.name}", help_text="")
        if db_field.name == "channel":
            field.queryset = field.queryset.order_by("platform", "name", "key")
            field.label_from_instance = lambda row: f"{row} ({row.platform})" if row.key else level_name(row)
        return field


class UserAdmin(Section, auth_admin.UserAdmin):  # type: ignore[type-arg]
    about = "An admin sees everything. Anyone else sees only the agents and channels granted to them."
    list_display = ("username", "sees", "signed_in")
    list_filter = filter_horizontal = ()
    search_fields = ("username",)
    fieldsets = ((None, {"fields": ("username", "password", "is_active", "is_superuser")}),)
    add_fieldsets = ((None, {"fields": ("username", "is_superuser", "usable_password", "password1", "password2")}),)
    inlines = (GrantInline,)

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
