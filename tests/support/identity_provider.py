"""A real OpenID Connect provider: Django OAuth Toolkit, which shares no code with our client.

Run it as a script, with a port and the client's callback. At each sign-in it reads the claims from `people.json`.
"""

import json
import sys
from pathlib import Path
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIServer, make_server

CLIENT_ID, CLIENT_SECRET, PASSWORD = "crewkeep", "secret-of-the-client", "the directory's password"
LOGIN_FORM = '<form method="post">{% csrf_token %}{{ form }}<button>Continue</button></form>'
urlpatterns = []


class ThreadingServer(ThreadingMixIn, WSGIServer):
    """Chromium opens connections that it does not use, and one of them would hold the only thread."""


def configure():
    import django
    from django.conf import settings
    from jwcrypto.jwk import JWK

    settings.configure(
        SECRET_KEY="provider",
        ALLOWED_HOSTS=["127.0.0.1"],
        ROOT_URLCONF=__name__,
        INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "oauth2_provider"],
        MIDDLEWARE=[
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
        ],
        DATABASES={
            "default": {
                "ENGINE": "django.db.backends.sqlite3",
                "NAME": "provider.sqlite3",
                "OPTIONS": {"init_command": "PRAGMA synchronous=OFF"},
            }
        },
        PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
        # Cookies know no ports, so these must not be named as Crewkeep's are.
        SESSION_COOKIE_NAME="provider",
        CSRF_COOKIE_NAME="provider_csrf",
        SESSION_ENGINE="django.contrib.sessions.backends.signed_cookies",
        TEMPLATES=[
            {
                "BACKEND": "django.template.backends.django.DjangoTemplates",
                "OPTIONS": {"loaders": [("django.template.loaders.locmem.Loader", {"login.html": LOGIN_FORM})]},
            }
        ],
        OAUTH2_PROVIDER={
            "OIDC_ENABLED": True,
            "OIDC_RSA_PRIVATE_KEY": JWK.generate(kty="RSA", size=2048).export_to_pem(True, None).decode(),
            "PKCE_REQUIRED": True,
            "SCOPES": dict.fromkeys(["openid", "profile", "email"], ""),
            "OAUTH2_VALIDATOR_CLASS": f"{__name__}.Validator",
        },
    )
    django.setup()


def people():
    return json.loads(Path("people.json").read_text())


def serve(port, callback):
    from django.contrib.auth.models import User
    from django.contrib.auth.views import LoginView
    from django.core.management import call_command
    from django.core.wsgi import get_wsgi_application
    from django.urls import include, path
    from oauth2_provider.models import Application

    urlpatterns.append(path("", include("oauth2_provider.urls")))
    urlpatterns.append(path("accounts/login/", LoginView.as_view(template_name="login.html")))
    call_command("migrate", verbosity=0)
    for name in people():
        User.objects.create_user(name, password=PASSWORD)
    Application.objects.create(
        client_id=CLIENT_ID,
        client_secret=CLIENT_SECRET,
        client_type="confidential",
        authorization_grant_type="authorization-code",
        algorithm="RS256",
        redirect_uris=callback,
        skip_authorization=True,
    )
    server = make_server("127.0.0.1", port, get_wsgi_application(), ThreadingServer)
    sys.stderr.write("The provider is serving.\n")
    server.serve_forever()


if __name__ == "__main__":
    configure()
    from oauth2_provider.oauth2_validators import OAuth2Validator

    class Validator(OAuth2Validator):
        oidc_claim_scope = None

        def get_additional_claims(self, request):
            return people()[request.user.username]

    serve(int(sys.argv[1]), sys.argv[2])
