"""Every server and process of the distributed form, and the outside services that they call. All are on loopback."""

import math
import tempfile
import time
from unittest.mock import patch

from tests.drill.disks import Disk
from tests.drill.model import Model
from tests.support import servers
from tests.support.installation import Installation
from tests.support.processes import free_port
from tests.support.webhook import Webhook

LEASE_SECONDS = 6
MODEL_TIMEOUT_SECONDS = 8
# A process imports its libraries while the load has every core.
START_SECONDS = 300
SETTINGS = {
    "CREWKEEP_EMBEDDER": "onnx:Xenova/all-MiniLM-L6-v2",
    "CREWKEEP_LEASE_SECONDS": str(LEASE_SECONDS),
    "CREWKEEP_LLM_TIMEOUT_SECONDS": str(MODEL_TIMEOUT_SECONDS),
    # The archive takes whatever it may, so that it races with everything else.
    "CREWKEEP_CHAT_RETENTION_DAYS": "0",
    "CREWKEEP_RUN_RETENTION_DAYS": "0",
    "CREWKEEP_REQUESTS_PER_MINUTE": "0",
    "CREWKEEP_RUNS_PER_MINUTE": "0",
}
SERVERS = {"PostgreSQL": servers.Postgres, "Redis": servers.Redis, "Chroma": servers.Chroma, "S3": servers.S3}
# Crewkeep's own disk has its home folder and its temporary files.
DISKS = ["Crewkeep", *SERVERS]


class Stack:
    def __init__(self, parts, folder):
        """`parts` is the ExitStack that ends it all. The processes' logs go into `folder`."""
        self.model = parts.enter_context(Model())
        self.receiver = parts.enter_context(Webhook())
        # The service on which the steps of Flows have their effects.
        self.accounts = parts.enter_context(Webhook())
        self.disks = {name: parts.enter_context(Disk()) for name in DISKS}
        self.servers = {name: parts.enter_context(made_on(self.disks[name], kind)) for name, kind in SERVERS.items()}
        self.crewkeep = parts.enter_context(Installation(folder, **self._environment()))
        self.crewkeep.run("migrate")
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.commands = {
            "crews worker 1": ("worker", "--queue", "crews", "--concurrency", 2),
            "crews worker 2": ("worker", "--queue", "crews", "--concurrency", 2),
            "maintenance worker": ("worker", "--queue", "background", "--queue", "maintenance"),
            "beat": ("beat",),
            "web server": ("serve", "--port", port),
        }
        self.processes = {}
        # When each process that was killed was ready again.
        self.back_at = {}

    def start(self):
        for name, command in self.commands.items():
            self.processes[name] = self.crewkeep.start(*command)
        for name in self.processes:
            self._wait_until_ready(name)

    def replace(self, name):
        """Kill the process with its children, and start another as a supervisor would."""
        self.back_at[name] = math.inf
        self.processes[name].kill()
        self.processes[name] = self.crewkeep.start(*self.commands[name])
        self._wait_until_ready(name)
        self.back_at[name] = time.monotonic()

    def stop(self, name):
        self.processes.pop(name).stop(seconds=START_SECONDS)

    def was_down(self, name, *, since):
        return self.back_at.get(name, -math.inf) >= since

    def _wait_until_ready(self, name):
        greeting = "Crewkeep is serving" if name == "web server" else " ready."
        self.processes[name].wait_for_output(greeting, seconds=START_SECONDS)

    def _environment(self):
        postgres, redis, chroma, s3 = self.servers.values()
        disk = self.disks["Crewkeep"].path
        places = {
            "CREWKEEP_HOME": str(disk / "home"),
            "TMPDIR": str(disk),
            "CREWKEEP_DATABASE_URL": postgres.database_url(postgres.create_database()),
            "CREWKEEP_REDIS_URL": redis.url,
            "CREWKEEP_CHROMA_URL": chroma.url,
            "ACCOUNTS_URL": self.accounts.url,
        }
        return SETTINGS | places | s3.environment(s3.create_bucket()) | self.model.environment


def made_on(disk, kind):
    """A server keeps its data in a temporary folder."""
    with patch.object(tempfile, "tempdir", str(disk.path)):
        return kind()
