import pytest

from tests.tasks.own import write_home


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    write_home(folder := tmp_path_factory.mktemp("home"))
    return folder
