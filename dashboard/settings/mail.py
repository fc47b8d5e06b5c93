from urllib.parse import urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured

from dashboard.settings.base import setting
from dashboard.settings.web import PUBLIC_URL

EMAIL_HOST = ""
if _email_url := setting("EMAIL_URL"):
    try:
        _email = environ.Env.email_url_config(_email_url)
        _scheme = urlsplit(_email_url).scheme
        EMAIL_PORT = _email["EMAIL_PORT"] or {"smtp": 25, "smtp+tls": 587, "smtp+ssl": 465}[_scheme]
        if not _email["EMAIL_HOST"] or _scheme not in ("smtp", "smtp+tls", "smtp+ssl"):
            raise ValueError
    except (ImproperlyConfigured, KeyError, ValueError):
        raise ImproperlyConfigured(
            "Write QUEUEWATCH_EMAIL_URL as smtp://[USER:PASSWORD@]HOST[:PORT], or the same with smtp+tls or smtp+ssl."
        ) from None
    EMAIL_HOST, EMAIL_HOST_USER, EMAIL_HOST_PASSWORD = (
        _email[f"EMAIL_HOST{part}"] for part in ("", "_USER", "_PASSWORD")
    )
    EMAIL_USE_TLS, EMAIL_USE_SSL = _scheme == "smtp+tls", _scheme == "smtp+ssl"
EMAIL_TIMEOUT = 10
DEFAULT_FROM_EMAIL = setting("EMAIL_FROM") or f"Queuewatch <queuewatch@{urlsplit(PUBLIC_URL).hostname or 'localhost'}>"
ALERT_TO = setting("ALERT_TO")
