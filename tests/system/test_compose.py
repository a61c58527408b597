"""docker-compose.yml without Docker: Compose reads it, and its commands run natively on real servers."""

import json
import shutil
import subprocess
from urllib.parse import urlsplit

import httpx
import pytest

from tests.support.installation import ROOT, Installation
from tests.support.processes import free_port, wait_until
from tests.support.schedule import assert_scheduled_jobs_fire, fall_behind


@pytest.fixture
def services(program, tmp_path):
    for name in ("docker-compose.yml", ".env.example", "Makefile"):
        shutil.copy(ROOT / name, tmp_path)
    subprocess.run([program("make"), ".env"], cwd=tmp_path, check=True, capture_output=True)
    config = subprocess.check_output([program("docker-compose"), "config", "--format", "json"], cwd=tmp_path)
    return json.loads(config)["services"]


def test_images_are_pinned_and_only_the_web_port_is_published(services):
    published = {name: service["ports"] for name, service in services.items() if "ports" in service}

    assert [(name, port["host_ip"]) for name, ports in published.items() for port in ports] == [("web", "127.0.0.1")]
    assert all("." in service["image"].partition(":")[2] for service in services.values() if "build" not in service)
    assert [name for name, service in services.items() if "healthcheck" not in service] == ["migrate"]


def test_the_compose_commands_make_a_healthy_installation(
    services, tmp_path, postgres_server, redis_server, chroma_server, s3_server
):
    addresses = {
        "postgres": postgres_server.database_url(postgres_server.create_database()),
        "redis": redis_server.url,
        "chroma": chroma_server.url,
        "s3": s3_server.url,
    }
    environment = {
        name: addresses[urlsplit(value).hostname] if name.endswith("_URL") else value
        for name, value in services["web"]["environment"].items()
    }
    environment |= s3_server.credentials | {"CREWKEEP_HOME": str(tmp_path / "home")}
    port = free_port()

    def command(name):
        native = {"0.0.0.0": "127.0.0.1", "8000": port}
        return [native.get(word, word) for word in services[name]["command"][1:]]

    with Installation(tmp_path / "stack", **environment) as crewkeep:
        crewkeep.run(*command("migrate"))
        fall_behind(crewkeep)
        processes = [crewkeep.start(*command(name)) for name in ("web", "crews-worker", "maintenance-worker", "beat")]
        processes[0].wait_for_output("Crewkeep is serving")
        wait_until(lambda: httpx.get(f"http://127.0.0.1:{port}/healthz", timeout=30).status_code == 200, seconds=120)
        for name in ("crews-worker", "beat"):
            crewkeep.run(*services[name]["healthcheck"]["test"][2:])

        assert_scheduled_jobs_fire(crewkeep)

        assert [process.stop() for process in processes] == [0, 0, 0, 0]
        assert [process.output for process in processes if "Traceback" in process.output] == []
