from typing import Any

from lifecycle.management.base import PlanCommand


class Command(PlanCommand):
    help = "Undo what `connect` changed."

    def handle(self, *args: Any, **options: Any) -> None:
        self.carry_out(lambda connector: connector.plan_disconnect(), options)
