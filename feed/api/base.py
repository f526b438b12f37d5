from functools import cached_property

from rest_framework.views import APIView

from feed.access import Viewer
from feed.api.auth import Views, viewer_of


class ReadView(APIView):
    """For a `read` token, or for anyone signed in, who gets what was granted to them."""

    permission_classes = (Views,)

    @cached_property
    def viewer(self) -> Viewer:
        return viewer_of(self.request)
