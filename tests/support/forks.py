"""Starts `manage.py` as a fork of a template process that has imported the libraries, which saves it seconds.

A fork is a process like any other, with its own environment, folder and output, and it imports Crewkeep itself.
"""

import atexit
import importlib
import multiprocessing
import os
import runpy
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import django

# The interpreter or a library reads these as it loads, which is too early for a fork.
READ_AT_START = ("PYTHON", "LC_", "LANG", "HOME", "HF_", "TZ")

template = multiprocessing.get_context("forkserver")
template.set_forkserver_preload(["tests.support.libraries"])
# The template reports an exit only once, so two threads must not ask at the same time.
asking = threading.Lock()


def can_fork(env):
    changed = {name for name, _ in env.items() ^ os.environ.items()} - {"PYTHONUNBUFFERED"}
    return not any(name.startswith(READ_AT_START) for name in changed)


class Fork:
    """As much of `subprocess.Popen` as tests use."""

    def __init__(self, arguments, *, cwd, env, stdout, stderr):
        self.args = arguments
        self.process = template.Process(target=run_script, args=[arguments[1:], cwd, env, stdout, stderr])
        with asking:
            self.process.start()
        self.pid = self.process.pid

    def poll(self):
        with asking:
            return self.process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        started = time.monotonic()
        while self.poll() is None:
            if timeout is not None and time.monotonic() - started > timeout:
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(0.01)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)


def run_script(arguments, cwd, env, stdout, stderr):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for stream, path in ((sys.stdout, stdout), (sys.stderr, stderr)):
        with Path(path).open("ab") as file:
            os.dup2(file.fileno(), stream.fileno())
        stream.reconfigure(line_buffering=True, write_through=True)
    sys.argv = arguments
    sys.path.insert(0, str(Path(arguments[0]).parent))
    stand_by_as_template()
    try:
        runpy.run_path(arguments[0], run_name="__main__")
    finally:
        # A fork would leave without these.
        atexit._run_exitfuncs()


def stand_by_as_template():
    """Fork once more, so that a command which runs a crew need not start its own template from nothing."""
    ours, theirs = socket.socketpair()
    if not os.fork():
        try:
            ours.close()
            os.setsid()
            for descriptor in socket.recv_fds(theirs, 1, 1)[1]:
                theirs.close()
                importlib.import_module("pipelines.engine.processes.template").main(descriptor)
        finally:
            os._exit(0)
    theirs.close()
    setup = django.setup

    def setup_and_offer_it(*arguments, **options):
        django.setup = setup
        setup(*arguments, **options)
        process = importlib.import_module("pipelines.engine.processes.process")
        start_template = process.start_template

        def hand_over(descriptor):
            process.start_template = start_template
            socket.send_fds(ours, [b"."], [descriptor])

        process.start_template = hand_over

    django.setup = setup_and_offer_it
