"""The contracts pass on the examples and on built-in entries, and fail on faulty ones."""

import pytest

from benchmarks.common import REPOSITORY
from examples.plugins.test_contracts import *  # noqa: F403
from geoaft import testing
from tests.projects import TOY
from tests.tasks import own

pytest_plugins = ["pytester"]


class TestBuiltInTasks(testing.TaskContract):
    cases = (
        TOY,
        {"task": "prototype", "data": "digits", "latent_dim": 4},
        {"task": "prototype", "data": "digits", "latent_dim": 4, "shots": 2},
    )


class TestTasksWithAModel(testing.TaskContract):
    cases = tuple(
        {"max_tokens": 16} | case
        for case in (
            {"task": "classification", "data": own.IMAGES, "model": "dinov2", "image_size": 12},
            {"task": "language_model", "data": own.ARTICLES, "model": "gpt2"},
            {"task": "retrieval", "data": own.JUDGED, "model": "bert"},
            {"task": "hierarchy", "data": own.TAXONOMY, "model": "bert"},
            {"task": "jepa", "data": own.IMAGES, "image_size": 8, "patch_size": 4, "latent_dim": 8},
        )
    )

    @pytest.fixture(scope="class")
    @classmethod
    def home(cls, tmp_path_factory):
        own.write_home(folder := tmp_path_factory.mktemp("home"))
        return folder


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
