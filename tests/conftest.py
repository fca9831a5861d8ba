import json
import os
import sys
from unittest import mock

import pytest
from folders import REPO, Folder
from model_server import ModelServer
from repositories import AGENT, GOOD, Repository

from markscheme.models.provider import PROVIDERS

HEADER_VARIABLES = ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS")


@pytest.fixture(autouse=True)
def _no_real_providers():
    """With no key and no address from the environment, a test can reach only the servers that it starts."""
    ours = [name for preset in PROVIDERS.working().values() for name in (preset.key_env, preset.url_env)]
    with mock.patch.dict(os.environ):
        for name in (*filter(None, ours), *HEADER_VARIABLES, "GITHUB_STEP_SUMMARY", "MARKSCHEME_DB", "FORCE_COLOR"):
            os.environ.pop(name, None)
        yield


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with mock.patch.dict(os.environ, MARKSCHEME_CACHE_DIR=str(tmp_path_factory.mktemp("cache"))):
        yield


@pytest.fixture
def server():
    server = ModelServer()
    yield server
    server.stop()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty folder, which is the working folder too."""
    monkeypatch.chdir(tmp_path)
    return Folder(tmp_path)


@pytest.fixture
def repo(folder, monkeypatch):
    """A repository with an agent and an eval of six cases, none of it committed yet."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    repo = Repository(folder.path)
    repo.write(".gitignore", "__pycache__\n")
    repo.write("agent.py", GOOD)
    repo.eval(6, variants=AGENT, graders={"same": {"check": "equals"}})
    return repo


@pytest.fixture(scope="session")
def public_data():
    """Reads a public data set that is kept beside the repository, not in it."""

    def read(name):
        path = REPO.parent / "shared" / "data" / name
        if not path.exists():
            pytest.skip(f"the public data file ../shared/data/{name} is not here")
        with path.open(encoding="utf-8") as file:
            return [json.loads(line) for line in file]

    return read
