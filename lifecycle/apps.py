from importlib import import_module

from django.apps import AppConfig


class LifecycleConfig(AppConfig):
    name = "lifecycle"

    def ready(self) -> None:
        for module in ("watchdog", "retention"):  # each registers a sweep
            import_module(f"lifecycle.{module}")
