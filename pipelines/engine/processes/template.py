"""The template process, which forks each run's process, watches its memory, and ends it with all its children."""

import ctypes
import importlib
import os
import shutil
import signal
import socket
import sys
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from types import ModuleType
from typing import NoReturn

import django
import psutil

# How long a run that is told to stop has to unwind, before it is killed.
GRACE_SECONDS = 1.5
WEIGH_SECONDS = 0.5
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36

# A process that has no run yet: its id, and the socket by which it is given one.
Fork = tuple[int, socket.socket]


@dataclass(frozen=True)
class Order:
    scratch: Path
    # In bytes. 0 is no limit.
    memory_limit: int
    # Whether to have a process ready for the next order.
    expect_more: bool


@dataclass(frozen=True)
class Exit:
    # Negative for a signal.
    code: int
    over_memory: bool


@dataclass
class Child:
    pid: int
    order: Order
    # The worker is told the process's id here, and later its Exit. Whatever the worker sends means "stop".
    line: Connection
    kill_at: float | None = None
    over_memory: bool = False


def main(descriptor: int) -> None:
    # A supervisor may signal every process at once, and the worker must still be able to finish its calls.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGCHLD):
        signal.signal(number, lambda *_: None)
    django.setup()
    inside = importlib.import_module("pipelines.engine.processes.inside")
    inside.warm_up()
    Template(socket.socket(fileno=descriptor), inside).serve()
    os._exit(0)


