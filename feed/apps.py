from importlib import import_module

from django.apps import AppConfig


class FeedConfig(AppConfig):
    name = "feed"

    def ready(self) -> None:
        for module in ("live.relay", "sign_in.deactivation"):  # each registers receivers
            import_module(f"feed.{module}")
