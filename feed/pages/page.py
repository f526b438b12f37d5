"""A page: a view for its first load, and the same rendering for its socket."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.template.loader import render_to_string
from django.utils.cache import add_never_cache_headers
from django_htmx.http import HttpResponseClientRedirect

from feed.access import Viewer
from lifecycle import clock
from lifecycle.core.text import storable

Context = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Visit:
    viewer: Viewer
    query: QueryDict
    zone: tzinfo
    now: datetime

    @classmethod
    def of(cls, viewer: Viewer, query: QueryDict, zone_name: str) -> "Visit":
        try:
            zone: tzinfo = ZoneInfo(zone_name)
        except (KeyError, ValueError, OSError):
            zone = UTC
        return cls(viewer, query, zone, clock.now())

    @classmethod
    def of_request(cls, request: HttpRequest) -> "Visit":
        return cls.of(Viewer.of_user(request.user), request.GET, request.COOKIES.get("zone", ""))

    def asks(self, name: str) -> str:
        return storable(self.query.get(name, "").strip()[:300])


@dataclass(frozen=True, slots=True)
class Page:
    name: str
    load: Callable[..., Context]
    rest: float = 0  # seconds between live updates, at least

    def __call__(self, request: HttpRequest, **path: int) -> HttpResponse:
        if not request.user.is_authenticated:
            sign_in = redirect_to_login(request.get_full_path())
            # htmx would follow a redirect itself, and swap a part of the sign-in page into this one.
            return HttpResponseClientRedirect(sign_in.url) if "HX-Request" in request.headers else sign_in
        visit = Visit.of_request(request)
        response = render(request, f"pages/{self.name}.html", self._context(visit, path, "pages/whole.html"))
        add_never_cache_headers(response)
        return response

    def update(self, visit: Visit, path: Mapping[str, int]) -> str:
        """The part of the page that changes, marked for htmx to swap in."""
        return render_to_string(f"pages/{self.name}.html", self._context(visit, path, "pages/update.html"))

    def _context(self, visit: Visit, path: Mapping[str, int], layout: str) -> Context:
        shared = {"layout": layout, "page": self.name, "viewer": visit.viewer, "now": visit.now, "zone": visit.zone}
        return shared | self.load(visit, **path)
