"""What can be done with a delivery or an incident from its page."""

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from feed.access import Viewer
from lifecycle import clock
from lifecycle.core.delivery import LOST
from lifecycle.ledger import health, incidents, routing, writing
from lifecycle.models import Incident


@require_POST
@login_required
def retry(request: HttpRequest, delivery_id: int) -> HttpResponse:
    delivery = get_object_or_404(_admin(request).deliveries(), pk=delivery_id)
    with writing(delivery.source_id, clock.now()) as ledger:
        queued = routing.retry(ledger, delivery.pk)
    if not queued:
        messages.warning(request, "There is nothing to retry: that message has arrived, or is already on its way.")
    return redirect("turn", delivery.turn_id) if delivery.turn_id else redirect("delivery", delivery.pk)


@require_POST
@login_required
def act_on_incident(request: HttpRequest, incident_id: int, action: str) -> HttpResponse:
    """Act on an incident and on the earlier ones with its cause. Later ones were not on the page."""
    incident = get_object_or_404(_admin(request).incidents(), pk=incident_id)
    seen = incidents.unresolved(cause=incident.cause, pk__lte=incident.pk)
    if action == "acknowledge":
        incidents.acknowledge(seen, clock.now())
    elif action == "handle":
        incidents.mark_handled(seen, clock.now())
    elif action == "retry":
        _retry_all(seen)
    elif action == "retire" and incident.source_id:
        _retire(request, incident.source_id)
    else:
        raise Http404
    back = request.POST.get("back")
    return redirect(back) if back in ("now", "incidents") else redirect("incident", incident.pk)


def _admin(request: HttpRequest) -> Viewer:
    viewer = Viewer.of_user(request.user)
    if not viewer.is_admin:
        raise PermissionDenied
    return viewer


def _retry_all(seen: QuerySet[Incident]) -> None:
    lost = seen.filter(delivery__phase__in=LOST).order_by("delivery").values_list("source", "delivery")
    for source_id, delivery_id in lost:
        with writing(source_id, clock.now()) as ledger:
            routing.retry(ledger, delivery_id)


def _retire(request: HttpRequest, source_id: int) -> None:
    with writing(source_id, clock.now()) as ledger:
        if ledger.source.down_since:
            health.retire(ledger)
            messages.success(request, f"{ledger.source} is retired. It comes back with its next event.")
        else:
            messages.warning(request, f"{ledger.source} is no longer down, so nothing changed.")


@never_cache
@login_required
def whole_text(request: HttpRequest, delivery_id: int) -> HttpResponse:
    """Return a message's whole text. Pages shorten a long one, and we may hold its only copy."""
    delivery = get_object_or_404(Viewer.of_user(request.user).deliveries(), pk=delivery_id)
    return HttpResponse(delivery.text, content_type="text/plain; charset=utf-8")
