"""The faults. Each one strikes, lasts a while and is over when its function returns."""

import time
from functools import partial

from tests.drill.stack import LEASE_SECONDS


def plan(stack, random, *, rounds):
    """Pairs of a description and an action: every kind once a round, in the seed's order."""
    faults = []
    for _ in range(rounds):
        killed, frozen = (f"crews worker {random.choice([1, 2])}" for _ in range(2))
        kinds = [
            (f"kill {killed}", partial(stack.replace, killed)),
            ("kill the maintenance worker", partial(stack.replace, "maintenance worker")),
            (f"freeze {frozen} past its lease", partial(freeze, stack, frozen)),
            *(
                (f"restart {name}", partial(crash, server, seconds=random.uniform(1, 4)))
                for name, server in stack.servers.items()
            ),
        ]
        faults += random.sample(kinds, len(kinds))
    return faults


def freeze(stack, name):
    stack.processes[name].freeze()
    # The sweeper comes by every five seconds.
    time.sleep(LEASE_SECONDS + 7)
    stack.processes[name].thaw()


def crash(server, *, seconds):
    server.kill()
    time.sleep(seconds)
    server.start()