class Template:
    def __init__(self, control: socket.socket, inside: ModuleType) -> None:
        self.control: socket.socket | None = control
        self.inside = inside
        self.children: dict[int, Child] = {}
        self.spare: Fork | None = None
        self.signalled, self.signals = socket.socketpair()
        self.expects_more = False
        self.ordered_at = self.weighed_at = 0.0

    def serve(self) -> None:
        self.signals.setblocking(False)
        signal.set_wakeup_fd(self.signals.fileno(), warn_on_full_buffer=False)
        set_option(PR_SET_CHILD_SUBREAPER, 1)
        while self.control or self.children:
            listening = [child.line for child in self.children.values() if child.kill_at is None]
            sources: list[Connection | socket.socket] = [self.signalled, *listening, *filter(None, [self.control])]
            ready = wait(sources, timeout=WEIGH_SECONDS / 2 if self.children else None)
            if self.signalled in ready:
                self.signalled.recv(4096)
            if self.control and self.control in ready:
                self.take_order(self.control)
            for child in self.children.values():
                if child.line in ready:
                    stop(child)
                if child.kill_at is not None and time.monotonic() >= child.kill_at:
                    signal_group(child.pid, signal.SIGKILL)
            self.reap()
            self.weigh()
            self.keep_a_spare()

    def take_order(self, control: socket.socket) -> None:
        try:
            _, descriptors, _, _ = socket.recv_fds(control, 1, 3)
        except OSError:
            descriptors = []
        if not descriptors:
            # The worker has ended, and nobody will store what its runs go on to do.
            self.control = None
            for child in self.children.values():
                child.kill_at = 0
            return
        line = Connection(descriptors[0])
        with suppress(EOFError, OSError):
            order = line.recv()
            self.expects_more, self.ordered_at = order.expect_more, time.monotonic()
            pid, door = self.ready_spare() or self.fork(rehearse=False, closing=descriptors)
            self.children[pid] = Child(pid, order, line)
            with door:
                socket.send_fds(door, [b"."], descriptors[1:])
            line.send(pid)
        for descriptor in descriptors[1:]:
            os.close(descriptor)

    def keep_a_spare(self) -> None:
        """Not while a run has only just started, which it would slow down."""
        is_calm = not self.children or time.monotonic() - self.ordered_at > WEIGH_SECONDS
        if self.control and self.expects_more and self.spare is None and is_calm:
            self.spare = self.fork(rehearse=True, closing=[])

    def ready_spare(self) -> Fork | None:
        """In a rush the spare is still rehearsing, and a plain fork is quicker."""
        if self.spare is None or not wait([self.spare[1]], timeout=0):
            return None
        spare, self.spare = self.spare, None
        # One that has died has closed its door, and is reaped with the orphans.
        spare[1].recv(1)
        return None if wait([spare[1]], timeout=0) else spare

    def fork(self, *, rehearse: bool, closing: list[int]) -> Fork:
        door, inner_door = socket.socketpair()
        pid = os.fork()
        if not pid:
            self.become_run(inner_door, rehearse, [door.fileno(), *closing])
        inner_door.close()
        # Also here, so that the group exists before anybody signals it.
        with suppress(OSError):
            os.setpgid(pid, pid)
        return pid, door

    def become_run(self, door: socket.socket, rehearse: bool, closing: list[int]) -> NoReturn:
        try:
            os.setpgid(0, 0)
            set_option(PR_SET_PDEATHSIG, signal.SIGKILL)
            # Its children's orphans stay its own, so that they count towards its memory and end with it.
            set_option(PR_SET_CHILD_SUBREAPER, 1)
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for child in self.children.values():
                child.line.close()
            for other in (self.control, self.signalled, self.signals, self.spare[1] if self.spare else None):
                if other:
                    other.close()
            for descriptor in closing:
                os.close(descriptor)
            if rehearse:
                self.inside.rehearse()
                door.send(b".")
            if descriptors := socket.recv_fds(door, 1, 2)[1]:
                door.close()
                self.run(*descriptors)
            os._exit(0)
        except ConnectionError:
            # The template has ended.
            os._exit(0)
        except BaseException:
            sys.excepthook(*sys.exc_info())
        os._exit(1)

    def run(self, pipe: int, output: int) -> None:
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        os.set_inheritable(pipe, False)
        self.inside.main(Connection(pipe))

    def reap(self) -> None:
        for child in list(self.children.values()):
            pid, status = os.waitpid(child.pid, os.WNOHANG)
            if not pid:
                continue
            del self.children[pid]
            signal_group(pid, signal.SIGKILL)
            self.kill_orphans()
            with child.line:
                try:
                    child.line.send(Exit(os.waitstatus_to_exitcode(status), child.over_memory))
                except OSError:
                    # The worker would have done this.
                    shutil.rmtree(child.order.scratch, ignore_errors=True)

    def kill_orphans(self) -> None:
        """What a run started is handed to this process when the run ends, even if it has left the run's group."""
        known = {*self.children, self.spare and self.spare[0]}
        while orphans := [process for process in psutil.Process().children() if process.pid not in known]:
            for orphan in orphans:
                try:
                    orphan.kill()
                    os.waitpid(orphan.pid, 0)
                except (psutil.Error, OSError):
                    return

    def weigh(self) -> None:
        if not self.children or time.monotonic() - self.weighed_at < WEIGH_SECONDS:
            return
        self.weighed_at = time.monotonic()
        offspring: dict[int, list[psutil.Process]] = defaultdict(list)
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                offspring[process.ppid()].append(process)
        for process in offspring[os.getpid()]:
            family = [process]
            for member in family:
                family += offspring[member.pid]
            child = self.children.get(process.pid)
            if child and holds_more(family, child.order.memory_limit):
                child.over_memory = True
                signal_group(child.pid, signal.SIGKILL)


def holds_more(family: list[psutil.Process], limit: int) -> bool:
    with suppress(psutil.Error):
        # The resident size is quick to read, but counts the pages that every run shares with the template.
        resident = sum(member.memory_info().rss for member in family)
        return 0 < limit < resident and limit < sum(member.memory_full_info().uss for member in family)
    return False


def stop(child: Child) -> None:
    child.kill_at = time.monotonic() + GRACE_SECONDS
    signal_group(child.pid, signal.SIGTERM)


def signal_group(pid: int, number: int) -> None:
    with suppress(OSError):
        os.killpg(pid, number)


def set_option(option: int, value: int) -> None:
    """Other systems lack these options. There, a child that leaves its run's process group is not found."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, int(value), 0, 0, 0)
