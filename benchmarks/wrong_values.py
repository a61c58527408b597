"""What `serve` pays to refuse a body of nearly 4 MB in which every value is wrong."""

import json
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import httpx
import psutil

from benchmarks.harness import Figure
from tests.support.installation import Installation

BODIES = {
    "numbers for texts": ("/api/v1/memories", {"text": "Tea", "categories": [0] * 1_900_000}),
    "empty messages": ("/api/v1/messages", {"messages": [{}] * 1_300_000}),
    "numbers for inputs": ("/api/v1/runs", {"crew": "sales-analysis", "inputs": [0] * 1_900_000}),
    "unknown fields": ("/api/v1/search", dict.fromkeys(map(str, range(360_000)), 0)),
    "an MCP message": ("/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": [{}] * 1_300_000}),
}


def measure(data: Path) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder, Installation(folder) as crewkeep:
        token = crewkeep.json("token", "--user", "alice")["token"]
        server = crewkeep.serve(CREWKEEP_EMBEDDER="none")
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        client = httpx.Client(base_url=server.url, headers=headers, timeout=120)

        def refused(path: str, content: str) -> None:
            if (status := client.post(path, content=content).status_code) not in (400, 406, 413, 422):
                raise RuntimeError(f"{path} answered {status}")

        for path, _ in BODIES.values():
            refused(path, "[]")
        before = megabytes(server.pid, "VmRSS")
        for name, (path, body) in BODIES.items():
            content = json.dumps(body, separators=(",", ":"))
            reading = processor_seconds(os.getpid(), partial(json.loads, content))
            refusing = processor_seconds(server.pid, partial(refused, path, content))
            detail = f"{refusing:.2f} s of processor time against {reading:.2f} s"
            yield Figure(f"Refusing {name}, over parsing the JSON", refusing / reading, detail=detail)
        yield Figure("MB more at the peak", megabytes(server.pid, "VmHWM") - before, at_most=250)
        yield Figure("MB more afterwards", megabytes(server.pid, "VmRSS") - before, at_most=100)


def processor_seconds(pid: int, action: Callable[[], object]) -> float:
    before = psutil.Process(pid).cpu_times()
    action()
    after = psutil.Process(pid).cpu_times()
    return after.user + after.system - before.user - before.system


def megabytes(pid: int, field: str) -> float:
    [kilobytes] = re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes) / 1000
