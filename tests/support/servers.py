"""Real PostgreSQL, Redis, Chroma and S3 servers on free loopback ports. They keep their data across a restart."""

import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import httpx
import psycopg2
import redis

from tests.support.processes import Process, free_port, wait_until


class MissingServer(Exception):
    pass


def find_program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = [Path(sys.executable).parent, Path(__file__).parents[2] / ".ci/tools/bin", *debian, os.environ["PATH"]]
    if path := shutil.which(name, path=os.pathsep.join(map(str, folders))):
        return path
    raise MissingServer(f"`{name}` is not installed")


class Server:
    program = ""
    stop_signal = signal.SIGTERM
    not_up_yet = (httpx.HTTPError,)

    def __init__(self):
        self.binary = find_program(self.program)
        self.folder = Path(tempfile.mkdtemp(prefix=f"crewkeep-{self.program}-"))
        self.port = free_port()
        self.options = {}
        self.process = None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        if self.process:
            self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def start(self):
        """Have it up and answering, whether it was stopped, frozen or running."""
        if self.process and self.process.running:
            self.process.thaw()
        else:
            self.process = Process([self.binary, *self.arguments()], folder=self.folder, **self.options)
        wait_until(self.is_up, seconds=90, what=self.program)
        return self

    def is_up(self):
        assert self.process.running, f"{self.program} exited:\n{self.process.output}"
        with suppress(*self.not_up_yet):
            return self.probe() is not False

    def stop(self):
        self.process.stop(self.stop_signal)

    def kill(self):
        self.process.kill()

    def freeze(self):
        self.process.freeze()

    def restart(self):
        self.stop()
        return self.start()


class Postgres(Server):
    program = "postgres"
    stop_signal = signal.SIGINT
    not_up_yet = (psycopg2.OperationalError,)

    def __init__(self):
        super().__init__()
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root.
            self.options = {"user": "nobody"}
            shutil.chown(self.folder, "nobody")
        initdb = [find_program("initdb"), "-D", "data", "-U", "crewkeep", "-A", "trust", "-E", "UTF8"]
        subprocess.run(
            [*initdb, "--no-locale", "--no-sync"], cwd=self.folder, check=True, capture_output=True, **self.options
        )

    def arguments(self):
        return ["-D", "data", "-p", self.port, "-h", "127.0.0.1", "-k", ""]

    def kill(self):
        # Unlike SIGKILL, an immediate shutdown frees the shared memory. The next start still recovers from the log.
        self.process.thaw()
        self.process.stop(signal.SIGQUIT)

    @property
    def url(self):
        return self.database_url("postgres")

    def database_url(self, name):
        return f"postgresql://crewkeep@127.0.0.1:{self.port}/{name}"

    def probe(self):
        self.execute("SELECT 1")

    def execute(self, statement):
        with closing(psycopg2.connect(self.url)) as connection:
            connection.autocommit = True
            connection.cursor().execute(statement)

    def create_database(self, *, template="template1"):
        name = f"crewkeep_{secrets.token_hex(4)}"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return name


class Redis(Server):
    program = "redis-server"
    not_up_yet = (redis.RedisError,)

    def arguments(self):
        return ["--port", self.port, "--bind", "127.0.0.1", "--appendonly", "yes", "--save", ""]

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}/0"

    def client(self):
        return redis.Redis.from_url(self.url)

    def probe(self):
        self.client().dbsize()

    def empty(self):
        self.client().flushall()


class Chroma(Server):
    program = "chroma"

    def __init__(self):
        super().__init__()
        self.options = {"env": os.environ | {"ANONYMIZED_TELEMETRY": "False"}}

    def arguments(self):
        return ["run", "--path", "data", "--host", "127.0.0.1", "--port", self.port]

    def probe(self):
        httpx.get(f"{self.url}/api/v2/heartbeat").raise_for_status()

    def empty(self):
        collections = f"{self.url}/api/v2/tenants/default_tenant/databases/default_database/collections"
        for collection in httpx.get(collections).json():
            httpx.delete(f"{collections}/{collection['name']}").raise_for_status()


class S3(Server):
    """SeaweedFS, which checks signatures against these credentials."""

    program = "weed"
    credentials = {
        "AWS_ACCESS_KEY_ID": "crewkeep-test",
        "AWS_SECRET_ACCESS_KEY": "crewkeep-test-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
    }

    def __init__(self):
        super().__init__()
        # Each bucket would get seven volumes, and a new master makes none after its first for 15 s.
        self.options = {"env": os.environ | self.credentials | {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}}
        parts = ["master.port", "volume.port", "filer.port"]
        self.ports = {name: free_port() for name in [*parts, *(f"{part}.grpc" for part in parts), "s3.port.grpc"]}

    def arguments(self):
        return [
            *("server", "-s3", "-s3.port.iceberg=0", "-volume.max=1000"),
            *("-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-master.peers=none"),
            *self.local_flags(),
        ]

    def local_flags(self):
        return [
            *("-dir=.", "-ip=127.0.0.1", "-s3.ip.bind=127.0.0.1", f"-s3.port={self.port}"),
            *("-volume.preStopSeconds=0", "-volume.minFreeSpace=0"),
            *(f"-filer.localSocket={self.folder}/filer.sock", f"-s3.localSocket={self.folder}/s3.sock"),
            *(f"-{name}={port}" for name, port in self.ports.items()),
        ]

    def client(self):
        import boto3

        access_key, secret_key, region = self.credentials.values()
        return boto3.client(
            "s3", region, endpoint_url=self.url, aws_access_key_id=access_key, aws_secret_access_key=secret_key
        )

    def probe(self):
        httpx.get(f"{self.url}/healthz").raise_for_status()
        # The gateway answers before a volume server has joined, and a write would fail until then.
        return httpx.get(f"http://127.0.0.1:{self.ports['master.port']}/dir/status").json()["Topology"]["Max"] > 0

    def create_bucket(self):
        name = f"crewkeep-{secrets.token_hex(4)}"
        self.client().create_bucket(Bucket=name)
        return name

    def environment(self, bucket):
        return self.credentials | {"CREWKEEP_S3_BUCKET": bucket, "CREWKEEP_S3_ENDPOINT_URL": self.url}
