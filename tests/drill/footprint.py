"""What the installation used during the drill: memory and connections at their peaks, and storage at the end."""

import threading
from collections import Counter
from contextlib import suppress

import psutil
from django.db import connection

from memory import storage

SAMPLE_SECONDS = 3
LARGEST_TABLES = 12
TABLE_SIZES = "SELECT relname, pg_total_relation_size(relid) FROM pg_stat_user_tables"


class Footprint:
    def __init__(self, stack):
        self.stack = stack
        self.memory, self.connections = Counter(), Counter()
        self.tables_before = table_sizes()
        self.done = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def report(self, *, runs):
        self.done.set()
        for name, size in self.memory.items():
            yield f"{name}: at most {size / 2**20:.0f} MB, and {self.connections[name]} connections to PostgreSQL"
        growth = table_sizes() - self.tables_before
        yield f"PostgreSQL, with indexes: {growth.total() // runs} bytes a run"
        for table, size in growth.most_common(LARGEST_TABLES):
            yield f"  {table}: {size // runs}"
        folders = Counter()
        for stored in storage.walk(""):
            folders[stored.key.partition("/")[0]] += stored.size
        yield f"S3: {folders.total() // runs} bytes a run"
        for folder, size in folders.most_common():
            yield f"  {folder}: {size // runs}"

    def _watch(self):
        while not self.done.wait(SAMPLE_SECONDS):
            servers = {name: server.process for name, server in self.stack.servers.items()}
            for name, process in (self.stack.processes | servers).items():
                # A member of the family may end while it is measured.
                with suppress(psutil.Error):
                    self._sample(name, process.family())

    def _sample(self, name, family):
        """Memory is the proportional set size, which counts once the pages that a process shares with its forks."""
        port = self.stack.servers["PostgreSQL"].port
        sockets = [socket for member in family for socket in member.net_connections("tcp4") if socket.raddr]
        connections = sum(socket.raddr.port == port for socket in sockets)
        self.connections[name] = max(self.connections[name], connections)
        self.memory[name] = max(self.memory[name], sum(member.memory_full_info().pss for member in family))


def table_sizes():
    with connection.cursor() as cursor:
        cursor.execute(TABLE_SIZES)
        return Counter(dict(cursor.fetchall()))
