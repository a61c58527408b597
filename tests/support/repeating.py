"""Which tests are repeated on PostgreSQL: every one that uses the test database, unless it is excused here.

In an excused folder or file, `pytest.mark.database` has a test repeated all the same.
"""

from tests.support.dealing import starts_processes

DATABASE_FIXTURES = {"db", "transactional_db", "live_server"}

# Their subject is something else, and they reach the database through functions whose own tests are repeated.
EXCUSED = (
    # What is made of a model's replies, and of a crew's definition.
    "tests/pipelines/assistant/",
    "tests/pipelines/engine/crews/",
    "tests/pipelines/engine/test_questions.py",
    "tests/pipelines/engine/flows/test_steps.py::test_a_flow_handed_back",
    "tests/pipelines/engine/projects/test_dependencies.py",
    "tests/pipelines/engine/test_loading.py",
    "tests/pipelines/engine/patches/test_model_calls.py",
    "tests/pipelines/engine/test_ordinary_code.py",
    # Other servers.
    "tests/archive/erasure/test_versions.py",
    "tests/archive/test_interruptions.py::test_a_fault_of_s3",
    "tests/archive/test_interruptions.py::test_a_write_that_hangs",
    "tests/memory/knowledge/test_chroma.py",
    "tests/pipelines/engine/tools/test_files.py",
    # It starts processes, by fixtures that it asks for as it runs.
    "tests/archive/test_backups.py::test_an_empty_installation",
    # Scripts and layout in the browser, and who may open a route.
    "tests/project/admin/test_dead_ends.py",
    "tests/project/admin/test_in_chromium.py",
    "tests/project/web/test_in_chromium.py",
    "tests/project/web/test_routes.py",
)


def is_repeated(item):
    uses_database = item.get_closest_marker("django_db") or DATABASE_FIXTURES & set(item.fixturenames)
    # Crewkeep's own processes have the database that their test gives them, whichever this process has.
    return bool(uses_database) and not starts_processes(item) and not item.nodeid.startswith(EXCUSED)
