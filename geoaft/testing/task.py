"""What every task must do. A case is a small regime, like `{"task": "prototype", "data": ...}`."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import pytest
import torch

from geoaft.metrics.jackknife import PREDICTION, TARGET
from geoaft.run_context import RunContext
from geoaft.tasks.streams import Stream
from geoaft.tasks.task import Task, trainable
from geoaft.testing.contract import Case, Contract, parsed
from geoaft.training.fitting import Fits, Outcome
from geoaft.training.scoring import Scoring

_STEPS = 10


class TaskContract(Contract):
    method: ClassVar[Case] = {
        "kind": "geoaft",
        "family": "squared_l2",
        "signed_gate": True,
        "tied": True,
        "dim": 2,
        "lr": 0.03,
    }
    """What the task is tried with."""

    @pytest.fixture
    def home(self) -> Path:
        """The folder that the cases' paths are relative to. Override it to make their files."""
        return Path()

    @pytest.fixture
    def task(self, case: Case, home: Path, tmp_path: Path) -> Task:
        task: Task = parsed("task", "task", case)
        return task.within(RunContext(home=home, cache=tmp_path / "cache"))

    def fits(self, task: Task, seeds: Sequence[int], method: Case | None = None) -> Fits:
        """Untrained, and as many of the last seeds as the task trains at once."""
        streams = [Stream("regime", seed) for seed in seeds[-task.fits_at_once :]]
        chosen = parsed("method", "kind", method or self.method).scaled(task.budget)
        seed = seeds[-1] if task.fits_at_once == 1 else None
        return Fits(task.problem(streams), [chosen] * len(streams), _STEPS, task.training, seed)

    def trained(self, task: Task, seeds: Sequence[int]) -> Outcome:
        (fits := self.fits(task, seeds)).train()
        return fits.score(task.test_split(fits.problem))

    def test_its_options_come_back_from_a_lock_as_they_were(self, task: Task) -> None:
        options = task.model_dump(mode="json")
        assert type(task).parse(options).model_dump(mode="json") == options

    def test_a_shared_test_set_is_counted_and_scored_by_example(self, task: Task) -> None:
        facts = task.facts()
        assert facts == task.changed().facts()
        assert task.main_metric in task.metrics
        if task.design == "crossed":
            main = task.metrics[task.main_metric]
            assert main.per_example or main.aggregation, "give it `per_example=True`"
            assert (facts.test_examples or 0) > 1, "`facts` must return DataFacts(test_examples=N)"

    def test_a_shared_test_set_is_the_same_for_every_seed(self, task: Task) -> None:
        if task.design == "crossed" and not getattr(task, "shots", None):
            both = (self.fits(task, [seed], {"kind": "base"}) for seed in (0, 1))
            first, second = (fits.problem for fits in both)
            model = self.fits(task, [0], {"kind": "base"}).model
            with torch.no_grad():
                scores = [first.evaluate(model, task.test_split(each)) for each in (first, second)]
            torch.testing.assert_close(*scores, rtol=0, atol=0)

    def test_each_fit_gets_the_declared_metrics(self, task: Task) -> None:
        outcome, fits = self.trained(task, [0, 1]), min(2, task.fits_at_once)
        scores = Scoring(task, task.metrics, task.main_metric).scores(outcome.metrics, "test")
        assert {name: tuple(scores[name].shape) for name in task.metrics} == {
            name: (fits, task.facts().test_examples) if metric.per_example else (fits,)
            for name, metric in task.metrics.items()
        }
        assert outcome.metrics.keys() <= {*task.metrics, PREDICTION, TARGET}
        assert all(values.shape == (fits,) for values in outcome.description.values())
        assert not outcome.description.keys() & outcome.metrics.keys()
        assert not outcome.diverged.any()

    def test_the_parameters_that_are_counted_are_those_that_train(self, task: Task) -> None:
        training = sum(parameter.numel() for parameter in trainable(self.fits(task, [0]).model))
        assert task.trainable_parameters(parsed("method", "kind", self.method)) == training

    def test_an_untrained_method_scores_as_base_does(self, task: Task) -> None:
        both = (self.fits(task, [0], method) for method in (self.method, {"kind": "base"}))
        ours, base = (fits.score(fits.problem.validation).metrics for fits in both)
        torch.testing.assert_close(ours, base, rtol=1e-4, atol=1e-4)

    def test_a_step_down_the_gradient_lowers_the_loss(self, task: Task) -> None:
        fits = self.fits(task, [0])
        batch, parameters = next(fits.problem.batches()), trainable(fits.model)
        before = fits.problem.loss(fits.model, batch).sum()
        gradients = torch.autograd.grad(before, parameters, materialize_grads=True)
        length = torch.nn.utils.get_total_norm(gradients)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.data -= 1e-3 * gradient / length
        assert fits.problem.loss(fits.model, batch) < before

    def test_a_result_comes_from_its_seed_alone(self, task: Task) -> None:
        first = self.trained(task, [2])
        torch.manual_seed(1)
        torch.testing.assert_close(self.trained(task, [2]).metrics, first.metrics, rtol=0, atol=0)

    def test_a_fit_does_not_depend_on_its_place_in_a_batch(self, task: Task) -> None:
        together, alone = (self.trained(task, seeds).metrics for seeds in ([0, 1, 2], [2]))
        last = {name: values[-1:] for name, values in together.items()}
        torch.testing.assert_close(last, alone, rtol=1e-3, atol=1e-4)
