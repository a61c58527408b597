import sys

import pytest

from tests.support.installation import ROOT, Installation


@pytest.mark.processes
@pytest.mark.timeout(960)
def test_a_short_drill_with_every_kind_of_fault_finds_nothing(program, tmp_path):
    for name in ("postgres", "redis-server", "chroma", "weed"):
        program(name)
    drill = Installation(tmp_path, PYTHONPATH=str(ROOT))
    drill.program = [sys.executable, "-m", "tests.drill"]
    load = ("--runs", 28, "--users", 4, "--scans", 1, "--pause", 0.5)

    done = drill.run(*load, "--rounds", 1, "--disks", "Crewkeep", "--minutes", 15, "--forks")

    assert "audit: 0 findings" in done.stdout
