"""Whether anybody would hear of an incident. No test is sent, because it could wake someone."""

from collections.abc import Iterator

from feed.alerts.models import AlertTarget
from lifecycle.findings import Finding


def targets() -> Iterator[Finding]:
    enabled = AlertTarget.objects.filter(enabled=True).order_by("pk")
    if not enabled:
        fix = "Add a target under Admin > Alerts, and send it a test."
        yield Finding("Alerts", "Nobody would be alerted to a dead agent or a lost answer.", fix, serious=False)
    for target in enabled:
        subject = f"Alert target {target.name or target.pk}"
        if target.last_error:
            fix = "Correct its URL under Admin > Alerts, and send it a test."
            yield Finding(subject, f"The last send failed. {target.last_error}", fix)
        else:
            yield Finding(subject, "It is on, and no send to it is failing.")
