import pytest

from geoaft import testing
from tests.tasks.own import GRADED, PROMPTS, write_home
from tests.tasks.tables import measured


class TestRegressionAndGeneration(testing.TaskContract):
    cases = (
        {"task": "regression", "data": GRADED, "model": "bert", "max_tokens": 16},
        {"task": "regression", "data": {"path": "table.csv", "features": ["*"], "label": "d"}},
        {"task": "generation", "data": PROMPTS, "model": "gpt2", "max_tokens": 16},
    )

    @pytest.fixture(scope="class")
    @classmethod
    def home(cls, tmp_path_factory):
        write_home(folder := tmp_path_factory.mktemp("home"))
        measured(60).to_csv(folder / "table.csv", index=False)
        return folder
