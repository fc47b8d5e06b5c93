"""The database, and the Redis that joins several processes."""

import os
from typing import Any
from urllib.parse import parse_qs, urlsplit

from django.core.exceptions import ImproperlyConfigured

from dashboard.settings.base import DATA_DIR, INSTALLATION, SECRET_IS_GENERATED, setting

NETWORK_SECONDS = 5  # How long our own database or Redis may take to answer a connection.
_ESCAPING = "Percent-encode the password's symbols: %2F for /, %40 for @."


def _ignore_variables(prefix: str) -> None:
    """libpq and Celery read their own from the environment, where they are meant for the user's app."""
    for name in [name for name in os.environ if name.startswith(prefix)]:
        del os.environ[name]


def _postgresql(url: str) -> dict[str, Any]:
    from psycopg import ProgrammingError, conninfo  # Only here, as it costs 15 MB.

    try:
        options = conninfo.conninfo_to_dict(url) if url.startswith(("postgres://", "postgresql://")) else {}
    except ProgrammingError:  # Which may quote the password.
        options = {}
    # After a bare / or @, the rest of a password would be taken for a name, looked up, and quoted in errors.
    if not (name := options.pop("dbname", None)) or "@" in f"{name}{options.get('host')}{options.get('port')}":
        raise ImproperlyConfigured(
            f"Write QUEUEWATCH_DATABASE_URL as postgresql://USER:PASSWORD@HOST[:PORT]/DATABASE. {_ESCAPING}"
        )
    _ignore_variables("PG")
    timeouts = {"connect_timeout": NETWORK_SECONDS, "keepalives_idle": 10, "tcp_user_timeout": 20_000}
    return {
        "ENGINE": "dashboard.database.postgresql",
        "NAME": name,
        # After a failover, a connection that reached the standby would stay in the pool, and never write.
        "OPTIONS": {"application_name": "queuewatch", "target_session_attrs": "primary", **timeouts, **options},
        "DISABLE_SERVER_SIDE_CURSORS": True,
    }


SQLITE: dict[str, Any] = {
    "ENGINE": "dashboard.database.sqlite",
    "NAME": DATA_DIR / "queuewatch.sqlite3",
    "OPTIONS": {
        # FULL, because a message is deleted from its broker on the strength of a commit here. The limit gives back
        # the disk that one big transaction took.
        "init_command": "PRAGMA page_size=16384; PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;"
        " PRAGMA secure_delete=FAST; PRAGMA journal_size_limit=16000000",
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
    },
}
DATABASE_URL = setting("DATABASE_URL")
DATABASES = {"default": _postgresql(DATABASE_URL) if DATABASE_URL else SQLITE}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

REDIS_URL = setting("REDIS_URL")  # With one, Queuewatch is scaled out.
CHANNEL_LAYERS: dict[str, Any] = {"default": {"BACKEND": "channels.layers.InMemoryChannelLayer"}}
if REDIS_URL:
    try:
        _redis = urlsplit(REDIS_URL)
        int(_redis.path.strip("/") or 0)
        if _redis.scheme not in ("redis", "rediss") or not _redis.hostname or _redis.port == 0:
            raise ValueError
    except ValueError:
        raise ImproperlyConfigured(
            "Write QUEUEWATCH_REDIS_URL as redis://[USER:PASSWORD@]HOST[:PORT][/NUMBER], or the same with rediss. "
            + _ESCAPING
        ) from None
    # Celery and channels-redis both read this URL, and each fails on options of the other.
    if any(_redis.scheme != "rediss" or not name.startswith("ssl_") for name in parse_qs(_redis.query)):
        raise ImproperlyConfigured("QUEUEWATCH_REDIS_URL takes no options but ssl_ ones, and those only with rediss.")
    if not DATABASE_URL or SECRET_IS_GENERATED:
        raise ImproperlyConfigured(
            "With QUEUEWATCH_REDIS_URL, every process needs the same QUEUEWATCH_DATABASE_URL and QUEUEWATCH_SECRET_KEY."
        )
    _ignore_variables("CELERY_")
    REDIS_PREFIX = f"queuewatch:{INSTALLATION}:"
    _host = {"address": REDIS_URL, "socket_connect_timeout": NETWORK_SECONDS, "socket_timeout": NETWORK_SECONDS}
    CHANNEL_LAYERS["default"] = {
        "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",  # The other one does not survive a restart.
        "CONFIG": {"hosts": [_host], "prefix": REDIS_PREFIX},
    }
