from typing import Any

from django.core.management import BaseCommand, CommandError

from lifecycle.core.text import count
from openclaw_web.doctor import examine
from openclaw_web.logs import without_secrets


class Command(BaseCommand):
    help = "Check the database, the queue, the bots, the utility models and the agents, and name each fault's fix."
    requires_system_checks = ()

    def handle(self, *args: Any, **options: Any) -> None:
        faults = warnings = 0
        for finding in examine():
            if not finding.fix:
                mark = self.style.SUCCESS("ok  ")
            elif finding.serious:
                mark, faults = self.style.ERROR("FAIL"), faults + 1
            else:
                mark, warnings = self.style.WARNING("warn"), warnings + 1
            self.stdout.write(f"{mark}  {finding.subject}: {without_secrets(finding.detail)}")
            if finding.fix:
                self.stdout.write(f"      Fix: {without_secrets(finding.fix)}")
            self.stdout.flush()
        if faults:
            raise CommandError(f"{count(faults, 'fault')} to fix.")
        self.stdout.write(f"\nNo faults, {count(warnings, 'warning')}." if warnings else "\nAll is well.")
