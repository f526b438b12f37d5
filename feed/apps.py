from importlib import import_module

from django.apps import AppConfig


class FeedConfig(AppConfig):
    name = "feed"

    def ready(self) -> None:
        for module in ("live.relay",):  # each registers receivers, tasks or sweeps
            import_module(f"feed.{module}")
