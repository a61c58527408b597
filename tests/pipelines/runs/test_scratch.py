from pipelines.runs.scratch import scratch_folder, scratch_root


def test_a_folder_that_a_kill_left_is_removed_and_one_in_use_is_not():
    with scratch_folder("working") as working:
        (scratch_root() / "killed" / "sealed").mkdir(parents=True)
        (scratch_root() / "killed" / "sealed" / "payslip.txt").write_text("4,000")
        (scratch_root() / "killed" / "sealed").chmod(0o500)

        with scratch_folder("next") as following:
            assert set(scratch_root().iterdir()) == {working, following}

    assert not list(scratch_root().iterdir())
