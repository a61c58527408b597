import gc
import io
import json
import os
import shutil
from contextlib import contextmanager

import pytest
from django.conf import settings as django_settings
from django.core.management import call_command
from django.utils import translation
from filelock import FileLock
from hypothesis import settings as hypothesis_settings

from memory.jobs.job import kept
from memory.jobs.processes import withdraw_stop
from memory.outages import down_until
from memory.recall import cache as recall_cache
from memory.users import get_user
from project.celery import app as celery_app
from project.cli import collect_garbage_less
from project.settings.services import database
from tests.support import servers
from tests.support.certificates import parse_each_bundle_once
from tests.support.chat_server import ChatServer
from tests.support.dealing import deal, starts_processes
from tests.support.embedding_server import EmbeddingServer
from tests.support.installation import ROOT, Installation
from tests.support.repeating import is_repeated

collect_garbage_less()
parse_each_bundle_once()
Installation.forks = True
# The watcher cannot see the rows of a test's transaction, and would drop their index in the middle of the test.
recall_cache.WATCH_SECONDS = 86_400
hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--postgresql", action="store_true", help="Run the database tests on PostgreSQL, not SQLite.")
    parser.addoption("--require-servers", action="store_true", help="Fail, not skip, when a server is not installed.")
    parser.addoption("--slow", action="store_true", help="Include the slow tests, as CI does.")
    parser.addoption("--exhaustive", action="store_true", help="Also include those that are too long even for CI.")


def wants_slow_tests(config):
    names_files = any(".py" in argument for argument in config.args)
    return names_files or config.getoption("slow") or config.getoption("exhaustive")


def is_slow(item):
    return bool(starts_processes(item) or "open_page" in item.fixturenames or item.get_closest_marker("slow"))


def pytest_terminal_summary(terminalreporter, config):
    if not wants_slow_tests(config):
        terminalreporter.write_line("The slow tests were left out. Add --slow to run them too, as CI does.")


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    if not wants_slow_tests(config):
        config.hook.pytest_deselected(items=list(filter(is_slow, items)))
        items[:] = [item for item in items if not is_slow(item)]
    for item in items:
        if is_repeated(item):
            item.add_marker("database")
        if item.get_closest_marker("exhaustive") and not config.getoption("exhaustive"):
            item.add_marker(pytest.mark.skip(reason="runs with --exhaustive"))
    yield
    if workers := getattr(config, "workerinput", {}).get("workercount"):
        items[:] = deal(items, workers)
    # What has been imported by now lasts, so no collection need look at it again.
    gc.freeze()


@pytest.fixture(autouse=True)
def isolated(settings, tmp_path):
    """Each test gets its own home folder and storage, and no job left by another."""
    settings.CREWKEEP_HOME = tmp_path / "crewkeep-home"
    settings.CREWKEEP_HOME.mkdir()
    settings.MEDIA_ROOT = settings.CREWKEEP_HOME / "files"
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    yield
    kept.clear()
    withdraw_stop()
    down_until.clear()
    # A request leaves its language active on this thread.
    translation.deactivate()


def delete_rows(operations, style, tables, **options):
    """Empties PostgreSQL's tables after a test. TRUNCATE would make a new file for each table and index."""
    return [f"DELETE FROM {operations.quote_name(table)}" for table in tables]


@pytest.fixture(scope="session")
def django_db_modify_db_settings(request, tmp_path_factory):
    from django.db import connections

    config = connections.settings["default"]
    if request.config.getoption("postgresql"):
        # Not the server of `postgres_server`, which tests may stop.
        server = start_server(request, servers.Postgres)
        server.execute("ALTER SYSTEM SET fsync = off")
        server.execute("SELECT pg_reload_conf()")
        config.update(database(server.url))
        del connections["default"]
        type(connections["default"].ops).sql_flush = delete_rows
    else:
        # A file, because heartbeats and tools use the database from other threads.
        config["TEST"]["NAME"] = str(tmp_path_factory.mktemp("database") / "test.sqlite3")
        config["OPTIONS"] = config["OPTIONS"] | {"init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF"}


@pytest.fixture
def user(db):
    return get_user("alice")


@pytest.fixture
def other_user(db):
    return get_user("bob")


@pytest.fixture
def command(db):
    """Run a management command in this process, and return its JSON, or with `json=False` its text."""

    def run(*arguments, json=True):
        output = io.StringIO()
        call_command(*map(str, arguments), *["--json"] * json, stdout=output)
        return parse(output.getvalue()) if json else output.getvalue()

    def parse(text):
        return json.loads(text) if text else None

    return run


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public documents and questions, which is kept outside the project."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"{folder} is absent")
    return folder


