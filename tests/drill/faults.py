"""The faults. Each one strikes, lasts a while and is over when its function returns."""

import time
from contextlib import suppress
from functools import partial

from tests.drill.stack import LEASE_SECONDS, MODEL_TIMEOUT_SECONDS
from tests.support.processes import wait_until

# The sweeper comes by every five seconds.
PAST_THE_LEASE = LEASE_SECONDS + 7
PAST_THE_TIMEOUT = MODEL_TIMEOUT_SECONDS + 1


def plan(stack, random, *, rounds, disks):
    """Pairs of a description and an action: every kind once a round, in the seed's order."""
    faults = []
    for _ in range(rounds):
        killed, frozen = (f"crews worker {random.choice([1, 2])}" for _ in range(2))
        kinds = {
            f"kill {killed}": partial(stack.replace, killed),
            "kill the maintenance worker": partial(stack.replace, "maintenance worker"),
            "kill the web server": partial(stack.replace, "web server"),
            f"freeze {frozen} past its lease": partial(freeze_worker, stack, frozen),
            "freeze the model past a lease and its time-out": partial(freeze, stack.model, seconds=PAST_THE_TIMEOUT),
            "have the webhook receiver fail": partial(refuse, stack.receiver, seconds=random.uniform(0.5, 2)),
        }
        for name, server in stack.servers.items():
            kinds[f"restart {name}"] = partial(crash, server, seconds=random.uniform(1, 4))
        for name in disks:
            kinds[f"fill the disk of {name}"] = partial(fill_disk, stack, name, seconds=random.uniform(3, 6))
        faults += random.sample(list(kinds.items()), len(kinds))
    return faults


def freeze_worker(stack, name):
    freeze(stack.processes[name], seconds=PAST_THE_LEASE)


def freeze(part, *, seconds):
    part.freeze()
    time.sleep(seconds)
    part.thaw()


def refuse(receiver, *, seconds):
    """It ends soon after the first refusal, since a second one of the same delivery would cost half a minute."""
    receiver.status = 500
    # A small wave may have had all its events already.
    with suppress(TimeoutError):
        wait_until(lambda: receiver.requests and receiver.requests[-1].status == 500, seconds=5)
    time.sleep(seconds)
    receiver.status = 200


def crash(server, *, seconds):
    server.kill()
    time.sleep(seconds)
    server.start()


def fill_disk(stack, name, *, seconds):
    with stack.disks[name].full():
        time.sleep(seconds)
    # Crewkeep and Redis must go on by themselves. The others may have given up, so the operator restarts them.
    if name not in ("Crewkeep", "Redis"):
        crash(stack.servers[name], seconds=0)
