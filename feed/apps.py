from importlib import import_module

from django.apps import AppConfig


class FeedConfig(AppConfig):
    name = "feed"

    def ready(self) -> None:
        for module in (
            "activity_channel.posting",
            "live.relay",
            "sign_in.deactivation",
            "webhooks.calls",
        ):  # each registers receivers, tasks or sweeps
            import_module(f"feed.{module}")
