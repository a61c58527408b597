from uuid import UUID

import pytest
from django.core.management import CommandError

from pipelines.models import Run


def test_a_run_is_found_by_the_start_of_its_id_unless_that_is_ambiguous(command, user, other_user):
    mine = Run.objects.create(pk=UUID("abcd1234" + "0" * 24), user=user, crew="mine")
    Run.objects.create(pk=UUID("abcdffff" + "0" * 24), user=other_user, crew="theirs")

    assert command("runs", "show", "ABCD12")["crew"] == "mine"
    assert command("runs", "cancel", "abcd", "--user", "alice")["run"] == str(mine.pk)
    with pytest.raises(CommandError, match="Several runs start with abcd"):
        command("runs", "show", "abcd")
    with pytest.raises(CommandError, match="There is no run"):
        command("runs", "show", "abcdff", "--user", "alice")
