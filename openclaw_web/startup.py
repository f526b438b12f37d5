"""What every way into the product does first: its own command, an ASGI server, and the `celery` command."""

import os
import sys

import django
from django.apps import apps
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured


def load_settings() -> None:
    """Load our settings, whichever the environment names, or exit with what is wrong in the configuration."""
    if not settings.configured:
        os.environ["DJANGO_SETTINGS_MODULE"] = "openclaw_web.settings"
        try:
            settings.INSTALLED_APPS  # noqa: B018
        except ImproperlyConfigured as error:
            sys.exit(f"openclaw-web: {error}")


def load_django() -> None:
    load_settings()
    if not apps.ready:
        django.setup()
