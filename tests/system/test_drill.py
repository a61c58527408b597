import sys

import pytest

from tests.support.installation import ROOT, Installation


@pytest.mark.processes
@pytest.mark.timeout(660)
def test_a_short_drill_with_every_kind_of_fault_finds_nothing(program, tmp_path):
    for name in ("postgres", "redis-server", "chroma", "weed"):
        program(name)
    drill = Installation(tmp_path, PYTHONPATH=str(ROOT))
    drill.program = [sys.executable, "-m", "tests.drill"]

    done = drill.run("--runs", 28, "--users", 4, "--rounds", 1, "--minutes", 10, "--forks")

    assert "audit: 0 findings" in done.stdout
