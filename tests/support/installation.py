"""Crewkeep as an operator drives it: separate processes that share an environment."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support.processes import Process, free_port

ROOT = Path(__file__).parents[2]


class Installation:
    """Commands run in `folder`, with `env`. Leaving the context kills whatever was started."""

    def __init__(self, folder, **env):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.home = self.folder / "home"
        self.program = [sys.executable, ROOT / "manage.py"]
        self.env = os.environ | {"CREWKEEP_HOME": str(self.home), "PYTHONUNBUFFERED": "1"} | env
        self.processes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()

    def run(self, *arguments, check=True, **env):
        command = [str(part) for part in (*self.program, *arguments)]
        done = subprocess.run(
            command, env=self.env | env, cwd=self.folder, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert done.returncode == 0 or not check, f"{command} failed:\n{done.stdout}\n{done.stderr}"
        return done

    def json(self, *arguments, check=True, **env):
        return json.loads(self.run(*arguments, "--json", check=check, **env).stdout)

    def error(self, *arguments, **env):
        """The message of a command that must fail without a traceback."""
        done = self.run(*arguments, check=False, **env)
        assert done.returncode != 0, f"{arguments} succeeded:\n{done.stdout}"
        assert "Traceback" not in done.stderr, done.stderr
        return done.stderr

    def python(self, code):
        """Run code with Django set up, and return what it prints."""
        return self.run("shell", "--no-imports", "-c", code).stdout.strip()

    def start(self, *arguments, **env):
        self.processes.append(Process([*self.program, *arguments], folder=self.folder, env=self.env | env))
        return self.processes[-1]

    def worker(self, *arguments, **env):
        """One worker of the crews queue with one child, unless arguments say otherwise."""
        arguments = arguments or ("--queue", "crews", "--concurrency", 1)
        return self.start("worker", *arguments, **env).wait_for_output(" ready.")

    def serve(self, *arguments, **env):
        """The started process has the server's address as `url`."""
        port = free_port()
        process = self.start("serve", "--port", port, *arguments, **env).wait_for_output("Crewkeep is serving")
        process.url = f"http://127.0.0.1:{port}"
        return process
