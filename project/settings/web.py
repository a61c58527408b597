"""The web process, which serves the admin, the chat page and the HTTP API."""

from importlib.machinery import PathFinder
from pathlib import Path

from project.settings.environment import env
from project.settings.services import INSTALLED_APPS

# Addresses and proxies
# ---------------------

# The address at which people reach the server, for links in e-mail.
CREWKEEP_PUBLIC_URL = env.str("CREWKEEP_PUBLIC_URL").rstrip("/")
# The host names under which people reach the server.
ALLOWED_HOSTS = [*env.list("CREWKEEP_ALLOWED_HOSTS", []), "localhost", "127.0.0.1", "[::1]"]
# Set it when a proxy serves Crewkeep over HTTPS. Plain requests are then redirected, and cookies are marked secure.
CREWKEEP_HTTPS = env.bool("CREWKEEP_HTTPS", False)
# For how long a browser that has seen HTTPS insists on it, for this host name and those below it.
CREWKEEP_HSTS_SECONDS = env.int("CREWKEEP_HSTS_SECONDS", 365 * 24 * 3600)
# The IP address of the proxy whose X-Forwarded-For and X-Forwarded-Proto are believed, or * for any.
CREWKEEP_TRUSTED_PROXY = env.str("CREWKEEP_TRUSTED_PROXY")
# How many proxies a request passes on its way.
CREWKEEP_TRUSTED_PROXY_COUNT = env.int("CREWKEEP_TRUSTED_PROXY_COUNT", 1, least=1)

# Limits
# ------

# How many HTTP requests `serve` answers at once.
CREWKEEP_WEB_THREADS = env.int("CREWKEEP_WEB_THREADS", 8, least=1)
# The largest request body, in megabytes, apart from uploads of documents.
CREWKEEP_MAX_BODY_MB = env.int("CREWKEEP_MAX_BODY_MB", 4, least=1)
# The largest request that uploads documents, in megabytes.
CREWKEEP_MAX_UPLOAD_MB = env.int("CREWKEEP_MAX_UPLOAD_MB", 200, least=1)
# How many requests one user may make in a minute, to the API and again to the chat page. 0 is no limit.
CREWKEEP_REQUESTS_PER_MINUTE = env.int("CREWKEEP_REQUESTS_PER_MINUTE", 600)
# How many questions and runs one user may start in a minute over HTTP. 0 is no limit.
CREWKEEP_RUNS_PER_MINUTE = env.int("CREWKEEP_RUNS_PER_MINUTE", 60)
# How many wrong passwords one address may try for one name in 15 minutes. 0 is no limit.
CREWKEEP_LOGIN_ATTEMPTS = env.int("CREWKEEP_LOGIN_ATTEMPTS", 10)

# Single sign-on
# --------------

# The OpenID Connect provider through which people may sign in, and Crewkeep's registration there.
CREWKEEP_OIDC_ISSUER = env.str("CREWKEEP_OIDC_ISSUER")
CREWKEEP_OIDC_CLIENT_ID = env.str("CREWKEEP_OIDC_CLIENT_ID")
CREWKEEP_OIDC_CLIENT_SECRET = env.str("CREWKEEP_OIDC_CLIENT_SECRET")
CREWKEEP_OIDC_SCOPES = env.list("CREWKEEP_OIDC_SCOPES", ["profile", "email"])
# The claims that give a new account its name, and a person their groups.
CREWKEEP_OIDC_NAME_CLAIM = env.str("CREWKEEP_OIDC_NAME_CLAIM", "preferred_username")
CREWKEEP_OIDC_GROUPS_CLAIM = env.str("CREWKEEP_OIDC_GROUPS_CLAIM", "groups")
# Set it if nobody can choose their own name at the provider. An equal name then opens an existing account.
CREWKEEP_OIDC_TRUST_NAMES = env.bool("CREWKEEP_OIDC_TRUST_NAMES", False)
# How long such a login lasts, and so how long a change in the directory can take to reach the pages.
CREWKEEP_OIDC_LOGIN_HOURS = env.float("CREWKEEP_OIDC_LOGIN_HOURS", 12, least=0.1)

# Apps, middleware and templates
# ------------------------------

INSTALLED_APPS += [
    "project.web",
    # The URLconf discovers the admin, so that commands do not import it.
    "project.apps.AdminConfig",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "project.web.guards.headers.protective_headers",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "project.web.guards.headers.CommonExceptForProbes",
    "project.server.refusals.BodyLimit",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "project.web.repeats.ActOnce",
    "project.server.refusals.ExplainFailures",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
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
ROOT_URLCONF = "project.urls"
DATA_UPLOAD_MAX_MEMORY_SIZE = CREWKEEP_MAX_BODY_MB * 2**20
CSRF_FAILURE_VIEW = "project.server.refusals.stale_form"

# Logins
# ------

AUTHENTICATION_BACKENDS = ["project.web.guards.logins.LimitedBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "web:login"
LOGIN_REDIRECT_URL = "web:home"

# HTTPS
# -----

SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = CREWKEEP_HTTPS
SECURE_HSTS_SECONDS = CREWKEEP_HSTS_SECONDS if CREWKEEP_HTTPS else 0
SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = CREWKEEP_HTTPS
# Load balancers and Prometheus call the process directly.
PROBES = ["livez", "healthz", "metrics"]
SECURE_REDIRECT_EXEMPT = [f"^{name}$" for name in PROBES]

# Languages
# ---------

LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English"), ("zh-hans", "简体中文")]
LANGUAGE_COOKIE_AGE = 365 * 24 * 3600

# Static files
# ------------

# Static files are served from the installed packages, so there is no collectstatic step.
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True
# Swagger UI comes with django-ninja. As an installed app, that would be imported by every command.
ninja = PathFinder.find_spec("ninja")
STATICFILES_DIRS = [Path(ninja.origin).with_name("static")] if ninja and ninja.origin else []
