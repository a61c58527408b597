"""docker-compose.yml without Docker: Compose reads it, and its commands run natively on real servers."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
from packaging.version import Version

from archive.erasure.jobs import erase_user
from memory import storage
from memory.errors import Unavailable
from pipelines.artifacts.store import save_artifact
from pipelines.models import Run
from tests.support import servers
from tests.support.installation import ROOT, Installation
from tests.support.processes import free_port, wait_until
from tests.support.schedule import assert_scheduled_jobs_fire, fall_behind


@pytest.fixture
def services(program, tmp_path):
    for name in ("docker-compose.yml", ".env.example", "Makefile"):
        shutil.copy(ROOT / name, tmp_path)
    for name in ("docker", "mounted"):
        shutil.copytree(
            ROOT / name, tmp_path / name, ignore=lambda folder, names: set(names) - {"vacuum.sh", "README.md"}
        )
    subprocess.run([program("make"), ".env"], cwd=tmp_path, check=True, capture_output=True)
    config = subprocess.check_output([program("docker-compose"), "config", "--format", "json"], cwd=tmp_path)
    return json.loads(config)["services"]


class ComposeS3(servers.S3):
    """SeaweedFS as its container starts it, but on free loopback ports."""

    def __init__(self, service):
        super().__init__()
        self.service, self.weed, self.binary = service, self.binary, servers.find_program(service["entrypoint"][0])
        self.options["env"] = (
            os.environ
            | self.credentials
            | {
                "PATH": f"{Path(self.weed).parent}{os.pathsep}{os.environ['PATH']}",
                **{name.upper().replace(".", "_"): str(port) for name, port in self.ports.items()},
            }
        )

    def arguments(self):
        _, option, script, name = self.service["entrypoint"]
        [mount] = [volume for volume in self.service["volumes"] if volume["type"] == "bind"]
        script = (
            script.replace(mount["target"], mount["source"]).replace("/entrypoint.sh", self.weed).replace("$$", "$")
        )
        # Of two flags with one name, the later counts.
        return [option, script, name, *self.service["command"], *self.local_flags()]

    def holds(self, text):
        return any(text in path.read_bytes() for path in self.folder.glob("*.dat"))


class ComposeGateway(servers.Server):
    """The container in front of it, with its port and socket moved likewise."""

    program = "socat"

    def __init__(self, service, seaweedfs):
        super().__init__()
        self.service, self.credentials, self.socket = service, seaweedfs.credentials, seaweedfs.folder / "s3.sock"

    def arguments(self):
        words = (word.replace("8333", f"{self.port},bind=127.0.0.1") for word in self.service["command"])
        return [word.replace("/data/s3.sock", str(self.socket)) for word in words]

    def probe(self):
        httpx.get(f"{self.url}/healthz").raise_for_status()


@pytest.fixture
def compose_s3(services, program, settings, use_bucket):
    for name in ("weed", "wget", "socat"):
        program(name)
    environment = services["web"]["environment"]
    with ComposeS3(services["seaweedfs"]) as server, ComposeGateway(services["s3"], server) as gateway:
        server.client().create_bucket(Bucket=environment["CREWKEEP_S3_BUCKET"])
        use_bucket(gateway, environment["CREWKEEP_S3_BUCKET"])
        settings.CREWKEEP_S3_VACUUM = environment.get("CREWKEEP_S3_VACUUM") == "true"
        yield server


def test_images_are_pinned_and_only_the_web_port_is_published(services):
    published = {name: service["ports"] for name, service in services.items() if "ports" in service}

    assert [(name, port["host_ip"]) for name, ports in published.items() for port in ports] == [("web", "127.0.0.1")]
    assert all("." in service["image"].partition(":")[2] for service in services.values() if "build" not in service)
    assert [name for name, service in services.items() if "healthcheck" not in service] == ["migrate"]


def test_seaweedfs_is_on_no_network_and_its_socket_is_the_one_that_s3_passes_on(services):
    seaweedfs, gateway = services["seaweedfs"], services["s3"]
    [socket] = [flag.partition("=")[2] for flag in seaweedfs["command"] if flag.startswith("-s3.localSocket=")]

    assert seaweedfs["network_mode"] == "none"
    assert gateway["command"][-1] == f"UNIX-CONNECT:{socket}"
    assert {(each["volumes"][0]["source"], each["volumes"][0]["target"]) for each in (seaweedfs, gateway)} == {
        ("s3", str(Path(socket).parent))
    }


def test_the_mounted_folder_comes_with_the_source_so_docker_never_makes_it(services):
    [mount] = [volume for volume in services["web"]["volumes"] if volume["type"] == "bind"]

    assert (Path(mount["source"]) / "README.md").exists()
    assert not mount["bind"].get("create_host_path")


def test_redis_has_the_security_fixes_that_came_after_7_2_10(services):
    assert Version(re.search(r"[\d.]+", services["redis"]["image"])[0]) >= Version("7.2.17")


def test_with_the_suggested_settings_a_proxy_behind_a_bridge_is_not_redirected(crewkeep):
    example = (ROOT / ".env.example").read_text()
    suggested = dict(re.findall(r"(?m)^# (CREWKEEP_(?:HTTPS|TRUSTED_PROXY|ALLOWED_HOSTS))=(.+)", example))
    server = crewkeep.serve(**suggested)
    headers = {"Host": suggested["CREWKEEP_ALLOWED_HOSTS"], "X-Forwarded-For": "192.0.2.7"}

    # Like Docker's bridge, this is an address other than 127.0.0.1.
    with httpx.Client(transport=httpx.HTTPTransport(local_address="127.0.0.2"), headers=headers, timeout=60) as proxy:
        statuses = [
            proxy.get(f"{server.url}/login/", headers={"X-Forwarded-Proto": scheme}).status_code
            for scheme in ("https", "http")
        ]

    assert statuses == [200, 301]


@pytest.mark.processes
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
    environment["CREWKEEP_HEALTH_TIMEOUT_SECONDS"] = "120"
    port = free_port()

    def command(name):
        native = {"0.0.0.0": "127.0.0.1", "8000": port}
        return [native.get(word, word) for word in services[name]["command"][1:]]

    with Installation(tmp_path / "stack", **environment) as crewkeep:
        crewkeep.run(*command("migrate"))
        fall_behind(crewkeep)
        processes = [crewkeep.start(*command(name)) for name in ("web", "crews-worker", "maintenance-worker", "beat")]
        processes[0].wait_for_output("Crewkeep is serving")
        wait_until(lambda: httpx.get(f"http://127.0.0.1:{port}/healthz", timeout=300).status_code == 200, seconds=300)
        for name in ("crews-worker", "beat"):
            crewkeep.run(*services[name]["healthcheck"]["test"][2:])

        assert_scheduled_jobs_fire(crewkeep)

        assert [process.stop() for process in processes] == [0, 0, 0, 0]
        assert [process.output for process in processes if "Traceback" in process.output] == []


@pytest.mark.processes
@pytest.mark.django_db(transaction=True)
def test_what_is_deleted_leaves_the_volume_files_and_a_receipt_waits_for_that(compose_s3, user, other_user):
    def save(owner, text):
        run = Run.objects.create(user=owner, crew="c", status="failed")
        # Random bytes around the text keep the server from compressing it.
        return save_artifact(run=run, name="report.bin", content=os.urandom(500) + text + os.urandom(500))

    # Every volume holds far more than is deleted from it.
    for number in range(40):
        storage.write(f"policy-source/{number}", os.urandom(100_000))
    save(user, b"zebrafish")
    kept, deleted = save(other_user, b"quokka"), save(other_user, b"axolotl")
    assert all(map(compose_s3.holds, [b"zebrafish", b"quokka", b"axolotl"]))

    erase_user(name="alice")
    assert not compose_s3.holds(b"zebrafish")

    storage.delete(deleted.key)
    wait_until(lambda: not compose_s3.holds(b"axolotl"), what="a vacuum")
    assert b"quokka" in storage.read(kept.key)


@pytest.mark.django_db(transaction=True)
def test_no_receipt_is_given_until_the_vacuum_is_done(with_s3, settings, monkeypatch, user):
    settings.CREWKEEP_S3_VACUUM = True
    monkeypatch.setattr("memory.storage.bucket.VACUUM_SECONDS", 0)

    with pytest.raises(Unavailable, match="has not cleared deleted objects"):
        erase_user(name="alice")

    settings.CREWKEEP_S3_VACUUM = False
    assert erase_user(name="alice").finished_at
