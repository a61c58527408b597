import argparse
import logging
import os
import signal
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import django

import tests.support.environment  # noqa: F401
from tests import drill
from tests.drill.stack import DISKS, Stack
from tests.support.installation import Installation


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.drill", description=drill.__doc__)
    parser.add_argument("--seed", type=int, default=1, help="Decides the load, and the order and timing of faults.")
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--users", type=int, default=20)
    parser.add_argument("--scans", type=int, default=3, help="How many of the uploads need OCR.")
    parser.add_argument("--pause", type=float, default=4, help="The most seconds that a user waits before a step.")
    parser.add_argument("--disks", nargs="*", choices=DISKS, default=DISKS, help="Whose disks are filled.")
    parser.add_argument("--rounds", type=int, default=2, help="How often each kind of fault strikes.")
    parser.add_argument("--minutes", type=int, default=20, help="The drill fails if it takes longer.")
    parser.add_argument("--logs", type=Path, help="Keep the processes' logs in this folder.")
    parser.add_argument("--footprint", action="store_true", help="Also measure memory, connections and storage.")
    parser.add_argument("--forks", action="store_true", help="Fork processes from a template, as the tests do.")
    options = parser.parse_args()
    Installation.forks = options.forks
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(f"The drill did not end within {options.minutes} minutes."))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("The drill was stopped."))
    signal.alarm(options.minutes * 60)

    with ExitStack() as parts:
        folder = options.logs or parts.enter_context(tempfile.TemporaryDirectory(prefix="crewkeep-drill-"))
        stack = Stack(parts, Path(folder))
        # From here on this process is one more of the installation's.
        os.environ.update(stack.crewkeep.env)
        django.setup()
        # It would warn of every outage that it causes.
        logging.disable(logging.WARNING)
        from tests.drill.course import Drill

        findings = Drill(stack, options).run()
    sys.stdout.writelines(f"FINDING: {finding}\n" for finding in findings)
    sys.exit(f"Seed {options.seed} failed with {len(findings)} findings." if findings else 0)


main()
