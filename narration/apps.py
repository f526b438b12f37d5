from importlib import import_module

from django.apps import AppConfig


class NarrationConfig(AppConfig):
    name = "narration"

    def ready(self) -> None:
        for module in ("dispatch", "listener"):  # each registers tasks and a sweep
            import_module(f"narration.{module}")
