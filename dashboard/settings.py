"""Every variable is prefixed, so that a shell set up for the user's own app cannot redirect us.

Importing this touches no file: the data folder is made by the first command that needs it.
"""

import os
from hashlib import sha256
from pathlib import Path
from urllib.parse import urlsplit

import environ
import platformdirs
from django.core.exceptions import ImproperlyConfigured
from django.utils.functional import lazy

from collectors.units import parse_duration


def _setting(name: str) -> str:
    return os.environ.get(f"QUEUEWATCH_{name}", "").strip()


def _read_secret() -> str:
    return SECRET_FILE.read_text().strip()


PACKAGE_DIR = Path(__file__).parent
DATA_DIR = Path(_setting("DATA_DIR") or platformdirs.user_data_dir("queuewatch")).expanduser().absolute()
SECRET_FILE = DATA_DIR / "secret_key"
SECRET_IS_GENERATED = not _setting("SECRET_KEY")
SECRET_KEY = _setting("SECRET_KEY") or lazy(_read_secret, str)()

# Without one, `serve` fills in the address that it listens on.
PUBLIC_URL = _setting("PUBLIC_URL").rstrip("/")
_public = urlsplit(PUBLIC_URL)
if PUBLIC_URL and not (_public.scheme in ("http", "https") and _public.hostname and not _public.path):
    raise ImproperlyConfigured("Write QUEUEWATCH_PUBLIC_URL as https://HOST[:PORT], with no path.")
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *filter(None, [_public.hostname])]
CSRF_TRUSTED_ORIGINS = [f"{_public.scheme}://{_public.netloc.lower()}"] if PUBLIC_URL else []
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _public.scheme == "https"
# Browsers share cookies between the ports of a host, where the user's own app or a demo may be running too.
_instance = sha256(bytes(DATA_DIR)).hexdigest()[:8]
SESSION_COOKIE_NAME = f"queuewatch_session_{_instance}"
CSRF_COOKIE_NAME = f"queuewatch_csrf_{_instance}"

EMAIL_HOST = ""
if _email_url := _setting("EMAIL_URL"):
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
DEFAULT_FROM_EMAIL = _setting("EMAIL_FROM") or f"Queuewatch <queuewatch@{_public.hostname or 'localhost'}>"
ALERT_TO = _setting("ALERT_TO")

try:
    KEEP_LETTERS_SECONDS = parse_duration(_setting("KEEP_LETTERS") or "7d")
except ValueError as error:
    raise ImproperlyConfigured(f"QUEUEWATCH_KEEP_LETTERS: {error}") from None

DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": DATA_DIR / "queuewatch.sqlite3",
        "OPTIONS": {
            # FULL, because a message is deleted from its broker on the strength of a commit here.
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=FAST",
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
        },
    }
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_htmx",
    "dashboard.accounts",
    "dashboard.jobs",
    "dashboard.queues",
    "dashboard.letters",
    "dashboard.alerts",
    "dashboard.runner",
    "dashboard.demo",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "servestatic.middleware.ServeStaticMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
]
ROOT_URLCONF = "dashboard.urls"
CHANNEL_LAYERS = {"default": {"BACKEND": "channels.layers.InMemoryChannelLayer"}}

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # A wheel carries the templates inside the package. A checkout has them beside it.
        "DIRS": [PACKAGE_DIR / "templates", PACKAGE_DIR.parent / "templates"],
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
            "builtins": ["dashboard.display"],
        },
    }
]
STATIC_URL = "static/"
STATICFILES_DIRS = [PACKAGE_DIR / "static"]
SERVESTATIC_USE_FINDERS = True
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"

LOGIN_URL = "login"
LOGIN_REDIRECT_URL = "overview"
LOGOUT_REDIRECT_URL = "login"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "NumericPassword")
]

TIME_ZONE = "UTC"
USE_I18N = False
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    # Apprise's warnings can quote a channel's URL.
    "loggers": {"django": {"handlers": [], "level": "ERROR"}, "apprise": {"level": "CRITICAL"}},
}
