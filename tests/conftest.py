import gc
import shutil

import pytest
import torch

from tests.projects import Project, small_study


@pytest.fixture(autouse=True)
def _seeded():
    torch.set_num_threads(1)
    torch.manual_seed(0)
    gc.freeze()  # statsmodels collects garbage on every Holm correction
    yield
    gc.unfreeze()


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty study folder, as the working directory."""
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


@pytest.fixture(scope="session")
def _finished_once(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("finished"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.root)
        project.freeze(small_study())
        project.run_in_process()
    return project.root


@pytest.fixture
def finished(_finished_once, project):
    """A study folder in which the small study has run. Each test gets its own copy."""
    shutil.copytree(_finished_once, project.root, dirs_exist_ok=True)
    return project
