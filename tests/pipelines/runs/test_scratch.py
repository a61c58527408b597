from memory.jobs import Lease
from pipelines.models import Run
from pipelines.runs.scratch import clear_scratch, scratch_folder


def test_an_attempt_clears_the_files_of_earlier_ones_and_never_its_successors(settings, tmp_path):
    settings.CREWKEEP_HOME, run = tmp_path, Run()
    killed, replaced, working = (Lease(run, attempt) for attempt in (1, 2, 3))
    files = [scratch_folder(lease) / "result.md" for lease in (killed, replaced, working)]
    for file in files:
        file.write_text("A long result.")

    clear_scratch(replaced)
    assert [file.exists() for file in files] == [False, False, True]

    clear_scratch(working)
    assert list((tmp_path / "scratch").iterdir()) == []
