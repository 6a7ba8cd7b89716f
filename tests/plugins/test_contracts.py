"""The contracts pass on the examples and on built-in entries, and fail on faulty ones."""

import json

import pytest

from benchmarks.common import REPOSITORY
from examples.plugins.test_contracts import *  # noqa: F403
from geoaft import testing
from tests.models import tiny
from tests.projects import TOY

pytest_plugins = ["pytester"]


class TestBuiltInTasks(testing.TaskContract):
    cases = (
        TOY,
        {"task": "prototype", "data": "digits", "latent_dim": 4},
        {"task": "prototype", "data": "digits", "latent_dim": 4, "shots": 2},
    )


class TestATaskInsideAModel(testing.TaskContract):
    cases = (
        {"task": "classification", "data": "digit_images", "model": "tiny", "image_size": 12}
        | {"splits": {"max_train": 60, "max_validation": 20, "max_test": 20}},
    )

    @pytest.fixture
    def home(self, tmp_path):
        tiny.build("dinov2").save_pretrained(tmp_path / "tiny")
        settings = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
        (tmp_path / "tiny/preprocessor_config.json").write_text(json.dumps(settings))
        return tmp_path


class TestDataSetsThatNeedNoDownload(testing.DataSetContract):
    cases = ({"data": "digits"}, {"data": "digit_images"})


@pytest.mark.parametrize(
    ("example", "right", "wrong", "caught_by"),
    [
        ("chebyshev", "-gaps.amax(-1)", "-gaps.square().sum(-1).sqrt()", "finite_at_coincident"),
        ("diagonal", "torch.zeros", "torch.ones", "starts_as_the_unadapted"),
        ("nearest_key", ", generator=each", "", "from_its_seed_alone"),
        ("wine", "labels=labels", "labels=labels + 1", "shapes_and_types"),
    ],
)
def test_a_contract_catches_a_fault(pytester, example, right, wrong, caught_by):
    folder = REPOSITORY / "examples/plugins"
    faulty = (folder / f"{example}.py").read_text(encoding="utf-8").replace(right, wrong)
    (pytester.path / f"{example}.py").write_text(faulty, encoding="utf-8")
    pytester.makepyfile(test_faulty=(folder / "test_contracts.py").read_text())
    run = pytester.inline_run("-k", f"Test{example.replace('_', '')} and {caught_by}", "--tb=no")
    passed, skipped, failed = run.listoutcomes()
    assert not passed + skipped
    assert {report.when for report in failed} == {"call"}
