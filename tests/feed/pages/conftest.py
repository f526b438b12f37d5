import html
import re

import pytest
from django.contrib.auth.models import User
from django.test import Client

from feed.models import Grant
from lifecycle.models import Agent, Channel


class Visitor(Client):
    def read(self, path, **query):
        """The words on a page."""
        response = self.get(path, query)
        assert response.status_code == 200, path
        content = re.search(r"<main.*</main>", response.text, re.DOTALL)[0]
        return html.unescape(" ".join(re.sub(r"<[^>]*>", " ", content).split()))


@pytest.fixture
def visitor(world):
    def sign_in(name="reader", *, admin=False, agent=None, channel=None):
        client = Visitor()
        client.user = User.objects.create_user(name, is_superuser=admin)
        client.force_login(client.user, "django.contrib.auth.backends.ModelBackend")
        if agent or channel:
            agent, channel = agent and Agent.objects.get(name=agent), channel and Channel.objects.get(key=channel)
            Grant.objects.create(user=client.user, agent=agent, channel=channel)
        return client

    return sign_in


@pytest.fixture
def boss(visitor):
    return visitor("boss", admin=True)
