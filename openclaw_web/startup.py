"""What every way into the product does first: its own command, an ASGI server, and the `celery` command."""

import os
import sys

import django
from django.apps import apps
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

# A service's file sets this variable to the exit status that its manager does not restart after.
BAD_CONFIG_STATUS = "OPENCLAW_WEB_BAD_CONFIG_STATUS"


def load_settings() -> None:
    """Load our settings, whichever the environment names, or exit with what is wrong in the configuration."""
    if not settings.configured:
        os.environ["DJANGO_SETTINGS_MODULE"] = "openclaw_web.settings"
        try:
            settings.INSTALLED_APPS  # noqa: B018
        except ImproperlyConfigured as error:
            print(f"openclaw-web: {error}", file=sys.stderr)
            sys.exit(int(os.environ.get(BAD_CONFIG_STATUS, 1)))


def load_django() -> None:
    load_settings()
    if not apps.ready:
        django.setup()
