"""The tools over standard input and output, for the one user who is named at the start."""

import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar
from uuid import UUID

import anyio
from asgiref.sync import sync_to_async
from django import db
from django.contrib.auth.models import User
from mcp.server.stdio import stdio_server

from memory.database import explain_failure
from memory.errors import CrewkeepError, NotFound, Unavailable
from memory.jobs import wait_for
from memory.jobs.job import has_workers, leave_for_server
from memory.jobs.processes import request_stop
from memory.jobs.worker import do_later_jobs, refreshed
from memory.users import find_user
from pipelines.models import Run
from project.mcp.tools import caller, server

logger = logging.getLogger(__name__)

T = TypeVar("T")

STDOUT, STDERR = 1, 2
LOOK_SECONDS = 0.2


@dataclass
class LocalCaller:
    username: str
    # With no worker to tell, each run has a thread here, so that the other tools still answer.
    working: dict[UUID, threading.Thread] = field(default_factory=dict)

    async def call(self, function: Callable[[User], T]) -> T:
        # The jobs that a run queues are left to its own thread. Done here, a slow one would hold up every tool.
        return await sync_to_async(as_a_command)(lambda: function(self.user()), with_later_jobs=not self.working)

    async def start(self, function: Callable[[User], Run]) -> Run:
        def queue(user: User) -> Run:
            run = function(user)
            if not has_workers():
                leave_for_server(run)
            return run

        return await self.call(queue)

    async def wait(self, run: Run, seconds: float) -> None:
        # Also a run that was left unfinished when the editor last closed.
        if not has_workers() and run.pk not in self.working:
            self.working[run.pk] = threading.Thread(target=self.work, args=[Run(pk=run.pk)], daemon=True)
            self.working[run.pk].start()
        with anyio.move_on_after(seconds):
            while await self.call(lambda user: refreshed(run).is_active):
                await anyio.sleep(LOOK_SECONDS)

    def user(self) -> User:
        # Read for each call, since the person may be deactivated or erased while an editor stays open.
        user = find_user(self.username)
        if not user.is_active:
            raise NotFound(f"The user {self.username!r} is deactivated.")
        return user

    def work(self, run: Run) -> None:
        try:
            with suppress(CrewkeepError):
                as_a_command(lambda: wait_for(run))
        finally:
            del self.working[run.pk]

    def hand_back(self) -> None:
        """Each run stores its call in flight, and goes back to the queue."""
        request_stop()
        for thread in list(self.working.values()):
            thread.join()


def as_a_command(function: Callable[[], T], *, with_later_jobs: bool = True) -> T:
    """Call it, and then do the jobs that it queued."""
    try:
        return function()
    except db.Error as error:
        raise Unavailable(explain_failure(error)) from error
    finally:
        if with_later_jobs:
            do_later_jobs(logger.warning)
        # An editor stays open for days, and would hold one of the database's connections all that time.
        db.connection.close()


def serve(username: str) -> None:
    """Speak the protocol until the client leaves."""
    # The protocol keeps the real standard output. Whatever else writes there, C code included, reaches stderr.
    protocol = os.fdopen(os.dup(STDOUT), "w", encoding="utf-8")
    os.dup2(STDERR, STDOUT)
    local = LocalCaller(username)

    async def talk() -> None:
        caller.set(local)
        async with stdio_server(stdout=anyio.wrap_file(protocol)) as (reading, writing):
            await server().run(reading, writing, server().create_initialization_options())

    anyio.run(talk)
    local.hand_back()
