"""Every server and process of the distributed form, on loopback."""

from tests.support import servers
from tests.support.installation import Installation
from tests.support.processes import free_port

LEASE_SECONDS = 6
SETTINGS = {
    "CREWKEEP_EMBEDDER": "onnx:Xenova/all-MiniLM-L6-v2",
    "CREWKEEP_LEASE_SECONDS": str(LEASE_SECONDS),
    # The archive takes whatever it may, so that it races with everything else.
    "CREWKEEP_CHAT_RETENTION_DAYS": "0",
    "CREWKEEP_RUN_RETENTION_DAYS": "0",
    "CREWKEEP_REQUESTS_PER_MINUTE": "0",
    "CREWKEEP_RUNS_PER_MINUTE": "0",
}
PROCESSES = {
    "crews worker 1": ("worker", "--queue", "crews", "--concurrency", 2),
    "crews worker 2": ("worker", "--queue", "crews", "--concurrency", 2),
    "maintenance worker": ("worker", "--queue", "background", "--queue", "maintenance"),
    "beat": ("beat",),
}


class Stack:
    def __init__(self, parts, folder, model):
        kinds = {"PostgreSQL": servers.Postgres, "Redis": servers.Redis, "Chroma": servers.Chroma, "S3": servers.S3}
        self.servers = {name: parts.enter_context(kind()) for name, kind in kinds.items()}
        postgres, redis, chroma, s3 = self.servers.values()
        addresses = {
            "CREWKEEP_DATABASE_URL": postgres.database_url(postgres.create_database()),
            "CREWKEEP_REDIS_URL": redis.url,
            "CREWKEEP_CHROMA_URL": chroma.url,
        }
        environment = SETTINGS | addresses | s3.environment(s3.create_bucket()) | model.environment
        self.crewkeep = parts.enter_context(Installation(folder, **environment))
        self.crewkeep.run("migrate")
        self.port = free_port()
        self.processes = {}

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def start(self):
        for name, command in (PROCESSES | {"web": ("serve", "--port", self.port)}).items():
            self.processes[name] = self.crewkeep.start(*command)
        for name, process in self.processes.items():
            process.wait_for_output("Crewkeep is serving" if name == "web" else " ready.")

    def replace(self, name):
        """Kill the process with its children, and start another as a supervisor would."""
        self.processes[name].kill()
        # It imports CrewAI while the load has every core.
        self.processes[name] = self.crewkeep.start(*PROCESSES[name]).wait_for_output(" ready.", seconds=300)
