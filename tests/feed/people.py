"""Users, as the dashboard's admin would make them."""

import httpx
from django.conf import settings
from django.contrib.auth.models import User
from django.core.handlers.wsgi import WSGIHandler
from django.test import Client

from feed.models import Grant
from lifecycle.models import Agent, Channel
from tests.rig.agent import key


class Person:
    """Signed in, with `api` as their browser."""

    def __init__(self, admin=False):
        self.user = User.objects.create(username=key(), is_superuser=admin, is_staff=admin)
        self.browser = Client()
        self.browser.force_login(self.user, "django.contrib.auth.backends.ModelBackend")
        self.cookie = f"{settings.SESSION_COOKIE_NAME}={self.browser.cookies[settings.SESSION_COOKIE_NAME].value}"
        self.api = anonymous(Cookie=self.cookie)

    def grant(self, agent=None, channel=None):
        agent = agent and Agent.objects.get_or_create(name=agent)[0]
        channel = None if channel is None else Channel.objects.get_or_create(platform="discord", key=channel)[0]
        Grant.objects.create(user=self.user, agent=agent, channel=channel)
        return self


def anonymous(**headers):
    transport = httpx.WSGITransport(WSGIHandler())
    return httpx.Client(transport=transport, base_url="http://127.0.0.1/api/v1", headers=headers)
