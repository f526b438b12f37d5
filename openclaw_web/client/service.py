"""One HTTP request to the service."""

from contextlib import closing
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlsplit


@dataclass(frozen=True, slots=True)
class Service:
    url: str
    token: str = field(repr=False)

    def request(self, path: str, body: bytes | None, seconds: float) -> tuple[int, str]:
        """The status and the text. Status 0 stands for no answer, and its text says why."""
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        try:
            address = urlsplit(self.url)
            connect = {"http": HTTPConnection, "https": HTTPSConnection}[address.scheme]
            path = f"{address.path.rstrip('/').removesuffix('/api/v1')}/api/v1{path}"
            with closing(connect(address.netloc, timeout=seconds)) as connection:
                connection.request("GET" if body is None else "POST", path, body, headers)
                response = connection.getresponse()
                return response.status, response.read().decode(errors="replace")
        except OSError as error:
            return 0, str(error)
        except Exception as error:  # its message might quote the token
            return 0, f"{type(error).__name__}. Check the URL, with its http://, and the token."
