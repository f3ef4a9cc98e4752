"""Settings come from the environment; docs/operations.md lists them."""

import os

import dj_database_url

from vestige import environment
from vestige.assets import STYLESHEET, TEMPLATE_FOLDER
from vestige.home import Home

HOME = Home.from_environment()
ORGANISATION = os.environ.get("VESTIGE_ORGANISATION") or "Unnamed organisation"
DATABASE_URL = os.environ.get("VESTIGE_DATABASE_URL", "")
BROKER_URL = f"sqla+sqlite:///{HOME.root / 'broker.sqlite3'}"
LEASE_SECONDS = float(os.environ.get("VESTIGE_LEASE_SECONDS") or 30)
COUNTRY = environment.country()
SNAPSHOT_DAYS = environment.snapshot_days()
# Django would put a large upload in the temporary folder, unencrypted.
FILE_UPLOAD_HANDLERS = ["django.core.files.uploadhandler.MemoryFileUploadHandler"]
FILE_UPLOAD_MAX_MEMORY_SIZE = 11 << 20

SECRET_KEY = HOME.session_secret.read_text() if HOME.session_secret.exists() else ""
ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
TIME_ZONE = environment.time_zone().key
LANGUAGE_CODE = "en-gb"

_SQLITE = {
    "ENGINE": "django.db.backends.sqlite3",
    "NAME": HOME.database,
    "OPTIONS": {
        # A writer takes its lock at the start, which stands in for row locks.
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA secure_delete=ON;",
    },
}
DATABASES = {"default": dj_database_url.parse(DATABASE_URL) if DATABASE_URL else _SQLITE}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_htmx",
    "rest_framework",
    "vestige.accounts",
    "vestige.ledger",
    "vestige.gallery",
    "vestige.registry",
    "vestige.cases",
    "vestige.jobs",
    "vestige.reviews",
    "vestige.certificates",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "vestige.pages.RefusalMiddleware",
]
ROOT_URLCONF = "vestige.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [TEMPLATE_FOLDER],
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
            ]
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [STYLESHEET.parent]
WHITENOISE_USE_FINDERS = True

AUTH_USER_MODEL = "accounts.User"
LOGIN_URL = LOGOUT_REDIRECT_URL = "sign-in"
LOGIN_REDIRECT_URL = "case-list"
SESSION_COOKIE_AGE = 12 * 60 * 60

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["vestige.api.authentication.KeyAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.JSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "EXCEPTION_HANDLER": "vestige.api.problems.as_problem",
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"vestige": {"level": "INFO"}, "django.request": {"level": "ERROR"}},
}