@pytest.fixture
def chat_model(settings):
    with ChatServer() as server:
        for name, value in server.environment.items():
            setattr(settings, name, value)
        yield server


@pytest.fixture
def with_embedder(settings):
    settings.CREWKEEP_EMBEDDER = "onnx:Xenova/all-MiniLM-L6-v2"


@pytest.fixture
def embedding_server(settings):
    with EmbeddingServer() as server:
        settings.CREWKEEP_EMBEDDER = "openai:served"
        settings.CREWKEEP_EMBEDDER_BASE_URL = server.url
        yield server


@contextmanager
def needing_programs(config):
    try:
        yield
    except servers.MissingServer as missing:
        (pytest.fail if config.getoption("require_servers") else pytest.skip)(str(missing))


@pytest.fixture(scope="session")
def program(pytestconfig):
    """Find a program by name. Without it the test is skipped, or in CI fails."""
    return needing_programs(pytestconfig)(servers.find_program)


def start_server(request, kind):
    with needing_programs(request.config):
        server = kind().__enter__()
    request.addfinalizer(server.__exit__)
    return server


@pytest.fixture(scope="session")
def running_server(request):
    """Starts each kind of server once, and brings it back if a test left it down."""
    started = {}

    def get(kind):
        if kind not in started:
            started[kind] = start_server(request, kind)
        return started[kind].start()

    return get


@pytest.fixture
def postgres_server(running_server):
    return running_server(servers.Postgres)


@pytest.fixture
def redis_server(running_server):
    server = running_server(servers.Redis)
    server.empty()
    return server


@pytest.fixture
def chroma_server(running_server):
    server = running_server(servers.Chroma)
    server.empty()
    return server


@pytest.fixture
def s3_server(running_server):
    return running_server(servers.S3)


@pytest.fixture
def with_redis(settings, redis_server):
    """This process uses Redis, but has no worker: do a queued job with `wait_for(job, here=True)`."""
    settings.CREWKEEP_REDIS_URL = redis_server.url
    yield redis_server
    with celery_app.connection_for_write() as broker:
        broker.default_channel.queues.clear()


@pytest.fixture
def with_chroma(settings, chroma_server):
    settings.CREWKEEP_CHROMA_URL = chroma_server.url
    return chroma_server


@pytest.fixture
def use_bucket(settings, monkeypatch):
    def use(server, bucket):
        for name, value in server.credentials.items():
            monkeypatch.setenv(name, value)
        settings.CREWKEEP_S3_BUCKET = bucket
        settings.CREWKEEP_S3_ENDPOINT_URL = server.url
        settings.CREWKEEP_S3_ADDRESSING_STYLE = "path"
        settings.STORAGES = django_settings.STORAGES | {"default": {"BACKEND": "memory.storage.bucket.Bucket"}}

    return use


@pytest.fixture
def with_s3(s3_server, use_bucket):
    """This process stores its files in a new bucket. After changing an S3 setting, assign `settings.STORAGES` again."""
    use_bucket(s3_server, s3_server.create_bucket())
    return s3_server


@pytest.fixture(scope="session")
def migrated_home(tmp_path_factory):
    """Made once, by the worker that needs it first."""
    folder = tmp_path_factory.getbasetemp()
    installation = Installation((folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "template")
    with FileLock(installation.folder / "lock"):
        if not installation.home.exists():
            installation.run("migrate")
    return installation.home


@pytest.fixture
def crewkeep(tmp_path, migrated_home):
    """An embedded installation. Give it a model with `crewkeep.env |= chat_model.environment`."""
    with Installation(tmp_path / "embedded") as installation:
        shutil.copytree(migrated_home, installation.home)
        yield installation


@pytest.fixture(scope="session")
def migrated_database(running_server, tmp_path_factory):
    server = running_server(servers.Postgres)
    name = server.create_database()
    Installation(tmp_path_factory.mktemp("template")).run("migrate", CREWKEEP_DATABASE_URL=server.database_url(name))
    return name


@pytest.fixture
def clustered(tmp_path, postgres_server, migrated_database, redis_server):
    """An installation on PostgreSQL and Redis. Start its workers with `.worker()`."""
    url = postgres_server.database_url(postgres_server.create_database(template=migrated_database))
    with Installation(tmp_path / "distributed", CREWKEEP_DATABASE_URL=url, CREWKEEP_REDIS_URL=redis_server.url) as made:
        yield made


@pytest.fixture
def distributed(clustered, chroma_server, s3_server):
    """The same with Chroma and S3 too."""
    clustered.env |= s3_server.environment(s3_server.create_bucket()) | {"CREWKEEP_CHROMA_URL": chroma_server.url}
    return clustered
