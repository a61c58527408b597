"""Crewkeep as an operator drives it: separate processes that share an environment."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.forks import Fork, can_fork
from tests.support.processes import Process, free_port, spawn

ROOT = Path(__file__).parents[2]
MANAGE = [sys.executable, ROOT / "manage.py"]


class Installation:
    """Commands run in `folder`, with `env`. Leaving the context kills whatever was started."""

    # Tests turn this on. A benchmark measures whole processes, with their start and their memory.
    forks = False

    def __init__(self, folder, **env):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.home = self.folder / "home"
        self.program = list(MANAGE)
        self.env = os.environ | {"CREWKEEP_HOME": str(self.home), "PYTHONUNBUFFERED": "1"} | env
        self.processes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()

    def launcher(self, env):
        return Fork if self.forks and self.program == MANAGE and can_fork(env) else spawn

    def run(self, *arguments, check=True, **env):
        command = [str(part) for part in (*self.program, *arguments)]
        env = self.env | env
        with tempfile.TemporaryDirectory() as folder:
            stdout, stderr = Path(folder, "stdout"), Path(folder, "stderr")
            process = self.launcher(env)(command, cwd=self.folder, env=env, stdout=stdout, stderr=stderr)
            try:
                process.wait()
            finally:
                # If the test timed out meanwhile.
                process.send_signal(signal.SIGKILL)
            done = subprocess.CompletedProcess(command, process.returncode, stdout.read_text(), stderr.read_text())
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
        env = self.env | env
        command = [*self.program, *arguments]
        self.processes.append(Process(command, folder=self.folder, launch=self.launcher(env), env=env))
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
