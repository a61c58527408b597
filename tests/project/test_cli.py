import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.management import CommandError
from django.db import OperationalError

from project.schedule.maintenance import start_maintenance
from tests.support.installation import Installation
from tests.support.processes import free_port


@pytest.mark.slow
def test_first_commands_that_start_together_share_one_new_installation(tmp_path):
    crewkeep = Installation(tmp_path / "new")
    code = (
        "from django.conf import settings; from memory.users import get_user; get_user('a'); print(settings.SECRET_KEY)"
    )

    with ThreadPoolExecutor() as pool:
        keys = set(pool.map(crewkeep.python, [code, code]))

    assert keys == {(crewkeep.home / "secret-key").read_text()}
    assert stat.S_IMODE(crewkeep.home.stat().st_mode) == 0o700
    assert [path.name for path in crewkeep.folder.iterdir()] == ["home"]


def test_every_wrong_setting_is_explained_at_once_without_its_value(crewkeep):
    message = crewkeep.error(
        "health",
        CREWKEEP_LEASE_SECONDS="soon",
        CREWKEEP_DATABASE_URL="mysql://root:hunter2@127.0.0.1/x",
        CREWKEEP_REDIS_URL="127.0.0.1:6379",
        CREWKEEP_S3_ENDPOINT_URL="http://127.0.0.1:9",
        CREWKEEP_LLM_MODLE="small",
        CREWKEEP_TIME_ZONE="Beijing",
    )

    for hint in [
        "a number, 1 or more",
        "postgresql://USER",
        "redis://HOST",
        "CREWKEEP_S3_BUCKET is not",
        "Asia/Shanghai",
    ]:
        assert hint in message
    assert "Did you mean CREWKEEP_LLM_MODEL?" in message
    assert "hunter2" not in message


def test_a_dotenv_file_is_read_and_the_environment_wins(crewkeep):
    (crewkeep.folder / ".env").write_bytes(b"\xef\xbb\xbfCREWKEEP_LLM_MODEL='from file'\r\nCREWKEEP_MAX_ATTEMPTS=7\r\n")
    crewkeep.env |= {"PYTHON_DOTENV_DISABLED": "", "CREWKEEP_MAX_ATTEMPTS": "9"}

    printed = crewkeep.python(
        "from django.conf import settings as s; print(s.CREWKEEP_LLM_MODEL, s.CREWKEEP_MAX_ATTEMPTS)"
    )

    assert printed == "from file 9"


def test_a_home_that_cannot_be_made_is_explained(crewkeep):
    assert "Set CREWKEEP_HOME" in crewkeep.error("check", CREWKEEP_HOME=str(crewkeep.home / "secret-key" / "below"))


def test_a_worker_without_redis_is_refused_with_the_reason(crewkeep):
    assert "Set CREWKEEP_REDIS_URL" in crewkeep.error("worker")


def test_a_database_that_is_down_is_explained(crewkeep):
    url = f"postgresql://crewkeep@127.0.0.1:{free_port()}/crewkeep"

    assert "Check CREWKEEP_DATABASE_URL" in crewkeep.error("maintain", CREWKEEP_DATABASE_URL=url)


def test_a_database_without_tables_says_how_to_get_them(crewkeep, postgres_server):
    url = postgres_server.database_url(postgres_server.create_database())

    assert "crewkeep migrate" in crewkeep.error("maintain", CREWKEEP_DATABASE_URL=url)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["worker", "--concurrency", "-1"], "1 or more"),
        (["token", "--user", "alice", "--revoke", "\udcff"], "no valid token"),
    ],
)
def test_an_unusable_argument_is_explained(command, user, arguments, message):
    with pytest.raises(CommandError, match=message):
        command(*arguments)


def test_a_database_failure_in_a_later_job_does_not_fail_the_command(command, monkeypatch, capsys):
    def lock_out(lease):
        raise OperationalError("database is locked")

    monkeypatch.setattr("project.schedule.maintenance.perform", lock_out)
    start_maintenance("prune")

    assert command("token", "--user", "alice")["token"]
    assert "A later job is left for a server" in capsys.readouterr().err


def test_chinese_reaches_a_pipe_as_utf8_in_an_ascii_locale(crewkeep):
    crewkeep.run("remember", "我在成都工作")

    [fact] = crewkeep.json("export_memory", LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")

    assert fact["text"] == "我在成都工作"
