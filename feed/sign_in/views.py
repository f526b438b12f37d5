from typing import Any

from django.contrib import auth, messages
from django.contrib.auth import views
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm, SetPasswordForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse_lazy
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from feed.sign_in import links


class SignIn(views.LoginView):
    template_name = "sign_in/form.html"
    redirect_authenticated_user = True

    def form_invalid(self, form: AuthenticationForm) -> HttpResponse:
        # django-axes leaves this mark. Its middleware, which would read it, need not run for every event.
        locked_out = getattr(self.request, "axes_locked_out", False)
        context = self.get_context_data(form=form, locked_out=locked_out)
        return self.render_to_response(context, status=429 if locked_out else 200)


@never_cache
@require_GET
def follow_link(request: HttpRequest) -> HttpResponse:
    if user := links.redeem(request.GET.get("token", "")):
        auth.login(request, user, "django.contrib.auth.backends.ModelBackend")
    elif not request.user.is_authenticated:
        messages.error(request, "That link has expired or was already used.")
    return redirect("now")


class ChangePassword(views.PasswordChangeView):
    template_name = "sign_in/password.html"
    success_url = reverse_lazy("now")

    def get_form_class(self) -> type[Any]:
        """Someone who came by a link has no old password to give."""
        return PasswordChangeForm if self.request.user.has_usable_password() else SetPasswordForm  # type: ignore[union-attr]

    def form_valid(self, form: Any) -> HttpResponse:
        messages.success(self.request, "Your password is saved.")
        return super().form_valid(form)
