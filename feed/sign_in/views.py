from typing import Any

from django.contrib import auth, messages
from django.contrib.auth import views
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm, SetPasswordForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse_lazy
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from feed.sign_in import links
from lifecycle import clock

# In a session that began with a link: until when a new password needs no old one.
_RESET_UNTIL = "password_reset_until"


class SignIn(views.LoginView):
    template_name = "sign_in/form.html"
    redirect_authenticated_user = True

    def form_invalid(self, form: AuthenticationForm) -> HttpResponse:
        # django-axes leaves this mark. Its middleware, which would read it, need not run for every event.
        locked_out = getattr(self.request, "axes_locked_out", False)
        context = self.get_context_data(form=form, locked_out=locked_out)
        return self.render_to_response(context, status=429 if locked_out else 200)


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def follow_link(request: HttpRequest) -> HttpResponse:
    """Show a button, and sign in when it is pressed. Chats and mail scanners fetch a link before its reader does."""
    secret = request.GET.get("token", "")
    if request.method != "POST":
        if user := links.user_of(secret):
            return render(request, "sign_in/link.html", {"name": user.get_username()})
    elif user := links.redeem(secret):
        auth.login(request, user, "django.contrib.auth.backends.ModelBackend")
        request.session[_RESET_UNTIL] = clock.now().timestamp() + links.MINUTES * 60
    if not request.user.is_authenticated:
        messages.error(request, "That link has expired or was already used.")
    return redirect("now")


class ChangePassword(views.PasswordChangeView):
    template_name = "sign_in/password.html"
    success_url = reverse_lazy("now")

    def get_form_class(self) -> type[Any]:
        """Ask for the old password, unless there is none or the user has just come by a link."""
        came_by_link = clock.now().timestamp() < self.request.session.get(_RESET_UNTIL, 0)
        if came_by_link or not self.request.user.has_usable_password():  # type: ignore[union-attr]
            return SetPasswordForm
        return PasswordChangeForm

    def form_valid(self, form: Any) -> HttpResponse:
        self.request.session.pop(_RESET_UNTIL, None)
        messages.success(self.request, "Your password is saved.")
        return super().form_valid(form)
