"""Which host names a request may use."""

from django.conf import settings
from django.http import HttpRequest, HttpResponsePermanentRedirect
from django.middleware import common


class CommonMiddleware(common.CommonMiddleware):
    def process_request(self, request: HttpRequest) -> HttpResponsePermanentRedirect | None:
        """Monitors ask each process by its own address, which no setting names. Their answers have no link."""
        if request.path.removeprefix(f"/{settings.URL_PREFIX}").removeprefix("/") in ("healthz", "metrics"):
            return None
        return super().process_request(request)
