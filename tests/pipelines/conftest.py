"""Fixtures for tests that run crews in this process."""

from itertools import count

import pytest

from memory.jobs import wait_for
from pipelines.runs.submission import submit
from tests.support import shape_model
from tests.support.projects import Packages, code, write


@pytest.fixture
def model(chat_model, monkeypatch):
    """The scripted server, answering as the crews in `shapes.py` expect once its script has run out."""
    monkeypatch.setenv("SCRIPTED_URL", chat_model.url)
    chat_model.default = shape_model.reply
    return chat_model


@pytest.fixture
def add_shape(command):
    def add(shape):
        command("add_crew", shape, shape_model.source(shape))
        return shape

    return add


@pytest.fixture
def add_code(command, tmp_path):
    """Register the function `build` of this code, which may use all of `shapes.py`. Return its file."""
    folders = (tmp_path / f"code{number}" for number in count())

    def add(text, name="mine", *, target=":build", files=None):
        file = write(next(folders), {"crew.py": code(text), **(files or {})}) / "crew.py"
        command("add_crew", name, f"{file}{target}")
        return file

    return add


@pytest.fixture
def run_crew(user, model):
    """Submit a run for `user`, do it here, and return it."""

    def run(crew, inputs=None, **options):
        inputs = {"topic": "sheep"} if inputs is None else inputs
        return wait_for(submit(crew=crew, user=user, inputs=inputs, **options))

    return run


@pytest.fixture
def packages(tmp_path, monkeypatch):
    index = Packages(tmp_path)
    for name, value in index.environment.items():
        monkeypatch.setenv(name, value)
    return index
