from importlib import import_module

from django.apps import AppConfig


class ProjectConfig(AppConfig):
    name = "openclaw_web"

    def ready(self) -> None:
        import_module("openclaw_web.celery")
