"""What can be done with a delivery from its page."""

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from feed.access import Viewer
from lifecycle import clock
from lifecycle.ledger import routing, writing


@require_POST
@login_required
def retry(request: HttpRequest, delivery_id: int) -> HttpResponse:
    viewer = Viewer.of_user(request.user)
    if not viewer.is_admin:
        raise PermissionDenied
    delivery = get_object_or_404(viewer.deliveries(), pk=delivery_id)
    with writing(delivery.source_id, clock.now()) as ledger:
        queued = routing.retry(ledger, delivery.pk)
    if not queued:
        messages.warning(request, "There is nothing to retry: that message has arrived, or is already on its way.")
    return redirect("turn", delivery.turn_id) if delivery.turn_id else redirect("delivery", delivery.pk)


@never_cache
@login_required
def whole_text(request: HttpRequest, delivery_id: int) -> HttpResponse:
    """Pages cut a long message short, and this may be its only copy."""
    delivery = get_object_or_404(Viewer.of_user(request.user).deliveries(), pk=delivery_id)
    return HttpResponse(delivery.text, content_type="text/plain; charset=utf-8")
