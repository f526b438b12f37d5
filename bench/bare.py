"""The least that Django can do with an event: one view, no middleware, and one row committed to SQLite.

It runs on lasting threads and connections, since Django's own ASGI handler costs over twice as much.
BARE_DATABASE names its file, which `python -m bench.bare` creates.
"""

import json
import os

import django
from a2wsgi import WSGIMiddleware
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import connection, models, transaction
from django.http import JsonResponse
from django.urls import path

SQLITE = {
    "ENGINE": "django.db.backends.sqlite3",
    "NAME": os.environ["BARE_DATABASE"],
    "CONN_MAX_AGE": None,
    "OPTIONS": {"transaction_mode": "IMMEDIATE", "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL"},
}
settings.configure(DATABASES={"default": SQLITE}, ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], SECRET_KEY="bench")
django.setup()


class Row(models.Model):  # noqa: DJ008
    body = models.JSONField()

    class Meta:
        app_label = "bare"


def store(request):
    with transaction.atomic():
        Row.objects.create(body=json.loads(request.body))
    return JsonResponse({"accepted": 1}, status=202)


urlpatterns = [path("events", store)]
application = WSGIMiddleware(get_wsgi_application())

if __name__ == "__main__":
    with connection.schema_editor() as editor:
        editor.create_model(Row)
