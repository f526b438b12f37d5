from importlib import import_module

from django.apps import AppConfig
from django.utils.module_loading import autodiscover_modules


class ProjectConfig(AppConfig):
    name = "openclaw_web"

    def ready(self) -> None:
        import_module("openclaw_web.celery")
        autodiscover_modules("tasks")  # in every process, since these also hold receivers and periodic checks
