"""Child processes that a test can stop, kill and freeze."""

import os
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

taken_ports = set()


def free_port():
    """A port below the range that the kernel hands out, so that it is still free when a server restarts."""
    while True:
        port = 10_000 + int.from_bytes(os.urandom(2)) % 20_000
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            if port not in taken_ports:
                taken_ports.add(port)
                return port


def wait_until(condition, *, seconds=60, what="the condition"):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {what}.")
        time.sleep(0.05)
    return value


def spawn(arguments, *, stdout, stderr, **options):
    """Start a program that adds its output to the files at these paths."""
    with stdout.open("ab") as output, stderr.open("ab") as errors:
        return subprocess.Popen(arguments, stdin=subprocess.DEVNULL, stdout=output, stderr=errors, **options)


class Process:
    """A child with its output in a file. `kill`, `freeze` and `thaw` reach its own children too."""

    def __init__(self, arguments, *, folder, launch=spawn, **options):
        handle, name = tempfile.mkstemp(dir=folder, suffix=".log")
        os.close(handle)
        self.log = Path(name)
        self.popen = launch(list(map(str, arguments)), cwd=folder, stdout=self.log, stderr=self.log, **options)

    @property
    def pid(self):
        return self.popen.pid

    @property
    def running(self):
        return self.popen.poll() is None

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def wait_for_output(self, text, *, count=1, seconds=90):
        def printed():
            alive = self.running
            found = self.output.count(text) >= count
            assert found or alive, f"The process ended without printing {text!r}:\n{self.output}"
            return found

        wait_until(printed, seconds=seconds, what=f"{text!r} in {self.log}")
        return self

    def family(self):
        with suppress(psutil.NoSuchProcess):
            if self.running:
                parent = psutil.Process(self.pid)
                return [parent, *parent.children(recursive=True)]
        return []

    def signal_family(self, number):
        for member in self.family():
            with suppress(psutil.NoSuchProcess):
                member.send_signal(number)

    def stop(self, number=signal.SIGTERM, *, seconds=60):
        """Signal the parent alone, as a supervisor does, and return its exit code."""
        self.popen.send_signal(number)
        return self.popen.wait(seconds)

    def kill(self):
        self.signal_family(signal.SIGKILL)
        self.popen.wait()

    def freeze(self):
        self.signal_family(signal.SIGSTOP)

    def thaw(self):
        self.signal_family(signal.SIGCONT)
