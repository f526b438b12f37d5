from django.contrib.auth.models import User
from django.urls import path
from django.views.generic import RedirectView

from feed.admin import alerts, channels, integrations, users
from feed.admin.forget import forget_view
from feed.admin.site import site
from feed.alerts.models import AlertTarget
from feed.models import Webhook
from lifecycle.models import Agent, Channel, Job, Token

site.register(Channel, channels.ChannelAdmin)
site.register(Agent, channels.AgentAdmin)
site.register(Token, integrations.TokenAdmin)
site.register(AlertTarget, alerts.AlertTargetAdmin)
site.register(Job, alerts.JobAdmin)
site.register(Webhook, integrations.WebhookAdmin)
site.register(User, users.UserAdmin)

urlpatterns = [
    path("admin", RedirectView.as_view(pattern_name="admin:index")),
    path("admin/forget/", site.admin_view(forget_view), name="admin-forget"),
    path("admin/", site.urls),
]
