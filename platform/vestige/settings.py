"""Settings come from the environment; docs/operating.md lists them."""

import os
from math import ceil

import dj_database_url

from vestige.cases.deadlines import usual_country
from vestige.core import environment, production
from vestige.core.assets import STYLESHEET, TEMPLATE_FOLDER
from vestige.core.home import Home

_PUBLIC = environment.public_url()
_BROKER = environment.broker()
_MAIL = environment.mail_server()
_ISSUER = environment.address("VESTIGE_OIDC_ISSUER")
_TIMESTAMPS = environment.address("VESTIGE_TIMESTAMP_URL")

HOME = Home.from_environment()
ORGANISATION = os.environ.get("VESTIGE_ORGANISATION") or "Unnamed organisation"
DATABASE_URL = os.environ.get("VESTIGE_DATABASE_URL", "")
BROKER_URL = _BROKER.geturl() if _BROKER else f"sqla+sqlite:///{HOME.root / 'broker.sqlite3'}"
LEASE_SECONDS = environment.number("VESTIGE_LEASE_SECONDS", usual=30, most=3600)
JOB_HOURS = environment.number("VESTIGE_JOB_HOURS", usual=24, most=10_000)
BATCH_SIZE = ceil(environment.number("VESTIGE_BATCH_SIZE", usual=8, most=100))
CALLS_WITHOUT_KEY = ceil(environment.number("VESTIGE_CALLS_WITHOUT_KEY", usual=300, most=100_000))
METRICS_TOKEN = os.environ.get("VESTIGE_METRICS_TOKEN", "")
CALL_SECONDS = environment.number("VESTIGE_CALL_SECONDS", usual=15, most=600)
CLIP_MODEL = os.environ.get("VESTIGE_CLIP_MODEL", "")
TRAINING_FOLDERS = environment.folders("VESTIGE_TRAINING_FOLDERS")
COUNTRY = usual_country()
SNAPSHOT_DAYS = environment.days("VESTIGE_SNAPSHOT_DAYS")
HOSTED_DATABASE_DAYS = environment.hosted_database_days()
PUBLIC_URL = _PUBLIC.geturl()
SIGNING_KEY = os.environ.get("VESTIGE_SIGNING_KEY", "")
SIGNING_PASSWORD = os.environ.get("VESTIGE_SIGNING_PASSWORD", "")
AUDITOR_ROOTS = os.environ.get("VESTIGE_AUDITOR_ROOTS", "")
OPENDSR_KEY = os.environ.get("VESTIGE_OPENDSR_KEY", "")
OPENDSR_PASSWORD = os.environ.get("VESTIGE_OPENDSR_PASSWORD", "")
TIMESTAMP_URL = _TIMESTAMPS.geturl() if _TIMESTAMPS else ""
SENDS_MAIL = bool(_MAIL)
EMAIL_TIMEOUT = 15
globals().update(_MAIL)
# Django would put a large upload in the temporary folder, unencrypted.
FILE_UPLOAD_HANDLERS = ["django.core.files.uploadhandler.MemoryFileUploadHandler"]
DATA_UPLOAD_MAX_MEMORY_SIZE = FILE_UPLOAD_MAX_MEMORY_SIZE = 11 << 20

if environment.choice("VESTIGE_PRODUCTION", "0", "1") == "1":
    production.check(
        home=HOME,
        public=_PUBLIC,
        database=DATABASE_URL,
        broker=_BROKER,
        metrics_token=METRICS_TOKEN,
    )
    globals().update(production.SETTINGS)

SECRET_KEY = HOME.session_secret.read_text() if HOME.session_secret.exists() else ""
ALLOWED_HOSTS = ["127.0.0.1", "localhost", _PUBLIC.hostname]
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
CSRF_COOKIE_SECURE = SESSION_COOKIE_SECURE = _PUBLIC.scheme == "https"
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        **{f"{kind}-src": ["'self'"] for kind in ("script", "style", "connect")},
        **{name: ["'none'"] for name in ("default-src", "base-uri", "frame-ancestors")},
        "img-src": ["'self'", "data:"],
        "form-action": ["'self'", *([f"{_ISSUER.scheme}://{_ISSUER.netloc}"] if _ISSUER else [])],
    }
}
TIME_ZONE = environment.time_zone().key
LANGUAGE_CODE = "en-gb"

