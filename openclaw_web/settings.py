"""Django's settings. With no variables set, they describe one private process on SQLite."""

from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

from lifecycle import environment
from openclaw_web import home, redis_url

home.drop_celery_variables()

HOME = home.prepare()
SECRET_KEY = home.secret_key(HOME)
DEBUG = False
DATABASES = {"default": home.database(HOME)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
REDIS_URL = redis_url.with_tls_options(home.url("REDIS_URL", "redis", "rediss"))
RETENTION_DAYS = home.whole_number("OPENCLAW_WEB_RETENTION_DAYS", 30, most=100_000)
HEARTBEAT_URL = home.url("OPENCLAW_WEB_HEARTBEAT_URL", "https", "http")
LOG_LEVEL = home.choice("OPENCLAW_WEB_LOG_LEVEL", "warning", among=("debug", "info", "warning", "error", "critical"))

DEFAULT_PORT = 8787
CONFIGURED_URL = home.site_url("OPENCLAW_WEB_URL")
PUBLIC_URL = CONFIGURED_URL or home.last_address() or f"http://127.0.0.1:{DEFAULT_PORT}"  # `serve` puts in its own
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]", urlsplit(PUBLIC_URL).hostname or ""]
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
APPEND_SLASH = False

if PUBLIC_URL.startswith("https://"):
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    # Programs on the same network call these without the proxy.
    SECURE_REDIRECT_EXEMPT = [r"^healthz$", r"^metrics$", r"^api/", r"^v1/traces$"]
    SECURE_HSTS_SECONDS = 365 * 86400
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

INSTALLED_APPS = [
    "openclaw_web",
    "lifecycle",
    "narration",
    "feed",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "axes",
    "django_htmx",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]
MIDDLEWARE = [
    "feed.api.middleware.json_errors",
    "django.middleware.security.SecurityMiddleware",
    "feed.api.middleware.skip_browser_middleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "feed.pages.policy.middleware",
]
ROOT_URLCONF = "openclaw_web.urls"
USE_I18N = False
TIME_ZONE = "UTC"

DEMO = environment.get("OPENCLAW_WEB_DEMO") == str(HOME)  # `serve --demo` sets both
LOGIN_URL = LOGOUT_REDIRECT_URL = "sign-in"
LOGIN_REDIRECT_URL = "now"
# Every port of a host shares its cookies, so a name of our own keeps other local sites from signing us out.
SESSION_COOKIE_NAME = "openclaw_web_demo" if DEMO else "openclaw_web_session"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "UserAttributeSimilarity")
]
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AXES_LOCKOUT_PARAMETERS = ["ip_address", "username"]
AXES_FAILURE_LIMIT = 8
AXES_COOLOFF_TIME = timedelta(minutes=5)
AXES_DISABLE_ACCESS_LOG = True
AXES_ENABLE_ADMIN = AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
SILENCED_SYSTEM_CHECKS = ["axes.W002"]  # the sign-in view does the work of its middleware

# A wheel carries these two folders inside the package; a checkout has them beside it.
_PACKAGE = Path(__file__).parent
_ASSETS = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent
STATIC_URL = "/static/"
STATICFILES_DIRS = [_ASSETS / "static"]
WHITENOISE_USE_FINDERS = True
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["lifecycle.api.auth.BearerAuthentication", "feed.api.auth.LoginAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["lifecycle.api.auth.NeedsScope"],
    "DEFAULT_PARSER_CLASSES": ["lifecycle.api.parsing.JSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "lifecycle.api.parsing.QuickNegotiation",
    "DEFAULT_SCHEMA_CLASS": "feed.api.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "lifecycle.api.errors.handle_exception",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "openclaw-web",
    "DESCRIPTION": "Report what an agent is doing, and read how its turns stand and what the user received.",
    "VERSION": "1",
    "TAGS": [{"name": name} for name in ("events", "turns", "context")],  # these come first on the API page
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "COMPONENT_SPLIT_PATCH": False,
    "POSTPROCESSING_HOOKS": [],
}

CHANNEL_LAYERS = {
    "default": {"BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer", "CONFIG": {"hosts": [REDIS_URL]}}
    if REDIS_URL
    else {"BACKEND": "channels.layers.InMemoryChannelLayer"}
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"()": "openclaw_web.logs.RedactingFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": LOG_LEVEL.upper()},
    "loggers": {
        "django": {"handlers": [], "level": "WARNING"},
        "axes": {"level": "ERROR"},  # it would log the name that was tried, which is often a password
        "django.request": {"level": "ERROR"},
        "django.security.DisallowedHost": {"level": "CRITICAL"},  # its advice is wrong here, and the response has ours
        "channels_redis.pubsub": {"level": "CRITICAL"},  # a traceback a second while Redis is down
        "discord.client": {"level": "ERROR"},
        "discord.state": {"level": "ERROR"},
        "dotenv": {"level": "ERROR"},  # formatting its warning would read `.env` again, and warn again, without end
    },
}
