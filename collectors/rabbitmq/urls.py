"""RabbitMQ URLs. No error repeats any of one: an unescaped "/" in a password leaves parts of it in other fields."""

from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

FORM = "amqp://[USER:PASSWORD@]HOST[:PORT][/VHOST]"
MANAGEMENT_OFFSET = 10_000  # 5672 goes with 15672, and 5671 with 15671.


@dataclass(frozen=True)
class Location:
    secure: bool
    host: str
    port: int
    vhost: str
    user: str
    password: str = field(repr=False)

    @property
    def server(self) -> str:
        return f"{self._bracketed}:{self.port}"

    @property
    def address(self) -> str:
        return f"amqp{'s' * self.secure}://{self.server}/{'' if self.vhost == '/' else quote(self.vhost, safe='')}"

    @property
    def usual_management_url(self) -> str:
        port = self.port + MANAGEMENT_OFFSET if self.port + MANAGEMENT_OFFSET < 2**16 else 15672 - self.secure
        return f"http{'s' * self.secure}://{self._bracketed}:{port}"

    @property
    def _bracketed(self) -> str:
        return f"[{self.host}]" if ":" in self.host else self.host


def locate(url: str) -> Location:
    """Reads it as Celery does: no vhost, "/" and "//" all mean the default one, and the default user is guest."""
    if ";" in url and url.count("://") > 1:
        raise ValueError("That is a list of RabbitMQ URLs. Give one node of the cluster, or its load balancer.")
    try:
        parts = urlsplit(url)
        secure = parts.scheme == "amqps"
        port = parts.port or (5671 if secure else 5672)
        if "@" in parts.path + parts.query + parts.fragment:
            raise ValueError
        (parts.hostname or "").encode("idna")
    except ValueError:
        raise ValueError(
            "The RabbitMQ URL has a bad host or port. Write /, #, ? and @ in a password as %2F, %23, %3F and %40."
        ) from None
    if not parts.hostname or parts.fragment:
        raise ValueError(f"Write the RabbitMQ URL as {FORM}.")
    if parts.query:
        raise ValueError("The RabbitMQ URL has an option, after its “?”, that this kind of source does not have.")
    user, password = unquote(parts.username or "guest"), unquote(parts.password or "guest")
    return Location(secure, parts.hostname, port, unquote(parts.path[1:]) or "/", user, password)


def parse_management_url(text: str) -> str:
    """Takes an address copied from the management page, too."""
    if not text:
        return ""
    try:
        parts = urlsplit(text)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and "@" not in text
    except ValueError:
        valid = False
    if not valid:
        raise ValueError("Write it as https://HOST[:PORT], with no user or password: those of the source are used.")
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/api')}"
