"""Celery and Crewkeep's own client against a Redis that speaks only TLS."""

import subprocess

import pytest

from tests.support import servers

PASSWORD = "open-sesame"
TRY_BOTH_CLIENTS = """
from memory import redis_server
from project.celery import app
for use in (redis_server.client().ping, lambda: app.send_task("crewkeep.sweep")):
    try:
        use()
        print("connected")
    except Exception as error:
        print("refused" if "CERTIFICATE_VERIFY_FAILED" in str(error) else repr(error))
"""


class RedisWithTls(servers.Redis):
    """Its certificate names 127.0.0.1 alone, and is its own authority."""

    def __init__(self):
        super().__init__()
        self.certificate = self.folder / "certificate.pem"
        key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "key.pem")
        names = ("-subj", "/CN=Redis", "-addext", "subjectAltName=IP:127.0.0.1")
        command = [servers.find_program("openssl"), "req", "-x509", *key, *names, "-out", self.certificate]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)

    def arguments(self):
        return [
            *("--port", 0, "--tls-port", self.port, "--bind", "127.0.0.1", "--requirepass", PASSWORD),
            *("--tls-cert-file", self.certificate, "--tls-key-file", "key.pem", "--tls-auth-clients", "no"),
        ]

    @property
    def url(self):
        return self.url_with("127.0.0.1", f"ssl_ca_certs={self.certificate}")

    def url_with(self, host, options):
        return f"rediss://:{PASSWORD}@{host}:{self.port}/0?{options}".rstrip("?")


@pytest.fixture
def server(running_server):
    return running_server(RedisWithTls)


def logins(client):
    return client.info("commandstats")["cmdstat_auth"]["calls"]


@pytest.mark.parametrize(
    ("host", "options"),
    [("127.0.0.1", ""), ("localhost", "ssl_ca_certs={certificate}")],
    ids=["unknown authority", "another host's name"],
)
def test_a_server_whose_certificate_is_not_trusted_gets_no_password(crewkeep, server, host, options):
    crewkeep.env["CREWKEEP_REDIS_URL"] = server.url_with(host, options.format(certificate=server.certificate))
    watcher = server.client()
    before = logins(watcher)

    assert crewkeep.python(TRY_BOTH_CLIENTS).splitlines() == ["refused", "refused"]
    assert logins(watcher) == before


def test_one_url_names_a_private_authority_for_commands_and_workers(crewkeep, server):
    crewkeep.env["CREWKEEP_REDIS_URL"] = server.url
    worker = crewkeep.worker("--queue", "background", "--concurrency", 1)

    assert crewkeep.python(TRY_BOTH_CLIENTS).splitlines() == ["connected", "connected"]
    crewkeep.python("from project.schedule.maintenance import start_maintenance; start_maintenance('prune')")
    worker.wait_for_output("maintenancerun 1 succeeded")


@pytest.mark.parametrize("options", ["ssl_cert_reqs=CERT_NONE", "ssl_check_hostname=false"])
def test_the_checks_cannot_be_turned_off(crewkeep, server, options):
    message = crewkeep.error("health", CREWKEEP_REDIS_URL=server.url_with("127.0.0.1", options))

    assert "?ssl_ca_certs=" in message
    assert PASSWORD not in message