_SQLITE = {
    "ENGINE": "django.db.backends.sqlite3",
    "NAME": HOME.database,
    "OPTIONS": {
        # A writer takes its lock at the start, which stands in for row locks.
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        # With the usual cache of 2 MB, a long list's part would write its pages many times over.
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA secure_delete=ON; "
        "PRAGMA cache_size=-30000;",
    },
}
DATABASES = {
    "default": dj_database_url.parse(DATABASE_URL, conn_max_age=60, conn_health_checks=True)
    if DATABASE_URL
    else _SQLITE
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "django_htmx",
    "rest_framework",
    "drf_spectacular_sidecar",
    "vestige.accounts",
    "vestige.organisation",
    "vestige.ledger",
    "vestige.gallery",
    "vestige.provenance",
    "vestige.registry",
    "vestige.cases",
    "vestige.notices",
    "vestige.portal",
    "vestige.jobs",
    "vestige.intake",
    "vestige.reviews",
    "vestige.certificates",
    "vestige.outbound",
    "vestige.events",
    "vestige.recovery",
    "vestige.opendsr",
    "vestige.api",
]
MIDDLEWARE = [
    "vestige.web.monitoring.probes",
    "django.middleware.security.SecurityMiddleware",
    "vestige.api.middleware.past_the_pages",
    "csp.middleware.CSPMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "vestige.web.sign_in.SecondFactorMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "vestige.web.pages.PageMiddleware",
    "vestige.web.sent_forms.OnceMiddleware",
]
ROOT_URLCONF = "vestige.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [TEMPLATE_FOLDER],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["django.contrib.humanize.templatetags.humanize"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "vestige.web.pages.context",
            ],
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [STYLESHEET.parent]
WHITENOISE_USE_FINDERS = True

AUTH_USER_MODEL = "accounts.User"
LOGIN_URL = ACCOUNT_LOGOUT_REDIRECT_URL = "account_login"
LOGIN_REDIRECT_URL = "overview"
SESSION_COOKIE_AGE = 12 * 60 * 60
AUTH_PASSWORD_VALIDATORS = [
    {
        "NAME": "django.contrib.auth.password_validation.MinimumLengthValidator",
        "OPTIONS": {"min_length": 12},
    },
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
ACCOUNT_ADAPTER = "vestige.web.sign_in.Accounts"
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_FORMS = {"login": "vestige.web.account_forms.SignInForm"}
MFA_ADAPTER = "vestige.web.sign_in.SecondFactor"
MFA_ALLOW_UNVERIFIED_EMAIL = True
MFA_TOTP_ISSUER = "Vestige"
MFA_TOTP_TOLERANCE = 1
SOCIALACCOUNT_ADAPTER = "vestige.web.sign_in.SingleSignOn"
SOCIALACCOUNT_PROVIDERS = environment.sign_on_providers()
# It counts failed sign-ins, so all processes must share it, and a flood must not empty it.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "throttle",
        "KEY_FUNCTION": "vestige.web.sign_in.cache_key",
        "OPTIONS": {"MAX_ENTRIES": 100_000},
    }
}

REST_FRAMEWORK = {"DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema"}
SPECTACULAR_SETTINGS = {
    "TITLE": "Vestige",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "POSTPROCESSING_HOOKS": [],
    "SORT_OPERATIONS": False,
    "AUTHENTICATION_WHITELIST": [],
}
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "plain": {"()": "vestige.core.logs.Plain"},
        "json": {"()": "vestige.core.logs.Json"},
    },
    "handlers": {
        "stderr": {
            "class": "logging.StreamHandler",
            "formatter": environment.choice("VESTIGE_LOG_FORMAT", "plain", "json"),
        }
    },
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "vestige": {"level": "INFO"},
        "django.request": {"level": "ERROR"},
        "waitress.queue": {"level": "ERROR"},
    },
}
